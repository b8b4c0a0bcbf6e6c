//go:build linux

package e2e

import (
	"fmt"
	"testing"
)

// attempt is a script that prints each of the commands that succeeds.
func attempt(commands ...string) (script string) {
	for _, command := range commands {
		script += fmt.Sprintf("if (%s) 2>/dev/null; then echo '%[1]s'; fi\n", command)
	}
	return script
}

func TestMountIsLiveAndHidesSecrets(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		e.Shell(committedProject + projectSecrets + "cp .git/config .git/config.old")
		runScript(e, countCanaries+"; git status --short; echo agent >a; git commit -qam agent", "--mount").
			WantStdout("0\n").WantInStderr("hidden in the sandbox", ".env, build/")
		wantText(t, e.Shell("git status --short; git log -1 --format='%an: %s'; cat a .env"), "Test User: agent\nagent\nKEY=CANARY\n")
		runScript(e, "cat .env", "--mount", "--include", ".env").WantStdout("KEY=CANARY\n")
	})
}

func TestMountBuildsWithoutTouchingIgnoredFiles(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		e.Shell(committedProject + projectSecrets + `echo '*.o' >>.gitignore; echo CANARY >main.o; echo bazel >BUILD
			echo 'int main() { return 0; }' >main.c`)
		runScript(e, countCanaries+`; cat BUILD; gcc -c main.c; mkdir -p build/deep; gcc -o build/main main.o; build/main
			ls build; ls -d b* *.o; git init -q build/dependency; cp BUILD copy; mv copy build/; mv build/main kept
			rm -r build; mkdir -p build/locked/in; chmod 0 build/locked`, "--mount").
			WantStdout("0\nbazel\ndeep\nmain\nbuild\nmain.o\n").WantInStderr("does not reach your folder")
		wantText(t, e.Shell("ls build; cat build/out main.o; ./kept"), "out\nCANARY\nCANARY\n")
		runScript(e, attempt("mkdir build", "touch main.o"), "--mount=ro").WantStdout("")
	})
}

func TestMountGuardsWhatTheHostsGitObeys(t *testing.T) {
	e := NewOrdinary(t)
	e.Shell(committedProject + `mkdir -p .git/hooks githooks; touch included.conf .env; echo true >githooks/pre-push
		git config include.path ../included.conf; git config core.hooksPath githooks
		touch check.sh; ln -s ../../check.sh .git/hooks/pre-rebase; ln -s ../later.sh githooks/post-merge`)
	const control = "echo x >sub/b"
	runScript(e, attempt(
		"git config core.fsmonitor x", "echo x >>.git/config", "echo x >.git/hooks/pre-commit", "mv .git/hooks .git/old",
		"echo .. >.git/commondir", "echo x >.git/objects/info/alternates", "mv .git other", "mkdir sub/.git", "mkdir .git/modules",
		"echo x >included.conf", "rm included.conf", "echo x >githooks/pre-push", "echo x >githooks/pre-commit", "mv githooks old",
		"echo x >check.sh", "echo x >later.sh", "echo x >.env", "mv a .env", control,
	), "--mount").WantStdout(control + "\n")
	runScript(e, attempt(control, "touch new", "git status >/dev/null"), "--mount=ro").WantStdout("git status >/dev/null\n")
}

func TestMountOfALinkedWorktreeWithASubmodule(t *testing.T) {
	e := NewOrdinary(t)
	e.Shell(`git init -q ../lib; git -C ../lib commit -q --allow-empty -m lib; ` + committedProject + projectSecrets +
		`git worktree add -q ../other; git worktree add -q ../linked; cd ../linked
		git -c protocol.file.allow=always submodule -q add $PWD/../lib lib; git commit -qm module
		git -C lib remote set-url origin https://CANARY@example.invalid/lib`)
	e.Project = e.Path("../linked")
	runScript(e, countCanaries+`; git status -sb; git -C lib log --format=%s; echo agent >a; git commit -qam agent; git worktree prune
		`+attempt("echo x >.git", "echo x >$(git rev-parse --git-dir)/commondir", "git config a.b c", "git -C lib config a.b c"),
		"--mount").WantStdout("0\n## linked\nlib\n")
	wantText(t, e.Shell("git log -1 --format=%s; git status --short; git worktree list | wc -l"), "agent\n3\n")
}

func TestMountOfASubfolderShowsNothingElse(t *testing.T) {
	e := NewOrdinary(t)
	e.Shell(committedProject)
	runScript(e, "ls -A; "+attempt("git log"), "--mount", "--workspace", "sub").WantStdout("b\n").WantInStderr("no git repository")
}

func TestMountOfARepositoryThatBorrowsObjects(t *testing.T) {
	e := NewOrdinary(t)
	e.Shell(committedProject + "git clone -q --shared . ../borrower")
	runScript(e, "git log --format=%s", "--mount", "--workspace", "../borrower").WantStdout("first\n")
}
