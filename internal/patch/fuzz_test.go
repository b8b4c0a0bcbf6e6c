package patch

import (
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

// This covers package termsafe too.
func FuzzQuoteAndDisplay(f *testing.F) {
	f.Add("odd \xff\n\"name\" ")
	f.Add("@@ -1 +1 @@\n-a\r\n+\x1b[2J\u202e\u0085\n")
	f.Fuzz(func(t *testing.T, text string) {
		quoted := Quote(text)
		if back, err := strconv.Unquote(quoted); quoted != text && (err != nil || back != text) {
			t.Fatalf("%q is quoted as %s", text, quoted)
		}
		var shown strings.Builder
		if err := Display(&shown, strings.NewReader(text+"\n"), false); err != nil || strings.Count(shown.String(), "\n") != strings.Count(text, "\n")+1 {
			t.Fatalf("%q is shown as %q: %v", text, &shown, err)
		}
		acts := func(r rune) bool { return r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) }
		if all := quoted + shown.String(); !utf8.ValidString(all) || strings.ContainsFunc(all, acts) {
			t.Fatalf("a terminal would act on %q", all)
		}
	})
}
