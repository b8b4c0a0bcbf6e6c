//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/treetest"
)

// reviewProject makes a small repository, and a sandbox named box with a copy of it.
func reviewProject(e *Env) {
	e.Shell(`git init -q; seq 9 > a.txt; mkdir src; echo old > src/gone; seq 100 120 > src/moved; printf '\0one' > logo
		echo '*.log' > .gitignore; git add -A; git commit -qm first; echo SECRET=1 > .env`)
	e.Create("--name", "box", "--workspace", ".")
}

func inBox(e *Env, script string) string { return e.Must("exec", "box", "--", "sh", "-ec", script) }

func TestDiffIsAPatchAndApplyDoesTheSame(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		reviewProject(e)
		e.Run("diff").WantStatus(0).WantStdout("")
		inBox(e, `sed -i s/^2/two/ a.txt; rm src/gone; mv src/moved 'new name'; printf '\0two' > logo; chmod +x logo; ln -s a.txt link
			printf 'no\r\nnewline' > "$(printf 'odd\n\377')"; echo x > ignored.log; touch .gitignore; mkdir node_modules; echo x > node_modules/x`)
		e.Run("diff", "--name-only").WantStdout("a.txt\nlink\nlogo\nnew name\n\"odd\\n\\377\"\nsrc/gone\n")
		e.Run("diff", "--stat", "box", "a.txt").WantStdout(" a.txt | 2 +-\n 1 file changed, 1 insertion(+), 1 deletion(-)\n")
		e.Run("diff").WantInStdout("rename from src/moved\n", "GIT binary patch\n", "new mode 100755\n")
		e.Shell(`cp -a . ../twin; paddock diff > ../patch; cd ../twin; git apply ../patch`)

		before := treetest.Read(t, e.Project)
		e.Run("apply").WantStatus(1).WantInStderr("modified  a.txt", "--yes")
		e.Run("apply", "--dry-run").WantStatus(0).WantInStderr("7 files would change")
		e.Run("rm", "box").WantStatus(1).WantInStderr("unapplied")
		before.Want(t, e.Project)

		e.Run("apply", "--yes").WantStatus(0).WantStdout("")
		treetest.Read(t, filepath.Join(e.Root, "twin")).Want(t, e.Project)
		e.Run("diff").WantStdout("")
		e.Run("apply").WantStatus(0).WantInStderr("nothing to apply")
		e.Must("rm", "box")
	})
}

func TestApplyMergesAndRepeats(t *testing.T) {
	e := NewOrdinary(t)
	reviewProject(e)
	inBox(e, `sed -i s/^9/nine/ a.txt; echo new > src/new`)
	e.Shell(`sed -i s/^1/one/ a.txt; cd src; paddock apply --yes new`)
	e.Run("diff", "--name-only").WantStdout("a.txt\n")
	e.Run("apply", "--yes").WantStatus(0).WantInStderr("merged")

	inBox(e, `sed -i s/^5/theirs/ a.txt; rm src/new`)
	e.Shell(`sed -i s/^5/mine/ a.txt`)
	before := treetest.Read(t, e.Project)
	e.Run("apply", "--yes").WantStatus(1).WantInStderr("a.txt: both sides changed the same lines", "--conflicts markers")
	var report struct {
		Applied   bool
		Conflicts []api.FileConflict
	}
	if e.Run("apply", "--yes", "--json").WantStatus(1).JSON(&report); report.Applied || len(report.Conflicts) != 1 {
		t.Fatalf("reported %+v", report)
	}
	before.Want(t, e.Project)
	e.Must("apply", "--yes", "--conflicts", "markers")
	want := "one\n2\n3\n4\n<<<<<<< host\nmine\n=======\ntheirs\n>>>>>>> sandbox\n6\n7\n8\nnine\n"
	if got := e.ReadFile("a.txt"); got != want || e.Exists("src/new") {
		t.Fatalf("a.txt is %q", got)
	}
	e.Run("apply", "--yes", "bxo").WantStatus(1).WantInStderr("bxo", "paddock ls")
	e.Run("apply", "--yes", "box", "../x").WantStatus(1).WantInStderr("not a path in the project")
}

func TestWhatIsAppliedIsWhatWasShown(t *testing.T) {
	e := NewOrdinary(t)
	reviewProject(e)
	inBox(e, `printf '\033]0;title\007shown\n' > new`)
	if shown := e.Command("diff").StartPTY().Wait().WantInStdout("\x1b[32m+" + `\x1b]0;title\x07shown`).Stdout; strings.Contains(shown, "\x1b]") {
		t.Fatalf("the guest's escape code reached the terminal: %q", shown)
	}
	for _, answer := range []string{"", "y"} {
		asking := e.Command("apply").StartPTY()
		asking.Expect("Apply 1 change? [y/N]")
		if answer == "y" {
			inBox(e, `echo later > new; echo later > unseen`)
		}
		asking.Send(answer + "\n")
		if applied := asking.Wait().Status == 0; applied != (answer == "y") || e.Exists("new") != applied {
			t.Fatalf("after the answer %q, applied is %v", answer, applied)
		}
	}
	if got := e.ReadFile("new"); got != "\x1b]0;title\ashown\n" || e.Exists("unseen") {
		t.Fatalf("applied %q", got)
	}
	e.Run("diff", "--name-only").WantStdout("new\nunseen\n")
}

