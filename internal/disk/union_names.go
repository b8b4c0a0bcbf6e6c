//go:build linux

package disk

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// editDir readies a folder for a change to name, and returns its descriptor in the top layer.
func (n *unionNode) editDir(name string) (int, error) {
	if r := n.rule.child(name); r.has(hidden) {
		return -1, unix.EPERM
	} else if r.has(fixed) {
		return -1, unix.EBUSY
	}
	if _, err := n.openDir(); err != nil {
		return -1, err
	}
	if err := n.copyUp(true); err != nil {
		return -1, err
	}
	dir, err := n.openDir()
	if err != nil {
		return -1, err
	}
	return dir.FD(top), nil
}

// vacancy checks that name is free, and reports whether a whiteout stands there.
func (n *unionNode) vacancy(name string) (whiteout bool, err error) {
	if _, err := n.find(top, name); err == nil {
		return false, unix.EEXIST
	} else if !errors.Is(err, unix.ENOENT) {
		return false, err
	}
	var st unix.Stat_t
	return unix.Fstatat(n.dir.FD(top), name, &st, unix.AT_SYMLINK_NOFOLLOW) == nil, nil
}

// addName moves what stage has put in the work folder to a free name.
func (n *unionNode) addName(name string, stage func(staged string) error) (*unionNode, Stat, error) {
	dirfd, err := n.editDir(name)
	if err != nil {
		return nil, Stat{}, err
	}
	whiteout, err := n.vacancy(name)
	if err != nil {
		return nil, Stat{}, err
	}
	cost, flags := int64(BlockSize), uint(unix.RENAME_NOREPLACE)
	if whiteout {
		cost, flags = 0, unix.RENAME_EXCHANGE
	}
	if err := n.fs.quota.reserve(cost); err != nil {
		return nil, Stat{}, err
	}
	staged := n.fs.workName()
	if err = stage(staged); err == nil {
		err = unix.Renameat2(n.fs.work, staged, dirfd, name, flags)
	}
	if err != nil || whiteout {
		_ = layer.RemoveAllAt(n.fs.work, staged)
	}
	if err != nil {
		n.fs.quota.add(-cost)
		return nil, Stat{}, err
	}
	return n.child(name)
}

func (n *unionNode) Make(name string, attr layer.Attr, target string) (Node, Stat, error) {
	n.fs.lock()
	defer n.fs.mu.Unlock()
	if attr.IsDir() && n.depth() >= MaxDepth {
		return nil, Stat{}, unix.ENAMETOOLONG
	}
	return asNode(n.addName(name, func(staged string) error {
		fd, err := layer.Make(n.fs.work, staged, attr, target, api.DefaultUID)
		if err != nil {
			return err
		}
		defer closeFD(fd)
		if attr.IsDir() && hasLower(n.dir) {
			return layer.SetOpaque(fd)
		}
		return nil
	}))
}

func (n *unionNode) Link(file Node, name string) (Node, Stat, error) {
	n.fs.lock()
	defer n.fs.mu.Unlock()
	source, ok := file.(*unionNode)
	if !ok || source.fs != n.fs {
		return nil, Stat{}, unix.EXDEV
	}
	if source.attr.IsDir() {
		return nil, Stat{}, unix.EPERM
	}
	if err := source.copyUp(true); err != nil {
		return nil, Stat{}, err
	}
	return asNode(n.addName(name, func(staged string) error {
		fd, err := source.file()
		if err != nil {
			return err
		}
		return n.fs.own.link(fd, n.fs.work, staged)
	}))
}

func (n *unionNode) Remove(name string, dir bool) error {
	n.fs.lock()
	defer n.fs.mu.Unlock()
	child, _, err := n.child(name)
	if err != nil {
		return err
	}
	defer child.unref()
	if err := child.checkRemovable(dir); err != nil {
		return err
	}
	return child.remove()
}

func (n *unionNode) checkRemovable(asDir bool) error {
	switch {
	case n.attr.IsDir() && !asDir:
		return unix.EISDIR
	case !n.attr.IsDir() && asDir:
		return unix.ENOTDIR
	case !asDir:
		return nil
	}
	entries, err := n.list()
	if err == nil && len(entries) > 0 {
		return unix.ENOTEMPTY
	}
	return err
}

// remove takes away the name of a file or an empty folder.
func (n *unionNode) remove() error {
	fs := n.fs
	dirfd, err := n.parent.editDir(n.name)
	if err != nil {
		return err
	}
	needsWhiteout, err := n.parent.existsBelow(n.name)
	if err != nil {
		return err
	}
	st, err := n.pin()
	if err != nil {
		return err
	}
	switch {
	case n.level != top:
		err = layer.Whiteout(dirfd, n.name)
	case !needsWhiteout && !n.attr.IsDir():
		err = unix.Unlinkat(dirfd, n.name, 0)
	default:
		err = fs.discard(dirfd, n.name, needsWhiteout)
	}
	if err != nil {
		return err
	}
	if needsWhiteout {
		fs.quota.add(BlockSize) // never refused: a full disk must allow removal
	}
	n.forget(st)
	return nil
}

