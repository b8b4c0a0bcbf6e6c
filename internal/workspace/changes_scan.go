//go:build linux

package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/dotgit"
	"github.com/paddock-sandbox/paddock/internal/ignore"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

const maxLeftOut = 100

// scan compares a tree with the baseline.
type scan struct {
	baseline *baseline
	// overBase says that the tree's last level is the base itself, as in a
	// sandbox. A name that no other level has is then unchanged, unless it moved.
	overBase bool
	selected *selection
	skipped  pathSet
	excluded pathSet
	// movedIn lists, for each folder, the names that lead to a moved file.
	movedIn map[string]map[string]bool

	names      int
	ruleBudget ruleBudget
	found      api.Changes
}

// place is one folder, in the tree and in the base. Either may be nil.
type place struct {
	path       string // empty for the root
	depth      int
	tree, base *layer.Dir
	rules      folderRules
}

// scanSandbox returns what it has found even with an error.
func (c Copy) scanSandbox(ctx context.Context, b *baseline, selected *selection) (*api.Changes, error) {
	s := &scan{baseline: b, overBase: true, selected: selected, skipped: newPathSet(b.Dependencies), excluded: newPathSet(b.LeftOut)}
	tree, err := c.Open()
	if err != nil {
		return &s.found, err
	}
	defer tree.Close()
	return &s.found, s.run(ctx, tree, c.BaseDir)
}

func openPlain(dir string) (*layer.Dir, error) {
	return layer.Open(layer.Source{Path: dir, Owner: api.DefaultUID, Plain: true})
}

func (s *scan) run(ctx context.Context, tree *layer.Dir, baseDir string) error {
	base, err := openPlain(baseDir)
	if err != nil {
		return err
	}
	defer base.Close()
	s.found.Files = []api.Change{}
	s.indexMoved()
	rules := folderRules{matcher: (*ignore.Matcher)(nil).With("", []byte(s.baseline.IgnoreRules))}
	err = s.folder(ctx, place{tree: tree, base: base, rules: rules})
	slices.SortFunc(s.found.Files, func(a, b api.Change) int { return cmp.Compare(a.Path, b.Path) })
	return err
}

func (s *scan) indexMoved() {
	s.movedIn = map[string]map[string]bool{}
	for file := range s.baseline.Moved {
		for file != "" {
			folder, name := splitPath(file)
			if s.movedIn[folder] == nil {
				s.movedIn[folder] = map[string]bool{}
			}
			s.movedIn[folder][name], file = true, folder
		}
	}
}

// splitPath is path.Split with no slash left on the folder.
func splitPath(file string) (folder, name string) {
	folder, name = path.Split(file)
	return folder[:max(len(folder)-1, 0)], name
}

func (s *scan) folder(ctx context.Context, at place) error {
	if at.depth > limits.depth {
		return overLimit("folders are nested more than %d deep at %.80s", limits.depth, at.path)
	}
	names, err := s.candidates(at)
	if err != nil || len(names) == 0 {
		return err
	}
	if s.overBase && at.tree != nil {
		at.rules = at.rules.enter(at.tree, at.path, &s.ruleBudget)
	}
	for _, name := range names {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := s.entry(ctx, at, name); err != nil {
			return err
		}
	}
	return nil
}

