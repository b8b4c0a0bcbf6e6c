//go:build linux

package trust

import (
	"slices"
	"testing"
)

// An image's trust store may hold anything.
func FuzzKeyStore(f *testing.F) {
	leaf, err := New(f.TempDir(), func(string) string { return "" }).Certificate("example.com")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(roots(leaf.Certificate).keyStore())
	f.Fuzz(func(t *testing.T, data []byte) {
		found := rootsInKeyStore(data)
		if again := rootsInKeyStore(found.keyStore()); !slices.EqualFunc(found, again, slices.Equal) {
			t.Fatalf("%d roots came back as %d", len(found), len(again))
		}
	})
}
