//go:build linux

package disk

import (
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// syncBurst is how many files are synced one by one before the whole host file
// system is: sync(2) in a guest asks for every file that it has cached.
const syncBurst = 32

// flushState follows the syncs since the disk last changed.
type flushState struct {
	count int
	clean bool
}

// openFD opens the node's host file anew, also after it was removed.
func (n *unionNode) openFD(flags int) (int, error) {
	if n.fd >= 0 {
		return n.fs.own.reopen(n.fd, flags)
	}
	if n.parent == nil {
		return -1, unix.EPERM
	}
	parent, err := n.parent.openDir()
	if err != nil {
		return -1, err
	}
	entry := layer.Entry{Name: n.name, Level: n.level}
	if err := n.hostStat(&entry.Host); err != nil {
		return -1, err
	}
	if entry.Host.Mode&unix.S_IFMT == unix.S_IFLNK {
		flags = unix.O_PATH
	}
	return parent.OpenFD(entry, flags)
}

// file returns the node's own descriptor, which can write in the top layer.
func (n *unionNode) file() (int, error) {
	if n.fd >= 0 {
		return n.fd, nil
	}
	flags := unix.O_RDONLY
	if n.level == top && !n.attr.IsDir() {
		flags = unix.O_RDWR
	}
	fd, err := n.openFD(flags)
	if err != nil {
		return -1, err
	}
	n.fd = fd
	n.fs.open[n] = struct{}{}
	return fd, nil
}

// Open lends descriptors for reading. It keeps writes to itself, so that they
// can be refused, unless the guest's kernel holds a descriptor from before the
// file was copied up: that is only given up in exchange for another.
func (n *unionNode) Open(flags int) (int, error) {
	n.fs.lock()
	defer n.fs.mu.Unlock()
	if !n.attr.IsRegular() {
		return NotLent, unix.EINVAL
	}
	if !wantsWrite(flags) {
		n.lent, n.lentLower = true, n.lentLower || n.level != top
		return n.openFD(unix.O_RDONLY)
	}
	truncating := flags&unix.O_TRUNC != 0
	if !truncating && !n.lentLower && n.marks&readOnly == 0 {
		return NotLent, nil // the first write copies it up, if there is one
	}
	if err := n.copyUp(!truncating); err != nil {
		return NotLent, err
	}
	if err := n.dropCapability(); err != nil {
		return NotLent, err
	}
	if truncating {
		if err := n.truncate(0); err != nil {
			return NotLent, err
		}
	}
	if !n.lentLower {
		return NotLent, nil
	}
	fd, err := n.file()
	if err == nil {
		err = n.fs.quota.watch(n.charge, fd)
	}
	if err != nil {
		return NotLent, err
	}
	n.lentWritable = true
	return n.openFD(unix.O_RDWR)
}

// withFile runs io on the node's descriptor, outside the lock, if prepare allows.
func (n *unionNode) withFile(prepare func() error, io func(fd int) error) error {
	n.fs.io.RLock()
	defer n.fs.io.RUnlock()
	n.fs.lock()
	err := prepare()
	fd := -1
	if err == nil {
		fd, err = n.file()
	}
	n.busy++
	n.fs.mu.Unlock()
	if err == nil {
		err = io(fd)
	}
	n.fs.mu.Lock()
	defer n.fs.mu.Unlock()
	if n.busy--; n.busy == 0 {
		for _, fd := range n.stale {
			closeFD(fd)
		}
		n.stale = nil
	}
	return err
}

func (n *unionNode) ReadAt(buf []byte, offset int64) (count int, err error) {
	err = n.withFile(n.requireRegular, func(fd int) (err error) {
		count, err = unix.Pread(fd, buf, offset)
		return err
	})
	return max(count, 0), err
}

func (n *unionNode) requireRegular() error {
	if !n.attr.IsRegular() {
		return unix.EINVAL
	}
	return nil
}

func (n *unionNode) WriteAt(buf []byte, offset int64) (count int, err error) {
	var account *charge
	err = n.withFile(func() error {
		if err := n.prepareWrite(); err != nil {
			return err
		}
		account = n.charge
		return n.fs.quota.resize(account, offset+int64(len(buf)), false)
	}, func(fd int) (err error) {
		if count, err = unix.Pwrite(fd, buf, offset); count < len(buf) {
			n.fs.quota.settle(account, fd)
		}
		return err
	})
	return max(count, 0), err
}

func (n *unionNode) prepareWrite() error {
	if err := n.requireRegular(); err != nil {
		return err
	}
	if err := n.copyUp(true); err != nil {
		return err
	}
	return n.dropCapability()
}

func (n *unionNode) Extend(size int64) error {
	n.fs.lock()
	defer n.fs.mu.Unlock()
	if err := n.prepareWrite(); err != nil {
		return err
	}
	var st unix.Stat_t
	if err := n.hostStat(&st); err != nil || st.Size >= size {
		return err
	}
	return n.truncate(size)
}

func (n *unionNode) truncate(size int64) error {
	if n.charge == nil {
		return unix.EINVAL
	}
	// A write that is under way has paid for a length that it has yet to reach.
	mayShrink := n.busy == 0
	fd, err := n.file()
	if err != nil {
		return err
	}
	if err := n.fs.quota.resize(n.charge, size, mayShrink); err != nil {
		return err
	}
	if err = unix.Ftruncate(fd, size); err != nil {
		n.fs.quota.settle(n.charge, fd)
	}
	return err
}

func (n *unionNode) Sync() error {
	fs := n.fs
	fs.lock()
	skip := n.level != top || n.attr.IsSymlink() || n.parent == nil && !n.removed ||
		fs.flush.clean && (n.charge == nil || !fs.quota.isWatched(n.charge))
	if !skip {
		if fs.flush.count++; fs.flush.count > syncBurst && !fs.flush.clean {
			defer fs.mu.Unlock()
			err := unix.Syncfs(fs.work)
			fs.flush.clean = err == nil
			return err
		}
	}
	fs.mu.Unlock()
	if skip {
		return nil
	}
	return n.withFile(func() error { return nil }, unix.Fsync)
}

func (n *unionNode) Readlink() (string, error) {
	n.fs.lock()
	defer n.fs.mu.Unlock()
	return n.readlink()
}

func (n *unionNode) readlink() (string, error) {
	if !n.attr.IsSymlink() {
		return "", unix.EINVAL
	}
	fd, err := n.file()
	if err != nil {
		return "", err
	}
	return layer.ReadlinkFD(fd)
}

func (n *unionNode) SetStat(change Change) error {
	n.fs.lock()
	defer n.fs.mu.Unlock()
	attr := change.applyTo(n.attr)
	// Neither a new access time nor the same owner again is worth a copy.
	if attr == n.attr && change.Size == nil && change.Mtime == nil && (n.level != top || change.Atime == nil) {
		return nil
	}
	if err := n.copyUp(change.Size == nil || *change.Size != 0); err != nil {
		return err
	}
	if change.Size != nil {
		if err := n.truncate(*change.Size); err != nil {
			return err
		}
	}
	if attr != n.attr {
		if err := n.setAttr(attr); err != nil {
			return err
		}
	}
	if !change.setsTimes() || n.parent == nil && !n.removed {
		return nil
	}
	fd, err := n.file()
	if err != nil {
		return err
	}
	return n.fs.own.setTimes(fd, change.times())
}

func (n *unionNode) setAttr(attr layer.Attr) error {
	switch {
	case n.parent == nil && !n.removed:
		return nil // the root's owner and mode are not stored
	case attr.IsSymlink():
		return n.replaceLink(attr)
	}
	fd, err := n.file()
	if err == nil {
		err = layer.SetAttr(fd, attr, api.DefaultUID)
	}
	if err == nil {
		n.attr = attr
	}
	return err
}
