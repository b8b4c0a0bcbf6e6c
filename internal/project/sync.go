package project

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/hostgit"
	"github.com/paddock-sandbox/paddock/internal/termsafe"
)

// hostRefs is where the guest finds the host's branch, as if the host were a remote.
const hostRefs = "refs/remotes/host/"

const syncReason = "paddock: sync"

// SyncCommits gives the guest the commits of the host's HEAD, and moves its
// branch and index along if that loses nothing. It changes no file in the
// guest's work tree. It returns lines for the user.
func SyncCommits(ctx context.Context, options Options, guest Guest) (notices []string, err error) {
	if repo, _ := findRepository(options.Folder); repo == nil || guest.Commits.Copied == nil {
		return nil, nil
	}
	rules, err := newRules(options.Folder, options)
	if err != nil {
		return nil, err
	}
	x, err := openExchange(ctx, options.Folder, guest)
	if err != nil {
		return nil, err
	}
	defer x.host.Close()
	if x.refs.Head == "" {
		return nil, nil
	}
	s := &syncer{exchange: x, rules: rules}
	err = s.run(ctx)
	if len(s.withheld) > 0 {
		s.notices = append(s.notices, historyWarning(s.withheld))
	}
	for _, line := range s.notices {
		notices = append(notices, termsafe.Line(line))
	}
	return notices, err
}

type syncer struct {
	*exchange
	rules *rules
	// target is the host's branch, with the guest's id for its head.
	target   api.GitRef
	withheld []string
	notices  []string
}

func (s *syncer) run(ctx context.Context) error {
	record, known, err := s.findTarget(ctx)
	if err != nil || s.target == s.followed() {
		return err
	}
	if record.Known, err = s.send(ctx, known); err != nil {
		return err
	}
	if err := s.guest.Git(ctx, nil, nil, "update-ref", "--no-deref", hostRefs+s.hostName(), s.target.ID); err != nil {
		return err
	}
	// The commits are recorded before any branch has them, so that they never count as the guest's work.
	if s.guest.Commits, err = s.guest.Record(ctx, record); err != nil {
		return err
	}
	record, obstacle, err := s.follow(ctx)
	if err != nil {
		return err
	}
	if obstacle != "" {
		s.notices = append(s.notices, fmt.Sprintf("your commits are in the sandbox as host/%s, but its branch stays where it is: %s", s.hostName(), obstacle))
		return nil
	}
	record.Followed = &s.target
	_, err = s.guest.Record(ctx, record)
	return err
}

func (s *syncer) hostName() string {
	if s.target.Name == "" {
		return "HEAD"
	}
	return shortRef(s.target.Name)
}

// findTarget also returns the objects that need not be sent.
func (s *syncer) findTarget(ctx context.Context) (record api.CommitRecord, known []string, err error) {
	s.target = api.GitRef{Name: api.Text(s.refs.Branch), ID: s.refs.Head}
	if s.subfolder == "" {
		if s.target != s.followed() {
			known, err = s.shared(ctx)
		}
		return record, known, err
	}
	parent := s.followed().ID
	since, err := s.host.Scratch.Present(ctx, strings.Fields(s.origins[parent]))
	if err != nil {
		return record, nil, err
	}
	if s.target.ID, record.Origins, err = narrow(ctx, s.host, s.subfolder, s.refs.Head, parent, strings.Join(since, "")); err != nil {
		return record, nil, err
	}
	if err := s.endHistoryAbove(ctx, parent, slices.Collect(maps.Keys(record.Origins))); err != nil {
		return record, nil, err
	}
	known, err = s.host.Subtrees(ctx, since, s.subfolder)
	return record, without(known, []string{""}), err
}

// endHistoryAbove keeps the host's git from looking for parent, which only the guest has.
func (s *syncer) endHistoryAbove(ctx context.Context, parent string, ids []string) error {
	commits, err := s.host.ReadCommits(ctx, ids)
	for i, commit := range commits {
		if slices.Contains(commit.Parents, parent) {
			return s.host.EndHistoryAt(ids[i])
		}
	}
	return err
}

// send packs what the guest lacks of the target, and returns the commits in the pack.
func (s *syncer) send(ctx context.Context, known []string) ([]string, error) {
	if s.target.ID == s.followed().ID {
		return nil, nil // only the branch is new
	}
	tips := []string{s.target.ID}
	files, err := packRevisions(ctx, s.host, tips, known, func(name string) {
		if s.rules.withholds(name) {
			s.withheld = appendBounded(s.withheld, name)
		}
	})
	if err != nil || len(files) == 0 {
		return nil, err
	}
	pack, err := os.Open(files[0])
	if err != nil {
		return nil, err
	}
	defer pack.Close()
	args := []string{"index-pack", "--stdin"}
	if s.host.Config.IsPartial() {
		args = append(args, "--promisor")
	}
	if err := s.guest.Git(ctx, pack, nil, args...); err != nil {
		return nil, err
	}
	out, err := s.host.Scratch.Output(ctx, hostgit.Revisions(tips, known), "rev-list", "--stdin", "--max-count="+strconv.Itoa(maxCommits))
	return strings.Fields(out), err
}

