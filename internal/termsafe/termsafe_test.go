package termsafe

import "testing"

func TestEscapes(t *testing.T) {
	for in, want := range map[string]string{
		"plain 日本語 🙂 \ufffd": "plain 日本語 🙂 \ufffd",
		"\x1b[2J\r\n":        `\x1b[2J\x0d\x0a`,
		"\u009b\u202e\u2028": `\u009b\u202e\u2028`,
		"\xff\x9b":           `\xff\x9b`,
	} {
		if got := Line(in); got != want {
			t.Errorf("Line(%q) = %q, want %q", in, got, want)
		}
	}
	if got := Block("a\tb\n\x07"); got != "a\tb\n\\x07" {
		t.Errorf("got %q", got)
	}
}
