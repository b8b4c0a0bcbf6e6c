package hostgit

import (
	"bytes"
	"crypto/sha1"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/gitindex"
)

// compressedIndex is of version 4. Each of its paths is the one before, and then one of the ends.
func compressedIndex(ends ...string) []byte {
	data, length := bigEndian.AppendUint32([]byte("DIRC\x00\x00\x00\x04"), uint32(len(ends))), 0
	for _, end := range ends {
		length += len(end)
		data = bigEndian.AppendUint16(append(data, make([]byte, statBytes+sha1.Size)...), uint16(min(length, flagNameLength)))
		data = append(data, "\x00"+end+"\x00"...)
	}
	return append(data, make([]byte, sha1.Size)...)
}

func pathsOf(index *Index) (paths []string) {
	for _, entry := range index.Entries {
		paths = append(paths, entry.Path)
	}
	return paths
}

// Package gitindex has a reader of its own, for the daemon. The two must agree.
func FuzzIndex(f *testing.F) {
	session, id := &Session{}, make([]byte, sha1.Size)
	f.Add(compressedIndex("a", "/b", "c"))
	f.Add(session.EncodeIndex(&Index{Trees: []byte("cache"), Entries: []IndexEntry{{Path: "a", ID: id}, {Path: "b/seven", ID: id, extended: flagSkipWorktree}}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		if listed := gitindex.Paths(data, 100); len(strings.Join(listed, "")) > 100 {
			t.Fatalf("%q is over the budget", listed)
		}
		index, err := parseIndex(data, sha1.Size)
		if err != nil {
			return
		}
		written := session.EncodeIndex(index)
		again, err := parseIndex(written, sha1.Size)
		if err != nil || !slices.Equal(pathsOf(again), pathsOf(index)) || !bytes.Equal(session.EncodeIndex(again), written) {
			t.Fatalf("%+v came back as %+v: %v", index, again, err)
		}
		if listed := gitindex.Paths(written, len(written)); !slices.Equal(listed, slices.Sorted(slices.Values(pathsOf(index)))) {
			t.Fatalf("the other reader finds %q, and this one %q", listed, pathsOf(index))
		}
	})
}

func TestAnIndexCannotMultiplyItsSize(t *testing.T) {
	growing := func(entries int) error {
		_, err := parseIndex(compressedIndex(slices.Repeat([]string{"name/"}, entries)...), sha1.Size)
		return err
	}
	if within, past := growing(800), growing(5000); within != nil || !errors.Is(past, errDamagedIndex) {
		t.Errorf("got %v for paths of up to 4,000 bytes, and %v for longer ones", within, past)
	}
}

func FuzzCommit(f *testing.F) {
	f.Add("tree a\nparent b\nparent c\nauthor A\ngpgsig x\n parent d\ncommitter C\n\nparent of all\n")
	f.Fuzz(func(t *testing.T, text string) {
		commit := parseCommit(text)
		// What is kept goes after a new tree and new parents, and must not bring its own.
		if again := parseCommit("tree new\n" + commit.rest); again.Tree != "new" || again.Parents != nil || again.rest != commit.rest {
			t.Fatalf("%+v came back as %+v", commit, again)
		}
	})
}
