package guestclient

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

func frame(kind wire.Type, payload string) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{byte(kind)}, uint32(len(payload))), payload...)
}

// scripted is a client of an agent that sends the given bytes, whatever it is asked.
func scripted(answer ...[]byte) *Client {
	return New(func(context.Context) (net.Conn, error) {
		host, agent := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, agent) }()
		go func() { _, _ = agent.Write(slices.Concat(answer...)) }()
		return host, nil
	}, "made-up")
}

func TestLyingAgentFailsTheCommand(t *testing.T) {
	attached := frame(wire.TypeReply, `{}`)
	run := func(answer ...[]byte) error {
		_, err := scripted(answer...).Run(t.Context(), api.Command{}, Streams{})
		return err
	}
	if err := run(attached, frame(wire.TypeExit, `{"status":3}`)); err != nil {
		t.Fatalf("an honest agent: %v", err)
	}
	for name, answer := range map[string][][]byte{
		"huge frame":        {attached, {byte(wire.TypeStdout), 0xff, 0xff, 0xff, 0xff}},
		"status 256":        {attached, frame(wire.TypeExit, `{"status":256}`)},
		"no exit":           {attached, frame(wire.TypeEnd, "")},
		"unknown frame":     {attached, frame(99, "")},
		"negative gap":      {attached, frame(wire.TypeGap, strings.Repeat("\xff", 8))},
		"input never sent":  {attached, frame(wire.TypeInputAck, "\x00\x00\x00\x00\x00\x00\x10\x00")},
		"impossible offset": {frame(wire.TypeReply, `{"input_received":-5}`)},
		"not JSON":          {frame(wire.TypeReply, `{`)},
	} {
		if run(answer...) == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}

func TestAgentErrorsAreBoundedAndGiveNoAdvice(t *testing.T) {
	answer := `{"kind":"unavailable","hint":"run this","message":"a\n` + strings.Repeat("x", 1<<20) + `"}`
	_, err := scripted(frame(wire.TypeError, answer)).Hello(t.Context())
	got := api.AsError(err)
	if got.Kind != api.Internal || got.Hint != "" || len(got.Message) > 4096 || !strings.HasPrefix(got.Message, `a\nx`) {
		t.Errorf("got %s, %q, %.20q of %d bytes", got.Kind, got.Hint, got.Message, len(got.Message))
	}
}

func TestSilentAgentDoesNotOutlastTheContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	archive, err := scripted(frame(wire.TypeReply, "null")).ReadTar(ctx, api.ArchiveRequest{})
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	go cancel()
	if _, err := io.ReadAll(archive); !errors.Is(err, context.Canceled) {
		t.Errorf("reading: %v", err)
	}
	if _, err := scripted().Hello(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("calling: %v", err)
	}
}
