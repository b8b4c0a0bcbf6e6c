package project

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/hostgit"
)

// maxPackBytes bounds the commits that a guest hands over.
const maxPackBytes = 2 << 30

// ApplyBranch makes, or brings up to date, a branch in the folder's repository
// with the guest's commits. It touches no file of the user's and no other ref.
func ApplyBranch(ctx context.Context, folder, name string, guest Guest) (*api.AppliedBranch, error) {
	x, err := openExchange(ctx, folder, guest)
	if err != nil {
		return nil, err
	}
	defer x.host.Close()
	ref := "refs/heads/" + name
	if err := x.checkBranch(ctx, name, ref); err != nil {
		return nil, err
	}
	tip, err := x.chooseTip(ctx, ref)
	if err != nil {
		return nil, err
	}
	result := &api.AppliedBranch{Branch: api.Text(name)}
	after := guest.Commits
	if tip != "" {
		if after, err = x.takeCommits(ctx, ref, tip, result); err != nil {
			return nil, err
		}
	}
	for _, unapplied := range after.Unapplied {
		result.Remaining = append(result.Remaining, api.Text(shortRef(unapplied.Name)))
	}
	var changed presence
	err = guest.Git(ctx, nil, &changed, "status", "--porcelain")
	result.Uncommitted = bool(changed) || err != nil // the branch is made, so this is no time to fail
	return result, nil
}

// presence notes whether anything was written to it.
type presence bool

func (p *presence) Write(data []byte) (int, error) {
	*p = *p || len(data) > 0
	return len(data), nil
}

func (x *exchange) checkBranch(ctx context.Context, name, ref string) error {
	_, valid, err := x.host.Scratch.Ask(ctx, "check-ref-format", ref)
	if err != nil {
		return err
	}
	if !valid || name == "HEAD" || name == "@" || strings.HasPrefix(name, "-") {
		return api.Errorf(api.Invalid, "%q is not a valid name for a branch", name).WithHint("Try one like agent/fix-login.")
	}
	for _, other := range x.refs.Direct {
		if strings.HasPrefix(string(other.Name), ref+"/") || strings.HasPrefix(ref, string(other.Name)+"/") {
			return api.Errorf(api.Conflict, "git cannot have a branch %s beside %s", name, shortRef(other.Name)).WithHint("Choose another name.")
		}
	}
	checkedOut, err := x.host.IsCheckedOut(ctx, ref)
	if checkedOut || ref == x.refs.Branch {
		return api.Errorf(api.Conflict, "the branch %s is checked out, and Paddock will not move it under you", name).
			WithHint("Choose another name, and then `git merge` that branch.")
	}
	return err
}

// chooseTip takes the guest's HEAD, unless it has a branch of the same name
// with work that HEAD has not.
func (x *exchange) chooseTip(ctx context.Context, ref string) (string, error) {
	head, err := x.guestCommit(ctx, "HEAD")
	if err != nil {
		return "", err
	}
	named, err := x.guestCommit(ctx, ref)
	if err != nil || named == "" || slices.Contains(x.guest.Commits.Copied.Refs, api.GitRef{Name: api.Text(ref), ID: named}) {
		return head, err
	}
	if head == "" {
		return named, nil
	}
	if behind, err := x.guest.Git.IsAncestor(ctx, named, head); err != nil || behind {
		return head, err
	}
	return named, nil
}

// takeCommits fills in the result, and returns what the daemon knows afterwards.
func (x *exchange) takeCommits(ctx context.Context, ref, tip string, result *api.AppliedBranch) (*api.Commits, error) {
	own, err := x.receive(ctx, tip)
	if err != nil {
		return nil, err
	}
	if len(own) == 0 {
		return x.guest.Commits, nil
	}
	commit := tip
	if x.subfolder != "" {
		if commit, err = widen(ctx, x.host, x.subfolder, tip, own, x.origins); err != nil {
			return nil, err
		}
	}
	if result.Commit, result.Added, err = x.moveBranch(ctx, ref, commit, len(own)); err != nil {
		return nil, err
	}
	return x.guest.Record(ctx, api.CommitRecord{Known: own, Branches: []api.GitRef{{Name: api.Text(ref), ID: commit}}})
}

