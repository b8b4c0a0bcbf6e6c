//go:build linux

package disk

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/dotgit"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// gitZone says where in a git directory a path lies.
type gitZone uint8

const (
	outsideGit gitZone = iota
	gitTop             // the git directory itself
	gitRefs            // its refs and logs, where names are the user's choice
	gitInside          // the rest, with the directories of submodules and worktrees
)

// gitControls are the names in a git directory that make git run a program, or
// send it to another directory.
var gitControls = map[string]bool{
	"config": true, "config.worktree": true, "hooks": true, "commondir": true,
	"gitdir": true, "alternates": true, "http-alternates": true,
}

// place is what a share's rules say of one path.
type place struct {
	rule  *rule
	marks mark
	git   gitZone
	// inShadow is set for the guest's own files, to which no rule applies.
	inShadow bool
}

func sharePlace(spec api.Share) (place, error) {
	root := place{rule: &rule{}}
	if !spec.Writable {
		root.marks = readOnly
	}
	if spec.GitDir || dotgit.IsName(path.Base(string(spec.Source))) {
		root.git = gitTop
	}
	for _, name := range spec.Hidden {
		root.rule.spelled(name).marks |= hidden
	}
	root.rule.addShadows(spec)
	for _, replacement := range spec.Replaced {
		fd, err := unix.MemfdCreate("replacement", unix.MFD_CLOEXEC)
		if err != nil {
			return place{}, err
		}
		if _, err := unix.Write(fd, replacement.Content); err != nil {
			return place{}, err
		}
		r := root.rule.spelled(replacement.Path)
		r.content = fd
		r.marks |= readOnly
		mode := uint32(0o644)
		if replacement.Executable {
			mode = 0o755
		}
		_ = unix.Fchmod(fd, mode)
	}
	return root, nil
}

// fold is how names are compared, since a share's file system may ignore case.
func fold(name string) string {
	if dotgit.IsName(name) {
		return ".git"
	}
	return cmp.Or(dotgit.Fold(name), name)
}

// spelled returns the rule for a path of a share, adding it if need be.
func (r *rule) spelled(path api.Text) *rule {
	for name := range strings.SplitSeq(string(path), "/") {
		if r = r.at(fold(name)); !slices.Contains(r.spellings, name) {
			r.spellings = append(r.spellings, name)
		}
	}
	return r
}

// noteTwins finds the files, such as BUILD beside a hidden build, that the
// folder dirfd itself tells apart from the one that a rule is for.
func (r *rule) noteTwins(dirfd int) {
	if len(r.children) == 0 {
		return
	}
	names, _ := layer.Names(dirfd) // without them, the rules only cover more
	slices.Sort(names)
	listed := func(name string) bool { _, found := slices.BinarySearch(names, name); return found }
	r.twins = map[string]bool{}
	for _, name := range names {
		switch child := r.child(fold(name)); {
		case child == nil:
		case !slices.Contains(child.spellings, name):
			r.twins[name] = slices.ContainsFunc(child.spellings, listed)
		case len(child.spellings) == 1:
			if fd, err := unix.Openat(dirfd, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err == nil {
				child.noteTwins(fd)
				closeFD(fd)
			}
		}
	}
}

func (p place) child(spelling string) place {
	if p.inShadow || p.shadowOf(spelling) != "" {
		return place{inShadow: true}
	}
	name := fold(spelling)
	c := place{git: p.git}
	if p.rule != nil && !p.rule.twins[spelling] {
		c.rule = p.rule.child(name)
	}
	c.marks = p.marks.below(c.rule)
	switch {
	case name == ".git":
		c.git = gitTop
		c.marks |= fixed
	case p.git == outsideGit, p.git == gitRefs:
	case gitControls[name]:
		c.marks |= readOnly
	case p.git == gitTop && (name == "refs" || name == "logs"):
		c.git = gitRefs
	default:
		c.git = gitInside
	}
	return c
}

// writable reports whether the content of a file here may change. A file named
// .git points git at another directory.
func (p place) writable(kind uint32) bool {
	return p.marks&readOnly == 0 && (p.git != gitTop || kind == unix.S_IFDIR)
}

func (p place) allowRemoval(name string) error {
	if !layer.ValidName(name) {
		return unix.EINVAL
	}
	switch marks := p.child(name).marks; {
	case marks&readOnly != 0:
		return unix.EROFS
	case marks&(hidden|fixed) != 0:
		return unix.EPERM
	}
	return nil
}

// allowName says whether a file of the given kind may be made at name.
func (p place) allowName(name string, kind uint32) error {
	if err := p.allowRemoval(name); err != nil || p.child(name).inShadow {
		return err
	}
	// Git takes any folder with a HEAD for a repository, and obeys its configuration.
	if p.git == outsideGit && name == "HEAD" && kind != unix.S_IFDIR {
		return unix.EPERM
	}
	if kind == unix.S_IFLNK && p.git != outsideGit {
		return unix.EPERM
	}
	return nil
}

// allowMove keeps folders from carrying their content into or out of a rule's reach.
func allowMove(from place, name string, to place, newName string, kind uint32) error {
	if err := to.allowName(newName, kind); err != nil || kind != unix.S_IFDIR {
		return err
	}
	for _, end := range []place{from.child(name), to.child(newName)} {
		if end.rule != nil || end.git != outsideGit {
			return unix.EPERM
		}
	}
	return nil
}