// discard removes name from the top layer in one step, with the whiteouts that it holds.
func (fs *union) discard(dirfd int, name string, leaveWhiteout bool) error {
	staged, flags := fs.workName(), uint(0)
	if leaveWhiteout {
		flags = unix.RENAME_WHITEOUT
	}
	if err := unix.Renameat2(dirfd, name, fs.work, staged, flags); err != nil {
		return err
	}
	if fd, err := unix.Openat(fs.work, staged, unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err == nil {
		_ = layer.Survey(fd, fs.quota.removed)
		closeFD(fd)
	}
	_ = layer.RemoveAllAt(fs.work, staged) // what is left goes at the next start
	return nil
}

// pin opens the node's file before it loses its name, and returns its status.
func (n *unionNode) pin() (*unix.Stat_t, error) {
	fd, err := n.file()
	if err != nil {
		return nil, err
	}
	var st unix.Stat_t
	return &st, unix.Fstat(fd, &st)
}

// forget records that the pinned node, whose status was st, has lost its name.
func (n *unionNode) forget(st *unix.Stat_t) {
	if n.level == top {
		n.fs.quota.removed(st)
		if n.attr.IsDir() || st.Nlink <= 1 {
			delete(n.fs.origins, st.Ino)
		}
	}
	n.removed = true
	n.fs.orphans[n] = struct{}{}
	delete(n.fs.open, n)
	n.detach()
}

func (n *unionNode) Rename(name string, to Node, newName string, flags uint32) error {
	n.fs.lock()
	defer n.fs.mu.Unlock()
	dest, ok := to.(*unionNode)
	if !ok || dest.fs != n.fs {
		return unix.EXDEV
	}
	if flags != 0 && flags != unix.RENAME_NOREPLACE && flags != unix.RENAME_EXCHANGE {
		return unix.EINVAL
	}
	source, sourceStat, err := n.child(name)
	if err != nil {
		return err
	}
	defer source.unref()
	target, targetStat, err := dest.child(newName)
	if errors.Is(err, unix.ENOENT) && flags != unix.RENAME_EXCHANGE {
		return source.move(dest, newName, nil)
	}
	if err != nil {
		return err
	}
	defer target.unref()
	switch {
	case flags == unix.RENAME_NOREPLACE:
		return unix.EEXIST
	case sourceStat.Ino == targetStat.Ino:
		return nil
	case flags == unix.RENAME_EXCHANGE:
		return source.exchange(target)
	}
	if err := target.checkRemovable(source.attr.IsDir()); err != nil {
		return err
	}
	return source.move(dest, newName, target)
}

// prepareMove readies both ends of a rename, and returns their folders in the top layer.
func (n *unionNode) prepareMove(dest *unionNode, newName string) (from, to int, err error) {
	for above := dest; above != nil; above = above.parent {
		if above == n {
			return -1, -1, unix.EINVAL
		}
	}
	if _, err = n.parent.editDir(n.name); err != nil {
		return -1, -1, err
	}
	if _, err = dest.editDir(newName); err != nil {
		return -1, -1, err
	}
	if err = n.copyUpTree(); err != nil {
		return -1, -1, err
	}
	if n.attr.IsDir() {
		// Nothing below either name may show through the folder from now on.
		dir, err := n.openDir()
		if err == nil {
			err = layer.SetOpaque(dir.FD(top))
		}
		if err != nil {
			return -1, -1, err
		}
		if hasLower(dir) {
			n.fs.closeDirs()
		}
	}
	if from, err = n.parent.editDir(n.name); err != nil {
		return -1, -1, err
	}
	to, err = dest.editDir(newName)
	return from, to, err
}

func (fs *union) closeDirs() {
	for n := range fs.open {
		if n.dir != nil {
			n.dir.Close()
			n.dir = nil
		}
	}
}

// move renames the node, over target if that is not nil.
func (n *unionNode) move(dest *unionNode, newName string, target *unionNode) error {
	from, to, err := n.prepareMove(dest, newName)
	if err != nil {
		return err
	}
	var replaced *unix.Stat_t
	if target != nil && target.attr.IsDir() {
		err = target.remove()
	} else if target != nil {
		replaced, err = target.pin()
	}
	if err != nil {
		return err
	}
	if err := n.moveHostFile(from, to, newName); err != nil {
		return err
	}
	if replaced != nil {
		target.forget(replaced)
	}
	n.detach()
	dest.attach(n, newName)
	return nil
}

func (n *unionNode) moveHostFile(from, to int, newName string) error {
	needsWhiteout, err := n.parent.existsBelow(n.name)
	if err != nil {
		return err
	}
	var st unix.Stat_t
	overWhiteout := unix.Fstatat(to, newName, &st, unix.AT_SYMLINK_NOFOLLOW) == nil && layer.IsWhiteout(&st)
	switch {
	case overWhiteout: // a folder cannot replace one, but can change places with it
		if err = unix.Renameat2(from, n.name, to, newName, unix.RENAME_EXCHANGE); err == nil && !needsWhiteout {
			n.fs.quota.add(-BlockSize)
			err = unix.Unlinkat(from, n.name, 0)
		}
	case needsWhiteout:
		if err = unix.Renameat2(from, n.name, to, newName, unix.RENAME_WHITEOUT); err == nil {
			n.fs.quota.add(BlockSize)
		}
	default:
		err = unix.Renameat2(from, n.name, to, newName, 0)
	}
	return err
}

func (n *unionNode) exchange(other *unionNode) error {
	if _, _, err := other.prepareMove(n.parent, n.name); err != nil {
		return err
	}
	from, to, err := n.prepareMove(other.parent, other.name)
	if err != nil {
		return err
	}
	if err := unix.Renameat2(from, n.name, to, other.name, unix.RENAME_EXCHANGE); err != nil {
		return err
	}
	n.parent, other.parent = other.parent, n.parent
	n.name, other.name = other.name, n.name
	n.parent.children[n.name], other.parent.children[other.name] = n, other
	return nil
}
