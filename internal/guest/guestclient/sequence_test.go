package guestclient

import (
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

func TestSequencesAreBoundedAndWhole(t *testing.T) {
	end := frame(wire.TypeEnd, "")
	list := func(answer ...[]byte) ([]wire.Entry, error) {
		finish, err := scripted(append([][]byte{frame(wire.TypeReply, "null")}, answer...)...).ListDir(t.Context(), wire.File{})
		if err != nil {
			t.Fatal(err)
		}
		return finish()
	}
	full := frame(wire.TypeData, strings.Repeat("{}", wire.MaxEntries))
	if entries, err := list(full, end); len(entries) != wire.MaxEntries {
		t.Fatalf("an honest agent: %d entries, %v", len(entries), err)
	}
	endless := [][]byte{frame(wire.TypeData, `{"path":"`)}
	for range maxSequenceBytes / wire.MaxPayload {
		endless = append(endless, frame(wire.TypeData, strings.Repeat("x", wire.MaxPayload)))
	}
	for name, answer := range map[string][][]byte{
		"too many":    {full, frame(wire.TypeData, "{}"), end},
		"too long":    endless,
		"not JSON":    {frame(wire.TypeData, "{]"), end},
		"cut short":   {frame(wire.TypeData, "{}{"), end},
		"wrong frame": {frame(wire.TypeData, "{}"), frame(wire.TypeStdout, "")},
	} {
		if _, err := list(answer...); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}
