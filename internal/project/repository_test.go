//go:build linux

package project_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	dirty      = `echo staged >a; echo new >new; git add a new; echo unstaged >>a; git rm -q --cached sub/b; touch intent loose; git add -N intent; `
	conflicted = `git checkout -qb other; echo x >a; git commit -qam x; git checkout -q main; echo y >a; git commit -qam y; `
	submodule  = `git init -q ../lib; git -C ../lib commit -q --allow-empty -m lib; git submodule -q add ../lib sub/lib; git commit -qm module; `
)

func TestGitSaysTheSameInside(t *testing.T) {
	const describe = `git status; git diff; git diff --cached; git log --all --format='%H %d'; git submodule status; git config user.name
		git fsck --no-dangling 2>&1 | grep -v ^notice || true`
	for name, test := range map[string]struct{ script, dir string }{
		"clean":           {script: firstCommit + "git tag -am v1 v1"},
		"dirty":           {script: firstCommit + dirty},
		"unborn":          {script: "git init -q; touch a b; git add a"},
		"empty":           {script: "git init -q"},
		"detached":        {script: firstCommit + "git checkout -q --detach; git commit -q --allow-empty -m loose; git checkout -q main; git checkout -q --detach"},
		"merge conflict":  {script: firstCommit + conflicted + "git merge other || true"},
		"rebase conflict": {script: firstCommit + conflicted + "git rebase other || true"},
		"index v4":        {script: firstCommit + dirty + "git update-index --index-version 4"},
		"split index":     {script: firstCommit + "git update-index --split-index; " + dirty},
		"sparse":          {script: firstCommit + "git sparse-checkout set other"},
		"sha256":          {script: "git init -q --object-format=sha256; " + firstCommit + dirty},
		"info/exclude":    {script: firstCommit + "mkdir -p .git/info; echo x >.git/info/exclude; touch x"},
		"worktree":        {script: firstCommit + "git worktree add -q ../linked; cd ../linked; " + dirty, dir: "../linked"},
		"alternates":      {script: firstCommit + "git clone -q --shared . ../borrower", dir: "../borrower"},
		"shallow":         {script: firstCommit + conflicted + "git clone -q --depth 1 file://$PWD ../shallow", dir: "../shallow"},
		"submodule":       {script: firstCommit + submodule + "touch sub/lib/untracked"},
		"nested":          {script: firstCommit + "git init -q inner; git -C inner commit -q --allow-empty -m inner"},
		"partial": {
			script: firstCommit + conflicted + "git config uploadpack.allowFilter true; git clone -q --filter=blob:none file://$PWD ../partial",
			dir:    "../partial",
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, test.script).cd(test.dir)
			c := l.upload()
			onHost := l.host(describe)
			l.sh(l.root, "rm -r project") // the copy must stand alone
			want(t, "git", c.guest(describe), onHost)
			want(t, "new commits", c.hasNewCommits(), false)
		})
	}
}

func TestASparseIndexIsExpanded(t *testing.T) {
	c := newLab(t, firstCommit+"git sparse-checkout set --sparse-index other").upload()
	want(t, "index", c.guest("git status --short; git ls-files -t"), "H a\nS sub/b")
}

func TestTheFirstStatusReadsNoFiles(t *testing.T) {
	c := newLab(t, firstCommit+"touch -d yesterday a sub/b; git status").upload()
	// Unlike status, diff-files lists every file that git would have to read.
	want(t, "stale", c.guest("git diff-files --name-only"), "")
	want(t, "control", c.guest("git -c core.checkStat=default diff-files --name-only"), "a\nsub/b")
}

func TestWhatWasPutAwayStaysOut(t *testing.T) {
	for name, test := range map[string]struct{ script, include, notice string }{
		"stash":        {"echo CANARY >a; git stash -q; echo x >a; git stash -q; git gc -q", ".git/refs/stash", "git's stashes"},
		"url":          {"git remote add origin https://me:CANARY@example.invalid/r.git", ".git/config", "credentials"},
		"header":       {"git config http.https://example.invalid.extraHeader 'Authorization: CANARY'", ".git/config", "credentials"},
		"helper":       {"git config credential.helper '!echo CANARY'", ".git", "credentials"},
		"rewrite":      {"git config url.https://CANARY@example.invalid/.insteadOf x:", ".git/config", "credentials"},
		"hook":         {"mkdir -p .git/hooks; echo CANARY >.git/hooks/pre-push", ".git/hooks", "git's hooks"},
		"staged .env":  {"echo CANARY >.env; git add .env", ".env", ".env"},
		"tracked .env": {"touch .env; git add .env; git commit -qm env; echo CANARY >.env; git add .env", ".env", "history: .env"},
		"submodule":    {submodule + "git -C sub/lib remote set-url origin https://CANARY@example.invalid/r", ".git/config", "credentials"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, firstCommit+test.script)
			c := l.upload()
			want(t, "canary", c.holds("CANARY"), false)
			want(t, "status", c.guest("git status --short; git fsck --no-dangling"), "")
			wantIn(t, c.notices, test.notice)
			l.options.Include = []string{test.include}
			want(t, "canary once included", l.upload().holds("CANARY"), true)
		})
	}
}

