package project

import (
	"context"
	"errors"
	"maps"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/hostgit"
)

// maxCommits is the most commits that pass either way at once.
const maxCommits = 20_000

// Guest is the repository at a sandbox's /workspace. Nothing that it says is trusted.
type Guest struct {
	Git hostgit.Git
	// Commits is what the daemon knows of it.
	Commits *api.Commits
	// Record tells the daemon what has passed, and returns what it then knows.
	Record func(context.Context, api.CommitRecord) (*api.Commits, error)
}

// exchange is the host's repository and the guest's, side by side.
type exchange struct {
	host      *hostgit.Session
	refs      *hostgit.Refs // the host's
	subfolder string
	guest     Guest
	// origins is nil unless the guest's repository is a subfolder's.
	origins map[string]string
}

func openExchange(ctx context.Context, folder string, guest Guest) (*exchange, error) {
	repo, subfolder := findRepository(folder)
	if repo == nil || guest.Commits.Copied == nil {
		return nil, api.Errorf(api.Invalid, "the sandbox's workspace did not come from a git repository at %s", folder).
			WithHint("Take its files with `paddock apply`, or its .git with `paddock cp`.")
	}
	host, err := hostgit.Open(ctx, repo, repo.WorkTree)
	if errors.Is(err, hostgit.ErrNoGit) {
		return nil, api.Errorf(api.Unsupported, "commits cannot be carried over: %w", err).WithHint("Install git.")
	}
	if err != nil {
		return nil, gitFailure(repo.WorkTree, err)
	}
	x := &exchange{host: host, subfolder: subfolder, guest: guest}
	if x.refs, err = host.Refs(ctx); err != nil {
		host.Close()
		return nil, gitFailure(repo.WorkTree, err)
	}
	if subfolder != "" {
		x.origins = map[string]string{}
		maps.Copy(x.origins, guest.Commits.Copied.Origins)
		maps.Copy(x.origins, guest.Commits.Record.Origins)
	}
	return x, nil
}

// followed is the host's HEAD as the guest last took it up.
func (x *exchange) followed() api.GitRef {
	if ref := x.guest.Commits.Record.Followed; ref != nil {
		return *ref
	}
	return api.GitRef{Name: x.guest.Commits.Copied.Branch, ID: x.guest.Commits.Copied.Head}
}

// shared returns commits that have passed between the two, and that both still have.
func (x *exchange) shared(ctx context.Context) ([]string, error) {
	commits := x.guest.Commits
	ids := append(strings.Fields(commits.Copied.Head), commits.Record.Known...)
	for _, ref := range commits.Copied.Refs {
		ids = append(ids, ref.ID)
	}
	ids, err := x.host.Scratch.Present(ctx, unique(ids))
	if err != nil {
		return nil, err
	}
	return x.guest.Git.Present(ctx, ids)
}

// guestCommit returns the commit that a name stands for in the guest, or "".
func (x *exchange) guestCommit(ctx context.Context, name string) (string, error) {
	id, found, err := x.guest.Git.Ask(ctx, "rev-parse", "-q", "--verify", name+"^{commit}")
	if found && !hostgit.IsID(id) {
		return "", api.Errorf(api.Invalid, "git in the sandbox named a commit %.80q", id)
	}
	return id, err
}

func (x *exchange) hostTips() []string {
	tips := strings.Fields(x.refs.Head)
	for _, ref := range x.refs.Direct {
		tips = append(tips, ref.ID)
	}
	return tips
}

func shortRef(name api.Text) string { return strings.TrimPrefix(string(name), "refs/heads/") }
