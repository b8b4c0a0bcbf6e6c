//go:build linux

package e2e

import (
	"strings"
	"testing"
)

const (
	committedProject = `git init -q; mkdir sub; echo one >a; echo two >sub/b; git add .; git commit -qm first; `
	// projectSecrets puts the word CANARY everywhere that a sandbox must not find it.
	projectSecrets = `printf 'build\n.env\n' >.gitignore; git add .gitignore; git commit -qm ignore
		mkdir build; echo CANARY >build/out; echo KEY=CANARY >.env
		git remote add origin https://me:CANARY@example.invalid/r.git; git config http.extraHeader 'Authorization: CANARY'; `
	countCanaries = `{ grep -rs CANARY . /mnt; git config --list; git cat-file --batch-all-objects --batch; } | grep -ac CANARY || true`
)

// runScript runs a script in a sandbox that is removed afterwards.
func runScript(e *Env, script string, flags ...string) Result {
	e.t.Helper()
	return e.Run(append(append([]string{"run", "--rm"}, flags...), "--", "sh", "-ec", script)...).WantStatus(0)
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestCopyIsFaithfulAndLeavesNoLitter(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		e.Shell(committedProject + `ln -s a file-link; ln -s sub dir-link; ln -s /nowhere dangling
			echo x >"$(printf 'odd\n\377')"; echo y >tool; chmod 750 tool; git add .; git commit -qm links
			echo staged >a; git add a; echo unstaged >>a; touch untracked`)
		const describe = `git status --short; git log --format='%H %an'; git config user.email
			find . -name .git -prune -o ! -type d -printf '%p %y %m %l\n' | LC_ALL=C sort`
		const everything = "find . | sort"
		want, before := e.Shell(describe), e.Shell(everything)
		runScript(e, describe).WantStdout(want)

		running := e.Command("run", "--", "sh", "-c", "echo ready; cat").Start()
		running.Expect("ready")
		wantText(t, e.Shell(everything), before)
		running.kill()
		wantText(t, e.Shell(everything), before)
	})
}

func TestCopyLeavesSecretsOut(t *testing.T) {
	e := NewOrdinary(t)
	e.Shell(committedProject + projectSecrets + "echo CANARY >a; git stash -q; git gc -q; echo CANARY >notes")
	runScript(e, countCanaries, "--exclude", "notes").WantStdout("0\n").
		WantInStderr("left out of the copy: .env, build/, notes, credentials in git's configuration, git's stashes")
	runScript(e, "cat .env; git show stash:a; git remote get-url origin", "--include", ".env", "--include", ".git").
		WantStdout("KEY=CANARY\nCANARY\nhttps://me:CANARY@example.invalid/r.git\n")
}

func TestCopyGoesOnPastWhatItCannotRead(t *testing.T) {
	e := NewOrdinary(t)
	e.Shell("mkdir shut readonly; touch open locked readonly/file; chmod 0 locked shut; chmod 555 readonly")
	defer e.Shell("chmod 700 shut readonly")
	runScript(e, "find . -type f | sort").WantStdout("./open\n./readonly/file\n").WantInStderr("could not be read: shut, locked")
}

func TestAHomeFolderIsNoWorkspace(t *testing.T) {
	e := NewOrdinary(t)
	for _, flags := range [][]string{{"--workspace", e.Home}, {"--workspace", e.Home, "--mount"}, {"--workspace", "/"}} {
		e.Run(append(append([]string{"run"}, flags...), "--", "true")...).WantStatus(125).WantInStderr("home folder", "--no-workspace")
	}
}

func TestAFolderOfKeysIsNoWorkspace(t *testing.T) {
	e := NewOrdinary(t)
	e.Shell("cd; mkdir -p .ssh .config/gh .config/editor; echo CANARY | tee .ssh/id .config/gh/hosts.yml; echo control >.config/editor/rc")
	e.Run("run", "--workspace", e.Home+"/.ssh", "--", "cat", "id").WantStatus(125).WantStdout("").WantInStderr("keys in ~/.ssh")
	runScript(e, "grep -rh . .", "--workspace", e.Home+"/.config").WantStdout("control\n").WantInStderr("gh/")
}

func TestAPlainFolderKnowsTheUsersName(t *testing.T) {
	e := NewOrdinary(t)
	e.WriteFile("a", "one\n")
	runScript(e, "ls -A; git init -q; git add a; git commit -qm first; git log --format=%an").WantStdout("a\nTest User\n")
}

func TestAVirtualEnvironmentRunsAtOnce(t *testing.T) {
	e := NewOrdinary(t)
	e.Shell(`mkdir -p .venv/bin; touch .venv/pyvenv.cfg; ln -s /bin/sh .venv/bin/python
		printf '#!%s/.venv/bin/python\necho ran\n' $PWD >.venv/bin/tool; chmod +x .venv/bin/tool`)
	runScript(e, ".venv/bin/tool").WantStdout("ran\n")
	runScript(e, ".venv/bin/tool", "--mount").WantStdout("ran\n")
}

func TestCommitsComeBackFromALinkedWorktree(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		e.Shell(committedProject + "git worktree add -q ../linked")
		e.Project = e.Path("../linked")
		id := e.Create("--workspace", ".")
		e.Must("exec", id, "--", "sh", "-ec", "git checkout -qb fix; echo agent >a; git commit -qam agent; git checkout -q linked")
		e.Must("stop", id)
		if kept := e.Run("rm", id); kept.Status == 0 {
			t.Fatalf("rm dropped a commit\n%s", kept)
		}
		e.Run("apply", "--branch", "linked", id).WantInStderr("checked out")
		e.Run("apply", "--branch", "fix", id).WantStatus(0).WantInStderr("1 new commit")
		wantText(t, e.Shell("git status -sb; git log --format='%an: %s' fix; git show fix:a"), "## linked\nTest User: agent\nTest User: first\nagent\n")
		e.Must("rm", id)
	})
}

func TestSyncBringsTheHostsCommitsIn(t *testing.T) {
	for _, dir := range []string{".", "sub"} {
		e := NewOrdinary(t)
		e.Shell(committedProject)
		e.Project = e.Path(dir)
		id := e.Create("--workspace", ".")
		e.Must("exec", id, "--", "sh", "-ec", "touch agent; git add agent; git commit -qm agent")
		e.Shell("touch host; git add host; git commit -qm host")
		e.Must("sync", id)
		wantText(t, e.Must("exec", id, "--", "sh", "-ec", "git status -sb; git log --first-parent --format=%s"), "## main\nMerge host/main\nagent\nfirst\n")
		e.Must("apply", "--branch", "work", id)
		wantText(t, strings.TrimSpace(e.Shell("git merge -q --ff-only work; ls agent host | xargs")), "agent host")
	}
}