func TestApplyGuardsTheHost(t *testing.T) {
	e := NewOrdinary(t)
	reviewProject(e)
	inBox(e, `echo guest > .env; echo x > .git/hooks/pre-commit; mkdir -p .GIT src/.git git~1; echo x | tee .GIT/config src/.git/config git~1/config
		echo x > .envrc; ln -s /etc out; git init -q --bare bare`)
	for _, command := range [][]string{{"diff"}, {"apply", "--yes"}} {
		e.Run(command...).WantStatus(0).WantInStderr("could run on the host later", ".envrc", "leads out of the folder", "bare git repository", "src/.git")
	}
	for _, name := range []string{".git/hooks/pre-commit", ".GIT", "src/.git", "git~1"} {
		if e.Exists(name) {
			t.Errorf("%s was written", name)
		}
	}
	if e.ReadFile(".env") != "SECRET=1\n" || !e.Exists(".envrc") {
		t.Error("the excluded file was replaced, or the others were not applied")
	}
}

func TestApplyPointsOutWhatTheHostsGitObeys(t *testing.T) {
	e := NewOrdinary(t)
	e.Shell(committedProject + `git config include.path ../team.conf; git config core.hooksPath tools
		mkdir tools; ln -s ../check.sh tools/pre-push
		paddock run -- sh -c 'echo x | tee a team.conf check.sh tools/pre-commit tools/other'`)
	var report struct{ Warnings []struct{ Path string } }
	e.Run("apply", "--dry-run", "--json").WantStatus(0).WantInStderr("your git runs it").JSON(&report)
	wantText(t, fmt.Sprint(report.Warnings), "[{check.sh} {team.conf} {tools/pre-commit}]")
}

func TestDiffAndApplyAfterTheKernelIsKilled(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		reviewProject(e)
		inBox(e, `echo survives > new; rm a.txt`)
		treetest.Must(t, syscall.Kill(e.Inspect("box").PID, syscall.SIGKILL))
		WaitFor(t, "the crash to be noticed", func() bool { return e.Inspect("box").State == api.Crashed })
		e.Run("diff").WantStatus(0).WantInStdout("+survives\n", "deleted file mode")
		e.Must("apply", "--yes")
		if e.ReadFile("new") != "survives\n" || e.Exists("a.txt") || e.Inspect("box").State != api.Crashed {
			t.Fatal("the work did not come back, or the sandbox was started for it")
		}
	})
}

func TestAKilledApplyIsRecoveredByTheNextCommand(t *testing.T) {
	e := NewOrdinary(t)
	reviewProject(e)
	inBox(e, `echo changed > a.txt; mkdir many; cd many; seq 1500 | split -l 1 -a 4`)
	before := treetest.Read(t, e.Project)
	applying := e.Command("apply", "--yes").Start()
	for !e.Exists("many") && !applying.Ended() {
		continue // the steps take only milliseconds
	}
	_ = syscall.Kill(applying.PID(), syscall.SIGKILL)
	applying.Wait()
	if e.Run("diff", "--name-only").WantStatus(0).Stdout != "" {
		before.Want(t, e.Project)
		e.Must("apply", "--yes")
	}
	if files, _ := os.ReadDir(e.Path("many")); len(files) != 1500 || e.ReadFile("a.txt") != "changed\n" {
		t.Fatalf("%d files arrived", len(files))
	}
}

func TestSyncMergesInward(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		reviewProject(e)
		inBox(e, `sed -i s/^9/nine/ a.txt; cat src/gone logo`)
		e.Must("stop", "box")
		e.Shell(`sed -i s/^1/one/ a.txt; rm -r src; ln -s a.txt src; mkdir -p d/e; echo new > d/e/f; chmod +x logo; git add -u; git add d src; git commit -qm second`)
		e.Run("sync").WantStatus(0).WantInStderr("a.txt  (merged")
		if got := inBox(e, `head -1 src; tail -1 a.txt; cat d/e/f; test -x logo; test ! -e .env; git log -1 --format=%s; git status --short`); got != "one\nnine\nnew\nsecond\n M a.txt\n" {
			t.Fatalf("inside: %q", got)
		}
		e.Run("diff", "--stat").WantStdout(" a.txt | 2 +-\n 1 file changed, 1 insertion(+), 1 deletion(-)\n")

		e.Shell(`sed -i s/^9/mine/ a.txt; echo x > other`)
		e.Run("sync", "box").WantStatus(1).WantInStderr("a.txt: both sides changed the same lines")
		inBox(e, `test ! -e other; grep -q nine a.txt`)
		e.Must("sync", "--conflicts", "host")
		inBox(e, `test -e other; grep -q mine a.txt`)
		e.Run("diff").WantStdout("")
		e.Run("sync").WantStatus(0).WantInStderr("has all of your edits")
		e.Must("rm", "box")
	})
}
