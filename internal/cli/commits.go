package cli

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/hostgit"
	"github.com/paddock-sandbox/paddock/internal/project"
	"github.com/paddock-sandbox/paddock/internal/termsafe"
)

const (
	guestGitTimeout     = 10 * time.Minute
	guestGitStderrBytes = 4 << 10
)

// applyBranch brings the sandbox's commits into the folder's repository as a branch.
func (a *app) applyBranch(ctx context.Context, sandbox *api.Sandbox, name string) error {
	if sandbox.Workspace == nil || sandbox.Workspace.Base == "" {
		return api.Errorf(api.Invalid, "sandbox %s has no copy of a project, so it has no commits to bring", sandbox.ID).
			WithHint("With --mount, its commits are in your repository already.")
	}
	guest, err := a.guestRepository(ctx, sandbox)
	if err != nil {
		return err
	}
	bar := a.startProgress("Fetching the sandbox's commits")
	result, err := project.ApplyBranch(ctx, string(sandbox.Workspace.Folder), name, guest)
	bar.done()
	if err != nil {
		return err
	}
	a.reportBranch(sandbox, result)
	if a.json {
		return a.printJSON(result)
	}
	return nil
}

func (a *app) reportBranch(sandbox *api.Sandbox, result *api.AppliedBranch) {
	switch {
	case result.Commit == "":
		a.sayf("the sandbox's branch has no new commits, so no branch was made")
	case result.Added == 0:
		a.sayf("branch %s has the sandbox's commits already", result.Branch)
	case result.Added == 1:
		a.sayf("branch %s has 1 new commit; read it before you check it out: git log -p ..%[1]s", result.Branch)
	default:
		a.sayf("branch %s has %d new commits; read them before you check it out: git log -p ..%[1]s", result.Branch, result.Added)
	}
	if result.Uncommitted {
		a.sayf("the sandbox also has uncommitted changes, which are in no branch; see `paddock diff %s`", sandbox.ID)
	}
	if len(result.Remaining) > 0 {
		names := api.Strings(result.Remaining[:min(len(result.Remaining), 8)])
		a.sayf("commits remain only in the sandbox, on: %s (--branch with a branch's own name brings it)", termsafe.Line(strings.Join(names, ", ")))
	}
}

// syncCommits gives the sandbox the host's new commits. Call it after the files are merged.
func (a *app) syncCommits(ctx context.Context, sandbox *api.Sandbox) error {
	options, err := projectOptions(sandbox.Workspace)
	if err != nil {
		return err
	}
	guest, err := a.guestRepository(ctx, sandbox)
	if err != nil {
		return err
	}
	bar := a.startProgress("Sending your commits")
	notices, err := project.SyncCommits(ctx, options, guest)
	bar.done()
	for _, line := range notices {
		a.sayf("%s", line)
	}
	// The files are in, and a guest is free to have no git or to break its repository.
	if errors.Is(err, errGuestGit) {
		a.sayf("warning: your new commits did not reach the sandbox: %v", err)
		return nil
	}
	return err
}

func (a *app) guestRepository(ctx context.Context, sandbox *api.Sandbox) (project.Guest, error) {
	commits, err := a.client.Commits(ctx, sandbox.ID)
	return project.Guest{
		Git: a.guestGit(sandbox.ID), Commits: commits,
		Record: func(ctx context.Context, added api.CommitRecord) (*api.Commits, error) {
			return a.client.RecordCommits(ctx, sandbox.ID, added)
		},
	}, err
}

var errGuestGit = errors.New("in the sandbox")

// guestGit runs git inside the sandbox, where its repository's settings can do no harm.
func (a *app) guestGit(id string) hostgit.Git {
	return func(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
		ctx, cancel := context.WithTimeout(ctx, guestGitTimeout)
		defer cancel()
		argv := append([]string{"git", "-c", "core.hooksPath=/dev/null"}, args...)
		command := api.Command{
			Argv: api.Texts(argv), Workdir: api.WorkspaceDir, Stdin: stdin != nil,
			Env: []api.Text{"GIT_DIR=" + api.WorkspaceDir + "/.git", "GIT_WORK_TREE=" + api.WorkspaceDir, "GIT_OPTIONAL_LOCKS=0", "LC_ALL=C"},
		}
		stderr := &prefixWriter{limit: guestGitStderrBytes}
		exit, err := a.client.Exec(ctx, id, command, client.Streams{Stdin: stdin, Stdout: stdout, Stderr: stderr})
		switch {
		case err != nil || exit.Status == 0:
			return err
		case exit.Status == api.StatusNotFound:
			return api.Errorf(api.Unsupported, "%w, %w", errGuestGit, hostgit.ErrNoGit).WithHint("Take the files with `paddock apply`.")
		}
		return api.Errorf(api.Conflict, "%w, %w", errGuestGit, &hostgit.ExitError{Command: args[0], Status: exit.Status, Stderr: string(stderr.data)})
	}
}

// prefixWriter keeps the start of what is written to it.
type prefixWriter struct {
	limit int
	data  []byte
}

func (w *prefixWriter) Write(data []byte) (int, error) {
	w.data = append(w.data, data[:min(len(data), w.limit-len(w.data))]...)
	return len(data), nil
}
