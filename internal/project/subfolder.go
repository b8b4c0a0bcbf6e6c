package project

import (
	"context"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/hostgit"
)

// Someone who starts in a subfolder does not expect the sandbox to read the rest
// of the repository, and git's history would let it. So the sandbox's repository
// is the subfolder's own: each of its commits stands for one of the host's, its
// origin. Commits made in it are grafted back onto the whole.

// subfolderCommits is how many commits of a subfolder's history go in at a time.
const subfolderCommits = 100

func (b *gitDirBuilder) addSubfolderRefs(ctx context.Context, refs *hostgit.Refs) error {
	b.record.Branch = api.Text(refs.Branch)
	if refs.Head == "" {
		return nil
	}
	var err error
	b.record.Head, b.record.Origins, err = narrow(ctx, b.git, b.subfolder, refs.Head, "", "")
	if refs.Branch != "" {
		b.record.Refs = []api.GitRef{{Name: b.record.Branch, ID: b.record.Head}}
	}
	return err
}

// narrow makes the subfolder's commits up to the host's head, and returns the
// last and the origins of all. They follow parent, whose origin is since; both may be empty.
func narrow(ctx context.Context, git *hostgit.Session, subfolder, head, parent, since string) (tip string, origins map[string]string, err error) {
	args := []string{"rev-list", "--first-parent", "--reverse", "--max-count=" + strconv.Itoa(subfolderCommits), head}
	if since != "" {
		args = append(args, "^"+since)
	}
	out, err := git.Scratch.Output(ctx, "", append(args, "--", subfolder)...)
	if err != nil {
		return "", nil, err
	}
	// The head counts too, in case history was rewritten and the list falls short of its files.
	ids := append(strings.Fields(out), head)
	commits, err := git.ReadCommits(ctx, ids)
	if err != nil {
		return "", nil, err
	}
	trees, err := subtreesOrEmpty(ctx, git, append(ids[:len(ids):len(ids)], since), subfolder)
	if err != nil {
		return "", nil, err
	}
	tip, origins = parent, map[string]string{}
	lastTree := trees[len(ids)]
	for i, commit := range commits {
		if tip != "" && trees[i] == lastTree {
			continue
		}
		commit.Tree, commit.Parents, lastTree = trees[i], strings.Fields(tip), trees[i]
		if tip, err = git.WriteCommit(commit); err != nil {
			return "", nil, err
		}
		origins[tip] = ids[i]
	}
	if tip != parent {
		origins[tip] = head
	}
	return tip, origins, nil
}

func subtreesOrEmpty(ctx context.Context, git *hostgit.Session, commits []string, subfolder string) ([]string, error) {
	empty, err := git.EmptyTree()
	if err != nil {
		return nil, err
	}
	trees, err := git.Subtrees(ctx, commits, subfolder)
	for i, tree := range trees {
		if tree == "" {
			trees[i] = empty
		}
	}
	return trees, err
}

// graft is a commit of the whole repository that stands for one of the subfolder's.
type graft struct {
	commit string
	// outer is the host's commit from which it has all that is outside the subfolder.
	outer string
}

// widen makes a commit of the whole repository for each of the sandbox's, which
// are listed parents first, and returns the one for tip.
func widen(ctx context.Context, git *hostgit.Session, subfolder, tip string, ids []string, origins map[string]string) (string, error) {
	grafts := map[string]graft{}
	for id, origin := range origins {
		grafts[id] = graft{origin, origin}
	}
	commits, err := git.ReadCommits(ctx, ids)
	if err != nil {
		return "", err
	}
	for i, commit := range commits {
		if len(commit.Parents) == 0 && len(origins) > 0 {
			return "", api.Errorf(api.Conflict, "the sandbox's commits do not start from the subfolder's history").
				WithHint("Take the files with `paddock apply`, and commit them here.")
		}
		outer, err := newestOuter(ctx, git, commit.Parents, grafts)
		if err != nil {
			return "", err
		}
		if commit.Tree, err = git.ReplaceSubtree(ctx, outer, subfolder, commit.Tree); err != nil {
			return "", err
		}
		for j, parent := range commit.Parents {
			commit.Parents[j] = grafts[parent].commit
		}
		id, err := git.WriteCommit(commit)
		if err != nil {
			return "", err
		}
		grafts[ids[i]] = graft{id, outer}
	}
	return grafts[tip].commit, nil
}

// newestOuter keeps a merge from undoing what the host changed outside the subfolder.
func newestOuter(ctx context.Context, git *hostgit.Session, parents []string, grafts map[string]graft) (string, error) {
	if len(parents) == 0 {
		return git.EmptyTree()
	}
	outer := grafts[parents[0]].outer
	for _, parent := range parents[1:] {
		other := grafts[parent].outer
		newer, err := git.Scratch.IsAncestor(ctx, outer, other)
		if err != nil {
			return "", err
		}
		if newer {
			outer = other
		}
	}
	return outer, nil
}
