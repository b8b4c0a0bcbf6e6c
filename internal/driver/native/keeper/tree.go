//go:build linux

package keeper

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver/native/owners"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// tree builds the guest's files at guestRoot.
//
// The root is an overlayfs of the layers. No layer can hold a mount, so each host
// folder that is to be written, or that a layer adds to, is an overlayfs of its
// own, whose upper folder is that same folder of the top layer.
type tree struct {
	config *Config
	// sources has the open files of the host. One that is missing has been uninstalled.
	sources map[Source]int
	// opened are closed at the end.
	opened []int
	serial int

	stage, top, scratch int
	// skeleton is the lowest layer of the root, and has the mount points.
	skeleton int
	grafts   []graft
	root     int
	watches  []*diskWatch
}

// graft is what goes over one path of the root.
type graft struct {
	target string
	fd     int
	// isMount is set for an overlayfs, which is moved there. Anything else is bound, read-only.
	isMount bool
}

func buildTree(config *Config, trees []int) (*tree, error) {
	t := &tree{config: config, sources: map[Source]int{}, opened: trees}
	defer func() {
		for _, fd := range t.opened {
			closeFD(fd)
		}
	}()
	for _, step := range []func() error{
		func() error { return t.openSources(trees) },
		t.openTop, t.prepareGrafts, t.mountRoot, t.mountShares, t.mountOwn, t.mountImages,
		func() error { return unix.Chdir("/") },
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// keep has a descriptor closed at the end.
func (t *tree) keep(fd int, err error) (int, error) {
	if err == nil {
		t.opened = append(t.opened, fd)
	}
	return fd, err
}

func (t *tree) newName() string {
	t.serial++
	return strconv.Itoa(t.serial)
}

// newPlace makes a file or folder in dirfd.
func (t *tree) newPlace(dirfd int, folder bool) (int, error) {
	return t.keep(makePlace(dirfd, t.newName(), folder))
}

// openSources comes before the stage covers any of them.
func (t *tree) openSources(trees []int) (err error) {
	c := t.config
	needed := slices.Concat([]Source{c.Layers, c.Agent, c.Helper}, c.Own, c.Image)
	if c.WorkspaceBase != nil {
		needed = append(needed, *c.WorkspaceBase)
	}
	if c.Restore != nil {
		needed = append(needed, c.Restore.Images)
	}
	for _, share := range c.Shares {
		needed = append(needed, share.From)
	}
	all := slices.Clone(needed)
	for _, b := range c.Binds {
		all = append(all, b.Source)
	}
	for i, source := range all {
		if source.Tree != 0 {
			t.sources[source] = trees[source.Tree-1]
		} else if fd, err := t.keep(unix.Open(string(source.Path), pathFlags, 0)); err == nil {
			t.sources[source] = fd
		} else if i < len(needed) {
			return &fs.PathError{Op: "open", Path: string(source.Path), Err: err}
		}
	}
	if err := unix.Mount("stage", stage, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755"); err != nil {
		return fmt.Errorf("mounting the stage: %w", err)
	}
	if t.stage, err = t.keep(unix.Open(stage, pathFlags, 0)); err != nil {
		return err
	}
	for _, fd := range trees { // only what is attached can be a layer
		place, err := t.newPlace(t.stage, isDir(fd))
		if err == nil {
			err = move(fd, place)
		}
		if err != nil {
			return fmt.Errorf("attaching the host's files: %w", err)
		}
	}
	t.skeleton, err = t.newPlace(t.stage, true)
	return errors.Join(err, unix.Chdir("/proc/self/fd"))
}

func (t *tree) openTop() (err error) {
	const flags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	parent := t.sources[t.config.Layers]
	if t.top, err = unix.Openat(parent, t.config.Top, flags, 0); err != nil {
		return &fs.PathError{Op: "open", Path: path.Join(string(t.config.Layers.Path), t.config.Top), Err: err}
	}
	err = errors.Join(layer.RemoveAllAt(t.top, layer.WorkDir), layer.RemoveAllAt(parent, owners.Scratch),
		unix.Mkdirat(parent, owners.Scratch, 0o700), t.config.Owners.Enliven(t.top))
	if err == nil {
		t.scratch, err = unix.Openat(parent, owners.Scratch, flags, 0)
	}
	if err != nil {
		return fmt.Errorf("preparing the disk: %w", err)
	}
	t.watches = append(t.watches, &diskWatch{folders: []int{t.top, t.scratch}, limit: t.config.Limits.DiskBytes})
	return nil
}

func (t *tree) fds(sources []Source) (fds []int) {
	for _, source := range sources {
		fds = append(fds, t.sources[source])
	}
	return fds
}

// stack is the top layer and those below it, with the folders that have been looked up there.
type stack map[string]stacked

type stacked struct {
	*layer.Dir
	// open is set if what lies below the layers shows here.
	open bool
}

func (t *tree) openStack(lowers []int) (stack, error) {
	var sources []layer.Source
	for _, fd := range append([]int{t.top}, lowers...) {
		sources = append(sources, layer.Source{Path: fdPath(fd)})
	}
	root, err := layer.Open(sources...)
	if err != nil {
		return nil, err
	}
	return stack{"/": {root, true}}, nil
}

func (s stack) at(name string) (found stacked, err error) {
	if found, ok := s[name]; ok {
		return found, nil
	}
	parent, err := s.at(path.Dir(name))
	if err != nil {
		return found, err
	}
	if found.Dir, found.open, err = parent.Descend(path.Base(name)); err != nil {
		return found, err
	}
	found.open = found.open && parent.open
	s[name] = found
	return found, nil
}

func (s stack) close() {
	for _, dir := range s {
		dir.Close()
	}
}

// parts returns the folder as each layer from level down has it.
func (s stacked) parts(level int) (fds []int) {
	for ; level < s.Levels(); level++ {
		if s.Has(level) {
			fds = append(fds, s.FD(level))
		}
	}
	return fds
}

// prepareGrafts comes before the root is mounted, since it adds to the root's layers.
func (t *tree) prepareGrafts() error {
	c := t.config
	all, err := t.openStack(t.fds(slices.Concat(c.Own, c.Image)))
	if err != nil {
		return err
	}
	defer all.close()
	for _, b := range c.Binds {
		if err := t.prepareBind(all, b); err != nil {
			return fmt.Errorf("mounting %s: %w", b.Target, err)
		}
	}
	if c.WorkspaceBase == nil {
		return nil
	}
	own, err := t.openStack(t.fds(c.Own))
	if err != nil {
		return err
	}
	defer own.close()
	if err := t.prepareBind(own, Bind{Source: *c.WorkspaceBase, Target: api.WorkspaceDir, UserOwned: true}); err != nil {
		return fmt.Errorf("mounting the workspace: %w", err)
	}
	return nil
}

func (t *tree) prepareBind(layers stack, b Bind) error {
	source, ok := t.sources[b.Source]
	if !ok {
		return nil
	}
	return t.prepareGraft(layers, source, path.Join("/", b.Target), b.UserOwned)
}

func (t *tree) prepareGraft(layers stack, source int, target string, userOwned bool) error {
	here, err := layers.at(target)
	folder := isDir(source)
	if err != nil || !here.open || !folder && here.parts(0) != nil {
		return err
	}
	if _, err := t.keep(makePlace(t.skeleton, target, folder)); err != nil {
		return err
	}
	// An overlayfs also keeps the host's sockets and pipes out. The small folders of settings have none.
	isSettings := strings.HasPrefix(target, "/etc/") && !userOwned
	if !folder || isSettings && here.parts(0) == nil {
		t.grafts = append(t.grafts, graft{target: target, fd: source})
		return nil
	}
	mount, err := t.mountOverlay(layers, source, target, userOwned)
	if errors.Is(err, unix.EINVAL) && hasMountsBelow(source) {
		return t.prepareParts(layers, source, target, userOwned)
	}
	t.grafts = append(t.grafts, graft{target: target, fd: mount, isMount: true})
	return err
}

func (t *tree) mountOverlay(layers stack, source int, target string, userOwned bool) (_ int, err error) {
	here := layers[target]
	o := overlay{lowers: append(here.parts(0), source)}
	// The host's root has no id here, so its files cannot be copied up. The guest's can add to some folders.
	if userOwned || t.config.Owners.Many && target == "/usr" {
		o.lowers = append(here.parts(1), source)
		if o.upper, err = t.makeUpper(layers, target, userOwned); err == nil {
			o.work, err = t.newPlace(t.scratch, true)
		}
	} else if len(o.lowers) == 1 { // it takes two
		var empty int
		empty, err = t.newPlace(t.stage, true)
		o.lowers = append(o.lowers, empty)
	}
	if err != nil {
		return -1, err
	}
	return t.keep(o.mount(path.Join(stage, t.newName()), t.overlayFlags()))
}

func (t *tree) overlayFlags() uintptr {
	if t.config.Owners.Many {
		return unix.MS_NODEV
	}
	return unix.MS_NODEV | unix.MS_NOSUID
}

// makeUpper gives the top layer a folder, as copying it up would.
func (t *tree) makeUpper(layers stack, target string, userOwned bool) (int, error) {
	here := layers[target]
	if here.Has(0) {
		return here.FD(0), nil
	}
	parent, err := t.makeUpper(layers, path.Dir(target), false)
	if err != nil {
		return -1, err
	}
	st := unix.Stat_t{Mode: 0o755}
	if below := here.parts(1); below != nil {
		err = unix.Fstat(below[0], &st)
	} else if userOwned {
		st.Uid, st.Gid = t.config.Owners.User.UID, t.config.Owners.User.GID
	}
	if err := errors.Join(err, unix.Mkdirat(parent, path.Base(target), 0o700)); err != nil {
		return -1, err
	}
	fd, err := unix.Openat(parent, path.Base(target), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	if here.SetFD(0, fd); t.config.Owners.Many {
		err = unix.Fchown(fd, int(st.Uid), int(st.Gid))
	}
	return fd, errors.Join(err, unix.Fchmod(fd, st.Mode&0o7777))
}

// hasMountsBelow reports whether a user namespace may use a folder only with what is mounted in it.
func hasMountsBelow(folder int) bool {
	fd, err := unix.OpenTree(folder, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH)
	closeFD(fd)
	return errors.Is(err, unix.EINVAL)
}

// prepareParts shows each entry of a folder by itself, as for a /usr that has /usr/local on another disk.
func (t *tree) prepareParts(layers stack, source int, target string, userOwned bool) error {
	entries, err := os.ReadDir(fdPath(source))
	for _, entry := range entries {
		if err != nil {
			break
		}
		name := path.Join(target, entry.Name())
		switch {
		case entry.Type() == fs.ModeSymlink:
			var link string
			if link, err = os.Readlink(path.Join(fdPath(source), entry.Name())); err == nil {
				err = unix.Symlinkat(link, t.skeleton, name[1:])
			}
		case entry.IsDir() || entry.Type().IsRegular():
			if part, openErr := t.keep(openBelow(source, entry.Name())); openErr == nil {
				if err = t.prepareGraft(layers, part, name, userOwned); errors.Is(err, fs.ErrPermission) {
					err = nil // the user cannot read it either
				}
			}
		}
	}
	return err
}

func (t *tree) mountRoot() (err error) {
	c := t.config
	for _, name := range append([]string{api.WorkspaceDir}, ownFolders...) {
		if _, err := t.keep(makePlace(t.skeleton, name, true)); err != nil {
			return err
		}
	}
	o := overlay{lowers: append(t.fds(slices.Concat(c.Own, c.Image)), t.skeleton), upper: t.top}
	if o.work, err = t.newPlace(t.scratch, true); err == nil {
		t.root, err = t.keep(o.mount(guestRoot, t.overlayFlags()))
	}
	if err != nil {
		return fmt.Errorf("mounting the root: %w", err)
	}
	for _, g := range t.grafts {
		if err := t.attach(g); err != nil {
			return fmt.Errorf("mounting %s: %w", g.target, err)
		}
	}
	// As a mount point, it cannot be moved away.
	if !slices.ContainsFunc(t.grafts, func(g graft) bool { return g.target == api.WorkspaceDir }) {
		if fd, err := t.keep(openBelow(t.root, api.WorkspaceDir)); err == nil {
			return cover(fd, fd, 0)
		}
	}
	return nil
}

func (t *tree) attach(g graft) error {
	place, err := t.keep(openBelow(t.root, g.target))
	switch {
	case err != nil || g.fd < 0:
		return err
	case g.isMount:
		return move(g.fd, place)
	}
	return cover(g.fd, place, readOnly)
}
