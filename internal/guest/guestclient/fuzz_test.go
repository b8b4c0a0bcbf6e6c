package guestclient

import (
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

func FuzzSequence(f *testing.F) {
	f.Add(`"a" {"base64":"/w=="}`)
	f.Add(`"a" "b" "c" "d" [`)
	f.Fuzz(func(t *testing.T, data string) {
		items, err := decodeSequence[api.Text](strings.NewReader(data), 3)
		if len(items) > 3 || err != nil && items != nil {
			t.Fatalf("got %q and %v", items, err)
		}
		if more, bad := decodeSequence[api.Text](strings.NewReader(data+` "last"`), 4); err == nil && (bad != nil || len(more) != len(items)+1) {
			t.Fatalf("got %q, and with one more %q: %v", items, more, bad)
		}
	})
}
