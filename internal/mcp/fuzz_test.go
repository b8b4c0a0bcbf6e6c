package mcp

import (
	"bytes"
	"testing"
)

func FuzzEdit(f *testing.F) {
	f.Add([]byte("\xff\xfea\x00\r\x00\n\x00"), "a\n")
	f.Add([]byte("\xef\xbb\xbfone\r\ntwo\n\xff"), "two")
	f.Fuzz(func(t *testing.T, content []byte, old string) {
		if edited, _, err := edit(content, old, old, true); err == nil && !bytes.Equal(edited, content) {
			t.Fatalf("putting %q in its own place made %q of %q", old, edited, content)
		}
	})
}
