package patch_test

import (
	"bytes"
	"context"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/internal/linediff"
	"github.com/paddock-sandbox/paddock/internal/patch"
	. "github.com/paddock-sandbox/paddock/internal/treetest"
)

func patchOf(t TB, from, to Tree, options patch.Options) string {
	changes, store := Changes(from, to)
	changes, err := patch.FindRenames(context.Background(), changes, store)
	Must(t, err)
	var out strings.Builder
	Must(t, patch.Write(context.Background(), &out, changes, store, options))
	return out.String()
}

func checkWithGit(t TB, dir string, from, to Tree) {
	Must(t, os.RemoveAll(dir))
	from.Write(t, dir)
	text := patchOf(t, from, to, patch.Options{})
	git := exec.Command("git", "apply", "--allow-empty", "--whitespace=nowarn")
	git.Dir, git.Stdin, git.Env = dir, strings.NewReader(text), []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_DIR=/nonexistent"}
	if out, err := git.CombinedOutput(); err != nil {
		t.Fatalf("git apply: %v\n%s\n%.3000s", err, out, text)
	}
	to.Want(t, dir)
}

func TestGitAppliesRandomPatches(t *testing.T) {
	dir := t.TempDir()
	Check(t, 300, func(t *rapid.T) {
		base := Draw(t)
		checkWithGit(t, dir, base, base.Edit(t, "guest", 8))
	})
}

func TestGitAppliesLargeAndBinaryFiles(t *testing.T) {
	noise := make([]byte, 200_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	from := Tree{"noise": Text(string(noise[:1000])), "gone": Text("\x00")}
	to := Tree{"noise": Text(string(noise)), "long": Text(strings.Repeat("x\n", linediff.MaxBytes/2+1))}
	checkWithGit(t, t.TempDir(), from, to)
	if text := patchOf(t, from, to, patch.Options{OmitBinary: true}); !strings.Contains(text, "Binary files a/noise and b/noise differ\n") || len(text) > 1000 {
		t.Fatalf("for reading, the patch is %.1000s", text)
	}
}

func TestPatchIsWhatGitWrites(t *testing.T) {
	got := patchOf(t, Tree{"old name": Text("a\nb\nc\nd\ne")}, Tree{"new": Script("a\nb\nc\nd\nf\n")}, patch.Options{})
	want := "diff --git a/old name b/new\nold mode 100644\nnew mode 100755\nsimilarity index 80%\nrename from old name\nrename to new\n" +
		"index 0fec236..a82821d\n--- a/old name\t\n+++ b/new\n@@ -2,4 +2,4 @@\n b\n c\n d\n-e\n\\ No newline at end of file\n+f\n"
	if got != want {
		t.Fatalf("got\n%s\nwant\n%s", got, want)
	}
}

func TestDisplayDisarmsAGuestsText(t *testing.T) {
	text := patchOf(t, nil, Tree{"\x1b[2Jname": Text("\x1b]0;title\a \u202eevil\rover\u009b\r\n++ b/x\n")}, patch.Options{})
	if !strings.Contains(text, "\x1b]0;title\a \u202e") {
		t.Fatalf("the patch itself is not exact: %q", text)
	}
	var plain, coloured bytes.Buffer
	Must(t, patch.Display(&plain, strings.NewReader(text), false))
	if strings.ContainsAny(plain.String(), "\x1b\a\r\u202e\u009b") || !strings.Contains(plain.String(), `+\x1b]0;title\x07 \u202eevil\x0dover\u009b^M`) {
		t.Fatalf("displayed %q", plain.String())
	}
	Must(t, patch.Display(&coloured, strings.NewReader(text), true))
	if !strings.Contains(coloured.String(), "\x1b[32m+++ b/x\x1b[m") {
		t.Fatalf("an added line passes for a header: %q", coloured.String())
	}
}

func TestStat(t *testing.T) {
	changes, store := Changes(Tree{"a": Text("1\n2\n"), "logo": Text("\x00")}, Tree{"a": Text("1\n3\n4\n"), "logo": Text("\x00\x01")})
	for i := range changes {
		Must(t, patch.Measure(&changes[i], store))
	}
	var out strings.Builder
	Must(t, patch.WriteStat(&out, changes, false))
	if want := " a    | 3 ++-\n logo | Bin 1 -> 2 bytes\n 2 files changed, 2 insertions(+), 1 deletion(-)\n"; out.String() != want {
		t.Fatalf("got\n%s", out.String())
	}
}
