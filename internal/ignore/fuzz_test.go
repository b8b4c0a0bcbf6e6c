package ignore

import (
	"io/fs"
	"testing"
)

func FuzzRules(f *testing.F) {
	f.Add("**/b/*.c\n!/a/[[:alpha:]-]/**\r\n\\#c\\ \n", "a", "b/x.c")
	f.Add("a/**/[!x]?/\n", "a/b", "c/de")
	f.Fuzz(func(t *testing.T, rules, folder, path string) {
		if !fs.ValidPath(folder + "/" + path) {
			return
		}
		above, rebased := (*Matcher)(nil).With("", []byte(rules)), Rebase([]byte(rules), folder)
		for _, isDir := range []bool{false, true} {
			if want := above.Match(folder+"/"+path, isDir); (*Matcher)(nil).With("", rebased).Match(path, isDir) != want {
				t.Fatalf("%q in %q: want %v from %q, rebased to %q", path, folder, want, rules, rebased)
			}
		}
	})
}
