package merge_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/merge"
	"github.com/paddock-sandbox/paddock/internal/treetest"
)

func TestConflictsAreSettledAsAsked(t *testing.T) {
	base, host, sandbox := "1\r\n2\r\n3\r\n4\r\n5", "one\r\n2\r\n3\r\n4\r\nmine", "1\r\n2\r\nthree\r\n4\r\ntheirs"
	for resolution, end := range map[api.Resolution]string{
		api.ResolveHost:    "mine",
		api.ResolveSandbox: "theirs",
		api.ResolveMarkers: "<<<<<<< host\r\nmine\r\n=======\r\ntheirs\r\n>>>>>>> sandbox\r\n",
	} {
		got, marked := merge.Text([]byte(base), []byte(host), []byte(sandbox), resolution)
		if want := "one\r\n2\r\nthree\r\n4\r\n" + end; string(got) != want || marked != (resolution == api.ResolveMarkers) {
			t.Errorf("%s: got %q, marked %v; want %q", resolution, got, marked, want)
		}
	}
}

func TestTextAgreesWithGit(t *testing.T) {
	dir := t.TempDir()
	treetest.Check(t, 150, func(t *rapid.T) {
		text := func(author string) string {
			var out strings.Builder
			for n := range 14 {
				edit := 0
				if author != "" {
					edit = rapid.IntRange(0, 24).Draw(t, author)
				}
				out.WriteString(map[int]string{11: fmt.Sprintln(author, n), 13: fmt.Sprintln(author, "adds", n)}[edit])
				if edit != 11 && edit != 12 {
					fmt.Fprintln(&out, "line", n)
				}
			}
			return out.String()
		}
		base, host, sandbox := text(""), text("host"), text("sandbox")
		treetest.Tree{"base": treetest.Text(base), "host": treetest.Text(host), "sandbox": treetest.Text(sandbox)}.Write(t, dir)
		git := exec.Command("git", "merge-file", "-p", "host", "base", "sandbox")
		git.Dir = dir
		want, err := git.Output()
		got, marked := merge.Text([]byte(base), []byte(host), []byte(sandbox), api.ResolveFail)
		if marked != (err != nil) || !marked && string(got) != string(want) {
			t.Fatalf("got\n%s\ngit (%v) has\n%s", got, err, want)
		}
	})
}