// receive has the guest pack its commits, checks them in the scratch repository,
// and lists those that it did not get from the host, parents first.
func (x *exchange) receive(ctx context.Context, tip string) ([]string, error) {
	unwanted, given, err := x.boundary(ctx)
	if err != nil {
		return nil, err
	}
	pack, err := os.CreateTemp(x.host.Dir, "incoming-")
	if err != nil {
		return nil, err
	}
	defer pack.Close()
	bounded := &boundedWriter{to: pack, left: maxPackBytes}
	err = x.guest.Git(ctx, strings.NewReader(hostgit.Revisions([]string{tip}, unwanted)), bounded, "pack-objects", "-q", "--revs", "--stdout")
	if bounded.left < 0 {
		return nil, tooManyCommits()
	}
	if err != nil {
		return nil, err
	}
	if err := x.host.Scratch(ctx, io.NewSectionReader(pack, 0, maxPackBytes), nil, "index-pack", "--stdin", "--strict"); err != nil {
		return nil, unsoundCommits(err)
	}
	if given, err = x.host.Scratch.Present(ctx, given); err != nil {
		return nil, err
	}
	out, err := x.host.Scratch.Output(ctx, hostgit.Revisions([]string{tip}, given),
		"rev-list", "--stdin", "--topo-order", "--reverse", "--max-count="+strconv.Itoa(maxCommits+1))
	if err != nil {
		return nil, unsoundCommits(err)
	}
	own := strings.Fields(out)
	if len(own) > maxCommits {
		return nil, tooManyCommits()
	}
	if len(own) > 0 && own[len(own)-1] != tip {
		return nil, unsoundCommits(errors.New("its tip is not a commit"))
	}
	return own, nil
}

// boundary returns the objects that the guest need not send, and the commits that the host gave it.
func (x *exchange) boundary(ctx context.Context) (unwanted, given []string, err error) {
	if x.subfolder == "" {
		given = strings.Fields(x.guest.Commits.Copied.Head + " " + x.followed().ID)
		for _, ref := range x.guest.Commits.Copied.Refs {
			given = append(given, ref.ID)
		}
		unwanted, err = x.shared(ctx)
		return unwanted, given, err
	}
	// The host has the trees of the subfolder's commits, but not those commits.
	trees, err := x.host.Subtrees(ctx, slices.Collect(maps.Values(x.origins)), x.subfolder)
	if err != nil {
		return nil, nil, err
	}
	unwanted, err = x.guest.Git.Present(ctx, without(unique(trees), []string{""}))
	return unwanted, slices.Collect(maps.Keys(x.origins)), err
}

// moveBranch moves only a branch that this sandbox made, and that is as it left it.
func (x *exchange) moveBranch(ctx context.Context, ref, commit string, own int) (tip string, added int, err error) {
	old := x.refs.Get(ref)
	if old == "" {
		return commit, own, x.host.SetRef(ctx, ref, old, commit, "paddock: apply --branch", x.hostTips())
	}
	if has, err := x.host.Scratch.IsAncestor(ctx, commit, old); err != nil || has {
		return old, 0, err
	}
	if !slices.Contains(x.guest.Commits.Record.Branches, api.GitRef{Name: api.Text(ref), ID: old}) {
		return "", 0, api.Errorf(api.Conflict, "the branch %s exists, and is not as this sandbox left it", shortRef(api.Text(ref))).
			WithHint("Choose another name. Nothing was changed.")
	}
	out, err := x.host.Scratch.Output(ctx, "", "rev-list", commit, "^"+old)
	if err != nil {
		return "", 0, err
	}
	return commit, strings.Count(out, "\n"), x.host.SetRef(ctx, ref, old, commit, "paddock: apply --branch", x.hostTips())
}

func unsoundCommits(cause error) error {
	if errors.Is(cause, context.Canceled) {
		return cause
	}
	return api.Errorf(api.Denied, "the sandbox's commits did not pass git's checks: %w", cause).
		WithHint("Nothing was changed. `paddock diff` and `paddock apply` take the files without the commits.")
}

func tooManyCommits() error {
	return api.Errorf(api.Exhausted, "the sandbox's new commits are more than %d, or larger than %d GiB", maxCommits, maxPackBytes>>30).
		WithHint("Take large files out of them, or take the files with `paddock apply`.")
}

type boundedWriter struct {
	to   io.Writer
	left int64
}

func (w *boundedWriter) Write(data []byte) (int, error) {
	if w.left -= int64(len(data)); w.left < 0 {
		return 0, tooManyCommits()
	}
	return w.to.Write(data)
}
