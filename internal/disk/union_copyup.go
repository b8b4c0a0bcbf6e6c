//go:build linux

package disk

import (
	"errors"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/layer"
	"github.com/paddock-sandbox/paddock/internal/sparse"
)

// Whatever takes several steps is put together in the work folder and then
// renamed into place, so that neither a crash nor a diff sees it half made.

func (fs *union) workName() string {
	fs.serial++
	return strconv.FormatUint(fs.serial, 36)
}

// stage makes a new file, folder or link in the work folder.
func (fs *union) stage(attr layer.Attr, target string) (name string, fd int, err error) {
	name = fs.workName()
	if fd, err = layer.Make(fs.work, name, attr, target, api.DefaultUID); err != nil {
		_ = layer.RemoveAllAt(fs.work, name)
	}
	return name, fd, err
}

// copyUp brings a node and its parents into the top layer. Every change to the
// disk passes through it.
func (n *unionNode) copyUp(withContent bool) error {
	if n.marks&readOnly != 0 {
		return unix.EROFS
	}
	n.fs.flush = flushState{}
	if n.level == top {
		return nil
	}
	if !n.removed {
		if err := n.parent.copyUp(true); err != nil {
			return err
		}
	}
	var st unix.Stat_t
	if err := n.hostStat(&st); err != nil {
		return err
	}
	if !withContent && !n.lentWritable || !n.attr.IsRegular() {
		st.Size = 0
	}
	if n.attr.IsRegular() && n.fs.isLinked(n.level, &st) {
		return n.copyUpLinked(&st)
	}
	return n.copyUpAlone(&st)
}

func (n *unionNode) copyUpAlone(st *unix.Stat_t) error {
	cost := BlockSize + dataCost(st.Size)
	if err := n.fs.quota.reserve(cost); err != nil {
		return err
	}
	err := n.putCopy(n.attr, st)
	if err != nil {
		n.fs.quota.add(-cost)
	}
	return err
}

// putCopy gives the node a new host file in the top layer, with st's length and times.
func (n *unionNode) putCopy(attr layer.Attr, st *unix.Stat_t) (err error) {
	var target string
	if attr.IsSymlink() {
		if target, err = n.readlink(); err != nil {
			return err
		}
	}
	name, fd, err := n.fs.stage(attr, target)
	if err != nil {
		return err
	}
	var copied unix.Stat_t
	if attr.IsRegular() && st.Size > 0 {
		err = n.copyContent(fd, st.Size)
	}
	if err == nil {
		err = n.copyXattrs(fd)
	}
	if err == nil {
		err = n.fs.own.setTimes(fd, []unix.Timespec{st.Atim, st.Mtim})
	}
	if err == nil && n.lentWritable {
		fd, err = n.tradeWithCopy(name, fd)
	}
	if err == nil {
		err = unix.Fstat(fd, &copied)
	}
	if err == nil {
		err = n.publishCopy(name)
	}
	if err != nil {
		closeFD(fd)
		_ = layer.RemoveAllAt(n.fs.work, name)
		return err
	}
	n.adoptCopy(fd, attr, &copied)
	return nil
}

func (n *unionNode) copyContent(to int, size int64) error {
	from, err := n.file()
	if err != nil {
		return err
	}
	// Holes stay holes: a file that holds a file system is mostly those.
	if err := sparse.Copy(to, from, size); err != nil {
		return err
	}
	// Otherwise a power cut could leave an empty copy over the original.
	return unix.SyncFileRange(to, 0, 0, unix.SYNC_FILE_RANGE_WRITE)
}

// publishCopy moves a staged copy to the node's name, unseen by the parent's times.
func (n *unionNode) publishCopy(staged string) error {
	if n.removed {
		return layer.RemoveAllAt(n.fs.work, staged)
	}
	parent, err := n.parent.openDir()
	if err != nil {
		return err
	}
	var before unix.Stat_t
	if err := unix.Fstat(parent.FD(top), &before); err != nil {
		return err
	}
	if err := unix.Renameat2(n.fs.work, staged, parent.FD(top), n.name, 0); err != nil {
		return err
	}
	_ = n.fs.own.setTimes(parent.FD(top), []unix.Timespec{before.Atim, before.Mtim})
	return nil
}

func (n *unionNode) adoptCopy(fd int, attr layer.Attr, st *unix.Stat_t) {
	if n.busy > 0 {
		n.stale = append(n.stale, n.fd)
		n.fd = -1
	}
	n.closeFDs()
	n.fd, n.attr, n.level = fd, attr, top
	if n.charge != nil {
		n.fs.quota.restart(n.charge, st.Size)
	} else if attr.IsRegular() {
		n.charge = n.fs.quota.hold(st)
	}
	if n.removed {
		n.fs.quota.removed(st)
		return
	}
	n.fs.open[n] = struct{}{}
	n.fs.origins[st.Ino] = n.ino
}

// replaceLink changes the owner of a link in the top layer, which takes another host file.
func (n *unionNode) replaceLink(attr layer.Attr) error {
	if n.removed {
		return nil
	}
	var st unix.Stat_t
	if err := n.hostStat(&st); err != nil {
		return err
	}
	err := n.putCopy(attr, &st)
	if err == nil {
		delete(n.fs.origins, st.Ino)
	}
	return err
}

// copyUpTree makes a folder independent of the layers below, so that it can move.
func (n *unionNode) copyUpTree() error {
	if err := n.copyUp(true); err != nil || !n.attr.IsDir() {
		return err
	}
	dir, err := n.openDir()
	if err != nil || !hasLower(dir) {
		return err
	}
	entries, err := n.list()
	if err != nil {
		return err
	}
	for _, entry := range entries {
		child, _, err := n.child(entry.Name)
		if errors.Is(err, unix.ENOENT) {
			continue
		}
		if err != nil {
			return err
		}
		err = child.copyUpTree()
		if child.busy == 0 {
			child.closeFDs() // a large tree must not use up descriptors
		}
		child.unref()
		if err != nil {
			return err
		}
	}
	return nil
}

func hasLower(dir *layer.Dir) bool {
	for level := top + 1; level < dir.Levels(); level++ {
		if dir.Has(level) {
			return true
		}
	}
	return false
}
