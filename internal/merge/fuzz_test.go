package merge

import (
	"bytes"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

// This covers package linediff too: a wrong edit would lose or repeat a line.
func FuzzText(f *testing.F) {
	f.Add([]byte("a\nb\nc\nd\n"), []byte("a\nB\nc\nd"), []byte("x\na\nb\nd\n"))
	f.Fuzz(func(t *testing.T, base, one, other []byte) {
		for _, sides := range [][2][]byte{{one, base}, {base, one}, {one, one}} {
			if merged, marked := Text(base, sides[0], sides[1], ""); marked || !bytes.Equal(merged, one) {
				t.Fatalf("one change from %q to %q became %q", base, one, merged)
			}
		}
		merged, marked := Text(base, one, other, "")
		preferred, _ := Text(base, one, other, api.ResolveHost)
		mirrored, _ := Text(base, other, one, api.ResolveSandbox)
		if !bytes.Equal(preferred, mirrored) || !marked && !bytes.Equal(merged, preferred) {
			t.Fatalf("got %q, or %q with a preference, and %q with the sides swapped", merged, preferred, mirrored)
		}
	})
}
