package profile

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

func FuzzProfile(f *testing.F) {
	f.Add("version = 1\ncopy = ['a']\n[env]\nA = '{$A|''b''}'\n[[logins]]\nurl = 'https://example.com'\n")
	f.Fuzz(func(t *testing.T, text string) {
		if err := (&Profile{}).overlay("file", text); err != nil && (!api.IsKind(err, api.Invalid) || !strings.HasPrefix(err.Error(), "file")) {
			t.Fatalf("the error should be the file's, and name it: %v", err)
		}
		if before, reference, after := cutReference(text); before != text && before+"{"+reference+"}"+after != text {
			t.Fatalf("got %q, %q and %q", before, reference, after)
		}
	})
}

func FuzzStrip(f *testing.F) {
	const key = "madeup-value"
	f.Add(`{"a": ["madeup-value", {"env": {"A": 1, "B": "madeup-value"}}], "hooks": {"a": "b"}, "madeup-value": 1}`)
	f.Add(`{"env": {"madeup-value": true}}`)
	f.Fuzz(func(t *testing.T, text string) {
		var document map[string]any
		_ = json.Unmarshal([]byte(text), &document) // what is read of it will do
		s := &stripper{known: []string{key}}
		if kept, _ := json.Marshal(s.settings(document, settingsFile{})); strings.Contains(string(kept)+s.redact(text), key) {
			t.Fatalf("the key is in %s, or in %q", kept, s.redact(text))
		}
	})
}
