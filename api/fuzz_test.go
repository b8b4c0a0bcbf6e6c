package api

import (
	"encoding/json"
	"testing"
)

func FuzzText(f *testing.F) {
	for _, seed := range []string{"plain", "\xff\x00", `"a\u00e9<"`, `{"base64":"/w=="}`, "\"\u2028\""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var back Text
		data, err := json.Marshal(Text(text))
		if err != nil || json.Unmarshal(data, &back) != nil || string(back) != text {
			t.Fatalf("%q came back as %q through %s: %v", text, back, data, err)
		}
		var want string
		var got Text
		if json.Unmarshal([]byte(text), &want) == nil && (json.Unmarshal([]byte(text), &got) != nil || string(got) != want) {
			t.Fatalf("%q is read as %q, and by package json as %q", text, got, want)
		}
	})
}
