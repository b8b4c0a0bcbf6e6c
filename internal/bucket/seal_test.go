package bucket

import (
	"bytes"
	"strings"
	"testing"
)

func TestAnObjectOpensOnlyWithItsKeyAndName(t *testing.T) {
	ours, theirs, plain := sealer(strings.Repeat("a", 32)), sealer(strings.Repeat("b", 32)), []byte("the content")
	stored := ours.seal(nil, "data/1", plain)
	if got, err := ours.open("data/1", bytes.Clone(stored)); err != nil || !bytes.Equal(got, plain) || bytes.Contains(stored, plain) {
		t.Fatalf("got %q, %v from %q", got, err, stored)
	}
	if len(stored) != len(plain)+sealedOverhead || bytes.Equal(stored, ours.seal(nil, "data/1", plain)) {
		t.Errorf("sealed as %q, twice or at the wrong length", stored)
	}
	refused := func(what string, s sealer, name string, object []byte) {
		if _, err := s.open(name, bytes.Clone(object)); err == nil {
			t.Errorf("opened %s", what)
		}
	}
	refused("with another key", theirs, "data/1", stored)
	refused("with no key", nil, "data/1", stored)
	refused("under another name", ours, "data/2", stored)
	refused("a plain object", ours, "data/1", plain)
	for i := range stored {
		changed := bytes.Clone(stored)
		changed[i] ^= 1
		refused("a changed object", ours, "data/1", changed)
		refused("a cut object", ours, "data/1", stored[:i])
	}
}
