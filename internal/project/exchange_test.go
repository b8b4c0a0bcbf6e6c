//go:build linux

package project_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/project"
)

func (c *copyOf) hasNewCommits() bool {
	c.t.Helper()
	has, err := c.HasNewCommits()
	c.must(err)
	return has
}

func (c *copyOf) mustApplyFrom(guest project.Guest, name string) *api.AppliedBranch {
	c.t.Helper()
	result, err := project.ApplyBranch(c.t.Context(), c.options.Folder, name, guest)
	c.must(err)
	return result
}

func (c *copyOf) apply(name string) *api.AppliedBranch {
	c.t.Helper()
	return c.mustApplyFrom(c.repository(), name)
}

func (c *copyOf) wantRefusal(name string, kind api.Kind) {
	c.t.Helper()
	const state = "git for-each-ref; git count-objects -v"
	before := c.host(state)
	if _, err := project.ApplyBranch(c.t.Context(), c.options.Folder, name, c.repository()); !api.IsKind(err, kind) {
		c.t.Errorf("--branch %q: want %s, got %v", name, kind, err)
	}
	want(c.t, "the host's repository", c.host(state), before)
}

func (c *copyOf) sync() string {
	c.t.Helper()
	notices, err := project.SyncCommits(c.t.Context(), c.options, c.repository())
	c.must(err)
	return strings.Join(notices, "\n")
}

func TestHasNewCommits(t *testing.T) {
	l := newLab(t, firstCommit+submodule)
	const commit = "git commit -q --allow-empty -m new"
	for script, expected := range map[string]bool{
		"git branch b; git tag t; git checkout -q HEAD~1":            false,
		commit + "; git reset -q --hard HEAD~1":                      false,
		commit + "; git gc -q":                                       true,
		"git checkout -q --detach; " + commit:                        true,
		"git checkout -qb x/y; " + commit + "; git checkout -q main": true,
		"echo x >a; git stash -q":                                    true,
		"cd sub/lib; " + commit:                                      true,
		"git worktree add -q --detach ../w; cd ../w; " + commit:      true,
	} {
		c := l.upload()
		c.guest(script)
		want(t, script, c.hasNewCommits(), expected)
	}
	plain := newLab(t, "touch a").upload()
	want(t, "plain folder", plain.hasNewCommits(), false)
	plain.guest("git init -q; git -c user.name=a -c user.email=b commit -q --allow-empty -m new")
	want(t, "a repository of the guest's own", plain.hasNewCommits(), true)
}

func TestApplyBranchCanBeRepeated(t *testing.T) {
	c := newLab(t, firstCommit).upload()
	want(t, "commit before any work", c.apply("agent").Commit, "")
	tip := c.guest("echo 1 >a; git commit -qam one; echo 2 >a; git commit -qam two; touch loose; git rev-parse HEAD")
	want(t, "result", fmt.Sprint(*c.apply("agent")), fmt.Sprint(api.AppliedBranch{Branch: "agent", Commit: tip, Added: 2, Uncommitted: true}))
	want(t, "new commits", c.hasNewCommits(), false)
	want(t, "added again", c.apply("agent").Added, 0)
	want(t, "added under another name", c.apply("again").Added, 2)

	c.guest("git add .; git commit -q --amend -m amended; git checkout -qb side HEAD~2; git commit -q --allow-empty -m side; git checkout -q main")
	result := c.apply("agent")
	want(t, "after an amend", fmt.Sprint(result.Added, result.Uncommitted, result.Remaining), "1 false [side]")
	want(t, "remaining", len(c.apply("side").Remaining), 0)
	want(t, "host", c.host("git status -sb; cat a; git log --format=%s agent; git log -1 --format=%s side; git fsck --no-dangling"),
		"## main\none\namended\none\nfirst\nside")
}

