package ignore

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var (
	folders = []string{"", "a/", "b/", "a/b/", "a/a/", "a/b/a/", "b/ab/"}
	files   = []string{"c", "a.c", "B", "1", "#c", "!c", "c ", "*", "[c]", "é", "c-d"}
	pieces  = []string{
		"a", "b", "c", "ab", "*", "**", "***", "?", "*.c", "a*", "*b", "[a-c]", "[!a]", "[^b]*", "[]c[]*", "[c-]-d", "[",
		"[[:upper:][:digit:]]", "[[:nope:]]", `\#c`, `\!c`, `c\ `, "c  ", `\*`, `\[c]`, "é", "??", `c\`, "#c",
	}
)

func randomRules(random *rand.Rand) []byte {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	text := pick("", "", "\ufeff")
	for range 1 + random.IntN(5) {
		text += pick("", "", "!") + pick("", "", "/")
		for range random.IntN(3) {
			text += pick("a", "b", "*", "**", "?b") + "/"
		}
		text += pick(pieces...) + pick("", "", "", "/") + pick("\n", "\r\n", "\n\n")
	}
	return []byte(text)
}

func write(t *testing.T, name string, content []byte) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, content, 0o644); err != nil {
		t.Fatal(err)
	}
}

func git(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	return string(out)
}

func TestAgreesWithGit(t *testing.T) {
	dir := t.TempDir()
	git(t, dir, "init", "-q")
	var paths []string
	for _, folder := range folders {
		for _, file := range files {
			paths = append(paths, folder+file)
			write(t, filepath.Join(dir, folder+file), nil)
		}
	}
	random, ignored := rand.New(rand.NewPCG(1, 2)), 0
	for range 300 {
		top, inner := randomRules(random), randomRules(random)
		write(t, filepath.Join(dir, ".gitignore"), top)
		write(t, filepath.Join(dir, "a/.gitignore"), inner)
		kept := strings.Split(git(t, dir, "ls-files", "-z", "--others", "--exclude-standard"), "\x00")
		matcher := (*Matcher)(nil).With("", top).With("a", inner)
		for _, path := range paths {
			want := !slices.Contains(kept, path)
			if matcher.Ignored(path, false) != want {
				t.Fatalf("git says ignored(%q) = %v\ntop: %q\na: %q", path, want, top, inner)
			}
			if want {
				ignored++
			}
		}
	}
	if ignored < 1000 {
		t.Errorf("only %d paths were ignored, so little was compared", ignored)
	}
}

func TestRebasedRulesMeanTheSame(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 2000 {
		rules := randomRules(random)
		above := (*Matcher)(nil).With("", rules)
		for _, sub := range []string{"a", "a/b"} {
			below := (*Matcher)(nil).With("", Rebase(rules, sub))
			for _, path := range append([]string{"a", "b", "a/b", "b/c", "a/b/a.c"}, files...) {
				if want := above.Match(sub+"/"+path, true); below.Match(path, true) != want {
					t.Fatalf("%q in %s: want %v from %q, rebased to %q", path, sub, want, rules, Rebase(rules, sub))
				}
			}
		}
	}
}

func TestNamesBelow(t *testing.T) {
	matcher := Patterns("build/config.json", "*.log", "data/**/small", "/top")
	for dir, want := range map[string]bool{"build": true, "build/x": false, "data": true, "data/x/y": true, "other": false, "top": false} {
		if matcher.NamesBelow(dir) != want {
			t.Errorf("NamesBelow(%q) should be %v", dir, want)
		}
	}
}

// With naive backtracking, this would not end.
func TestHostilePatternsEnd(t *testing.T) {
	matcher := Patterns(strings.Repeat("*a", 60)+"b", strings.Repeat("**/a/", 60)+"b")
	if matcher.Match(strings.Repeat("a/", 200)+strings.Repeat("a", 200), false) {
		t.Error("matched a path with no b")
	}
}