func TestAnAmendedCommitLeavesTheNextCopy(t *testing.T) {
	l := newLab(t, firstCommit+"echo CANARY >a; git commit -qam oops")
	want(t, "control", l.upload().holds("CANARY"), true)
	l.host("echo fine >a; git commit -qa --amend -m fine; git gc -q")
	want(t, "canary", l.upload().holds("CANARY"), false)
}

func TestHistoryIsWarnedOf(t *testing.T) {
	l := newLab(t, firstCommit+`echo 1 >.env; echo 2 >keys.json; echo 3 >gone.o; git add .; git commit -qm oops
		git rm -q .env gone.o; git rm -q --cached keys.json; printf 'keys.json\n*.o\n' >.gitignore; git commit -qm better`)
	l.options.Exclude = []string{"sub"}
	for range 2 {
		wantIn(t, l.upload().notices, "in git's history: .env, keys.json, sub/b (")
	}
	l.options.Exclude = []string{".git"}
	c := l.upload()
	want(t, "listing", c.guest("ls -A | xargs"), ".gitignore a sub")
	want(t, "warning", strings.Contains(c.notices, "history"), false)
}

func TestASubfolderGetsOnlyItsOwnHistory(t *testing.T) {
	l := newLab(t, firstCommit+`echo CANARY >a; git commit -qam 'about CANARY'; echo 2 >sub/b; git commit -qam second
		printf '/sub/out\n' >.gitignore; echo CANARY2 >a; echo 3 >sub/c; git add .; touch sub/out sub/new`)
	want(t, "control", l.upload().holds("CANARY"), true)
	c := l.cd("sub").upload()
	want(t, "canary", c.holds("CANARY"), false)
	want(t, "files", c.files(), "b c new")
	want(t, "git", c.guest("touch out; git status -sb; git log --format=%s; git fsck"), "## main\nA  c\n?? new\nsecond\nfirst")
}

func TestARepositoryAboveIsNotAlwaysTheProjects(t *testing.T) {
	for dir, script := range map[string]string{
		"untracked":   firstCommit + "mkdir untracked; touch untracked/b",
		"../home/sub": "cd; " + firstCommit,
	} {
		want(t, dir, newLab(t, script).cd(dir).upload().guest("ls -A"), "b")
	}
	l := newLab(t, "git init -q ../private; mkdir inner; echo gitdir: $PWD/../private/.git >inner/.git")
	want(t, "a pointer to another repository", l.upload().guest("ls -A inner"), "")
}

// The traps are what a guest could leave through apply or --mount.
func TestHostGitRunsNothingOfTheProjects(t *testing.T) {
	l := newLab(t, firstCommit+`git config include.path ../included.conf; mkdir hooks bin; echo CANARY >~/key
		printf '#!/bin/sh\necho $0 >>%s/../ran\n' $PWD >bin/git; chmod +x bin/git
		for hook in reference-transaction post-index-change; do cp bin/git hooks/$hook; done; echo '* filter=x diff=x' >.gitattributes
		for key in core.fsmonitor filter.x.clean diff.x.textconv core.pager core.alternateRefsCommand; do git config -f included.conf $key $PWD/bin/git; done
		git config -f included.conf core.hooksPath $PWD/hooks; git config -f included.conf core.excludesFile ~/key
		mkdir -p .git/info; ln -sf ~/key .git/info/exclude; echo changed >a`)
	path := os.Getenv("PATH")
	c := l.upload()
	c.guest("git commit -qam work")
	guest := c.repository()
	t.Setenv("PATH", filepath.Join(l.options.Folder, "bin")+":"+path)
	l.upload()
	t.Setenv("PATH", path)
	c.mustApplyFrom(guest, "agent")
	want(t, "ran", l.host("cat ../ran 2>/dev/null || true"), "")
	want(t, "canary", c.holds("CANARY"), false)
	wantIn(t, l.host("git status >/dev/null; git branch control; cat ../ran"), "bin/git", "reference-transaction")
}