// follow moves the guest's HEAD to the target, or to a merge with it, or says what is in the way.
func (s *syncer) follow(ctx context.Context) (record api.CommitRecord, obstacle string, err error) {
	for _, name := range []string{"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge/orig-head", "rebase-apply/orig-head"} {
		if id, err := s.guestCommit(ctx, name); err != nil || id != "" {
			return record, "a merge or rebase is under way there", err
		}
	}
	head, err := s.guestCommit(ctx, "HEAD")
	if err != nil {
		return record, "", err
	}
	next, obstacle, err := s.nextHead(ctx, head)
	if err != nil || obstacle != "" {
		return record, obstacle, err
	}
	if next != head {
		if obstacle, err = s.moveIndex(ctx, head, next); err != nil || obstacle != "" {
			return record, obstacle, err
		}
	}
	// A merge of two commits that the host has holds no work of its own.
	if !slices.ContainsFunc(s.guest.Commits.Unapplied, func(ref api.GitRef) bool { return ref.ID == head }) {
		record.Known = []string{next}
	}
	return record, "", s.moveHead(ctx, head, next)
}

func (s *syncer) nextHead(ctx context.Context, head string) (next, obstacle string, err error) {
	// A guest with no commits of its own follows even an amended commit or another branch.
	if head == "" || head == s.followed().ID {
		return s.target.ID, "", nil
	}
	if ahead, err := s.guest.Git.IsAncestor(ctx, s.target.ID, head); err != nil || ahead {
		return head, "", err
	}
	if behind, err := s.guest.Git.IsAncestor(ctx, head, s.target.ID); err != nil || behind {
		return s.target.ID, "", err
	}
	if s.target.Name != s.followed().Name {
		return "", "it has commits of its own, and you have changed branch", nil
	}
	tree, err := s.guest.Git.Line(ctx, "merge-tree", "--write-tree", "--no-messages", head, s.target.ID)
	if _, failed := errors.AsType[*hostgit.ExitError](err); failed || err == nil && !hostgit.IsID(tree) {
		return "", "its own commits do not merge with them by themselves", nil
	}
	if err != nil {
		return "", "", err
	}
	next, err = s.guest.Git.Line(ctx, "-c", "user.name=Paddock", "-c", "user.email=paddock@localhost",
		"commit-tree", "--no-gpg-sign", "-p", head, "-p", s.target.ID, "-m", "Merge host/"+s.hostName(), tree)
	if err == nil && !hostgit.IsID(next) {
		err = api.Errorf(api.Invalid, "git in the sandbox named a commit %.80q", next)
	}
	return next, "", err
}

// moveIndex keeps what the guest has staged.
func (s *syncer) moveIndex(ctx context.Context, head, next string) (obstacle string, err error) {
	err = s.guest.Git(ctx, nil, nil, append([]string{"read-tree", "-m", "-i"}, strings.Fields(head+" "+next)...)...)
	if _, failed := errors.AsType[*hostgit.ExitError](err); failed {
		return "it has staged other changes to the same files", nil
	}
	if err != nil {
		return "", err
	}
	missing, err := s.guest.Git.Output(ctx, "", "ls-files", "-z", "--deleted")
	if err != nil {
		return "", err
	}
	withheld := slices.DeleteFunc(strings.Split(missing, "\x00"), func(name string) bool { return name == "" || !s.rules.withholds(name) })
	if len(withheld) > 0 {
		_, err = s.guest.Git.Output(ctx, strings.Join(withheld, "\x00")+"\x00", "update-index", "--skip-worktree", "-z", "--stdin")
	}
	return "", err
}

// moveHead changes branch with the host, if the guest was on the same one and has none of the new name.
func (s *syncer) moveHead(ctx context.Context, head, next string) error {
	git := s.guest.Git
	branch, _, err := git.Ask(ctx, "symbolic-ref", "-q", "HEAD")
	if err != nil {
		return err
	}
	name := string(s.target.Name)
	if branch != string(s.followed().Name) || branch == name || next != s.target.ID {
		return git(ctx, nil, nil, "update-ref", "-m", syncReason, "HEAD", next, head)
	}
	if name == "" {
		return git(ctx, nil, nil, "update-ref", "--no-deref", "-m", syncReason, "HEAD", next)
	}
	existing, err := s.guestCommit(ctx, name)
	if err != nil {
		return err
	}
	if slices.Contains(s.guest.Commits.Unapplied, api.GitRef{Name: s.target.Name, ID: existing}) {
		// The guest has its own work on a branch of that name.
		return git(ctx, nil, nil, "update-ref", "--no-deref", "-m", syncReason, "HEAD", next)
	}
	if err := git(ctx, nil, nil, "update-ref", "-m", syncReason, name, next, existing); err != nil {
		return err
	}
	return git(ctx, nil, nil, "symbolic-ref", "-m", syncReason, "HEAD", name)
}