func TestApplyBranchLeavesOtherBranchesAlone(t *testing.T) {
	c := newLab(t, firstCommit+"git branch mine; git branch dir/x; git worktree add -q ../linked").upload()
	c.guest("git commit -q --allow-empty -m work")
	c.apply("agent")
	c.host("git checkout -q agent; git commit -q --allow-empty -m review; git checkout -q main")
	c.guest("git commit -q --allow-empty -m more")
	for _, name := range []string{"main", "linked", "mine", "dir", "mine/x", "agent"} {
		c.wantRefusal(name, api.Conflict)
	}
	for _, name := range []string{"", "-f", "HEAD", "a..b", "../x", "a b"} {
		c.wantRefusal(name, api.Invalid)
	}
	want(t, "new commits", c.hasNewCommits(), true)
}

func TestApplyBranchRefusesATreeThatWritesIntoGit(t *testing.T) {
	l := newLab(t, firstCommit)
	const commitNamed = `git update-ref HEAD $(git commit-tree -p HEAD -m x $(printf '040000 tree %%s\t%s\n' $(git rev-parse HEAD:sub) | git mktree))`
	for _, name := range []string{".git", ".GiT", ".."} {
		c := l.upload()
		c.guest(fmt.Sprintf(commitNamed, name))
		c.wantRefusal("agent", api.Denied)
	}
	c := l.upload()
	c.guest(fmt.Sprintf(commitNamed, "harmless"))
	want(t, "control", c.apply("agent").Added, 1)
}

func TestSyncMovesTheGuestsBranchWhenThatIsSafe(t *testing.T) {
	const edit = "echo host >a; git commit -qam host"
	for name, test := range map[string]struct {
		host, guest, git, notice string
		unapplied                bool
	}{
		"nothing new":  {guest: "git checkout -q a", git: "## main\nfirst"},
		"fast-forward": {host: edit, guest: "touch s; git add s", git: "## main\nA  s\nhost\nfirst"},
		"amended":      {host: "echo host >a; git commit -qa --amend -m amended", git: "## main\namended"},
		"new branch":   {host: "git checkout -qb topic; " + edit, git: "## topic\nhost\nfirst"},
		"diverged": {
			host: edit, guest: "git checkout -q a; touch g; git add g; git commit -qm guest; echo host >a",
			git: "## main\nMerge host/main\nguest\nfirst", unapplied: true,
		},
		"conflict": {
			host: edit, guest: "echo guest >a; git commit -qam guest",
			git: "## main\nguest\nfirst", notice: "as host/main, but its branch stays", unapplied: true,
		},
		"staged": {host: edit, guest: "echo guest >a; git add a", git: "## main\nM  a\nfirst", notice: "staged"},
		"secret": {host: "echo x >.env; git add .env; " + edit, git: "## main\nhost\nfirst", notice: "history: .env"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newLab(t, firstCommit).upload()
			c.host(test.host)
			c.guest("echo host >a; " + test.guest) // the files are merged first
			wantIn(t, c.sync(), test.notice)
			c.sync()
			want(t, "git", c.guest("git status -sb; git log --first-parent --format=%s; git fsck --no-dangling"), test.git)
			want(t, "new commits", c.hasNewCommits(), test.unapplied)
		})
	}
}

func TestASubfoldersCommitsGoBothWays(t *testing.T) {
	c := newLab(t, firstCommit+"mkdir sub/deep; echo 1 >sub/deep/x; git add .; git commit -qm deep; echo 2 >a; git commit -qam outside").cd("sub/deep").upload()
	c.guest("echo guest >y; git add y; git commit -qm guest")
	first := c.apply("agent")
	want(t, "repeated", c.apply("agent").Commit, first.Commit)
	want(t, "branch", c.host("git log --format=%s agent; git diff --name-status main agent"), "guest\noutside\ndeep\nfirst\nA\tsub/deep/y")

	c.host("echo host >x; echo CANARY >../../a; git commit -qam host")
	c.guest("echo host >x")
	want(t, "notices", c.sync(), "")
	want(t, "guest", c.guest("git status -s; git fsck --no-dangling; git log --format=%s host/main"), "host\ndeep")
	want(t, "canary", c.holds("CANARY"), false)
	want(t, "new commits", c.hasNewCommits(), false)

	c.guest("git rm -q x; git commit -qm removal")
	c.apply("agent")
	want(t, "branch", c.host("git merge-base --is-ancestor main agent; git fsck --no-dangling; git diff --name-status main agent"), "D\tsub/deep/x\nA\tsub/deep/y")
}