// candidates lists the names in a folder that may have changed.
func (s *scan) candidates(at place) ([]string, error) {
	names := slices.Collect(maps.Keys(s.movedIn[at.path]))
	var fds []int
	showsBase := false
	if at.tree != nil {
		levels := at.tree.Levels()
		if s.overBase {
			levels--
			showsBase = at.tree.Has(levels)
		}
		for level := range levels {
			if at.tree.Has(level) {
				fds = append(fds, at.tree.FD(level))
			}
		}
	}
	if at.base != nil && !showsBase {
		fds = append(fds, at.base.FD(0))
	}
	for _, fd := range fds {
		found, err := readNames(fd, limits.names-s.names)
		if err != nil {
			return nil, fmt.Errorf("listing %s/: %w", cmp.Or(at.path, "."), err)
		}
		s.names += len(found)
		names = append(names, found...)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// readNames is layer.Dir.Names with a bound.
func readNames(dirfd, most int) (names []string, err error) {
	fd, err := unix.Openat(dirfd, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, ignoreGone(err)
	}
	defer func() { _ = unix.Close(fd) }()
	buf := make([]byte, 8192)
	for len(names) <= most {
		n, err := unix.Getdents(fd, buf)
		if n <= 0 {
			return names, ignoreGone(err)
		}
		_, _, names = unix.ParseDirent(buf[:n], -1, names)
	}
	return nil, overLimit("there are more than %d names to compare", limits.names)
}

// isGone reports whether err says that a file is not there, or no longer what it was a moment ago.
func isGone(err error) bool {
	for _, errno := range []unix.Errno{unix.ENOENT, unix.ESTALE, unix.ELOOP, unix.ENOTDIR, unix.ENXIO} {
		if errors.Is(err, errno) {
			return true
		}
	}
	return false
}

func ignoreGone(err error) error {
	if isGone(err) {
		return nil
	}
	return err
}

func (s *scan) entry(ctx context.Context, at place, name string) error {
	file := path.Join(at.path, name)
	if s.skipped[file] || !s.selected.leadsThrough(file) {
		return nil
	}
	now, nowErr := lookUp(at.tree, name)
	was, wasErr := lookUp(at.base, name)
	if err := errors.Join(nowErr, wasErr); err != nil {
		return fmt.Errorf("reading %s: %w", file, err)
	}
	if dotgit.IsName(name) {
		if now.exists() && (!was.exists() || name != ".git") && len(s.found.LeftOut) < maxLeftOut {
			s.found.LeftOut = append(s.found.LeftOut, api.Text(file))
		}
		return nil
	}
	if s.selected.has(file) {
		if err := s.file(ctx, at, file, was, now); err != nil {
			return err
		}
	}
	return s.descend(ctx, at, file, was, now)
}

func (s *scan) descend(ctx context.Context, at place, folder string, was, now node) (err error) {
	inBaseline := was.IsDir() || s.movedIn[folder] != nil
	if !inBaseline && !now.IsDir() {
		return nil
	}
	below := place{path: folder, depth: at.depth + 1, rules: at.rules}
	if below.tree, err = now.openDir(); err != nil {
		return fmt.Errorf("reading %s: %w", folder, err)
	}
	if below.tree != nil {
		defer below.tree.Close()
		below.rules.ignored = s.overBase && (at.rules.ignores(folder, true) || !inBaseline && isInstalled(now.Name, below.tree))
	}
	if below.rules.ignored && !inBaseline && !at.rules.tracked.hasBelow(folder) {
		return nil
	}
	if below.base, err = was.openDir(); err != nil {
		return fmt.Errorf("reading %s: %w", folder, err)
	}
	if below.base != nil {
		defer below.base.Close()
	}
	return s.folder(ctx, below)
}

func (s *scan) file(ctx context.Context, at place, file string, was, now node) error {
	from, moved := s.baseline.Moved[file]
	if !moved {
		from = was.version()
	}
	to := now.version()
	switch {
	case from == nil && to == nil:
		return nil
	case from == nil && s.overBase && at.rules.ignores(file, false) && !at.rules.tracked.has(file):
		return nil
	case from != nil && to != nil && from.Type == to.Type && from.Size == to.Size:
		if same, err := sameContent(ctx, from, was, now); same || err != nil {
			return err
		}
	}
	if len(s.found.Files) == limits.changes {
		return overLimit("more than %d files have changed", limits.changes)
	}
	if len(file) > limits.pathBytes {
		return overLimit("a path is longer than %d bytes: %.80s", limits.pathBytes, file)
	}
	change := api.NewChange(file, from, to)
	change.Excluded = from == nil && s.excluded.covers(file)
	s.found.Files = append(s.found.Files, change)
	return nil
}

// sameContent compares now with the baseline's version, which is was unless it has a digest.
func sameContent(ctx context.Context, from *api.FileVersion, was, now node) (same bool, err error) {
	if from.SHA256 == "" {
		if was.Host.Ino == now.Host.Ino && was.Host.Dev == now.Host.Dev {
			return true, nil
		}
		if from, err = was.digest(ctx, io.Discard); err != nil {
			return false, err
		}
	}
	to, err := now.digest(ctx, io.Discard)
	return err == nil && to.Equal(from), ignoreGone(err)
}
