package dotgit

import "testing"

func TestSpellings(t *testing.T) {
	for _, name := range []string{".git", ".GIT", ".git.", ".git . ", "git~1", "GIT~2.", ".git::$INDEX_ALLOCATION", ".g\u200cit", "\ufeff.git", ".gi\u00adt", `x\.git\hooks`} {
		if !IsName(name) || !InPath("a/"+name+"/config") {
			t.Errorf("%q is not recognised", name)
		}
	}
	for _, name := range []string{"git", ".github", ".gitignore", "repo.git", "git~", "git~a", "", "\xff"} {
		if IsName(name) {
			t.Errorf("%q is taken for .git", name)
		}
	}
}
