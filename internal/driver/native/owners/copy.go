//go:build linux

package owners

import (
	"errors"
	"fmt"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/layer"
	"github.com/paddock-sandbox/paddock/internal/sparse"
)

// copier does a Copy or a View. A view is laid directly over its layer, so it
// needs no whiteouts, and only those folders that lead to something.
type copier struct {
	Job
	root int
	// first has, by inode, the copy of a file with several names.
	first map[uint64]string
}

// folder is one of the target's, which is made when it is first needed.
type folder struct {
	parent *folder
	path   string
	depth  int
	fd     int
}

func (f *folder) open() (fd int, err error) {
	if f.fd >= 0 {
		return f.fd, nil
	}
	parent, err := f.parent.open()
	if err == nil {
		err = unix.Mkdirat(parent, path.Base(f.path), 0o700)
	}
	if err == nil {
		f.fd, err = unix.Openat(parent, path.Base(f.path), dirFlags, 0)
	}
	return f.fd, err
}

func (j Job) copyTree() error {
	from, err := os.Open(j.Source)
	if err != nil {
		return err
	}
	defer from.Close()
	if err := os.Mkdir(j.Target, 0o700); err != nil {
		return err
	}
	to, err := os.Open(j.Target)
	if err != nil {
		return err
	}
	defer to.Close()
	c := copier{Job: j, root: int(to.Fd()), first: map[uint64]string{}}
	return c.copyFolder(int(from.Fd()), &folder{fd: c.root})
}

func (c copier) copyFolder(from int, to *folder) error {
	if to.depth > MaxDepth {
		return ErrTooDeep
	}
	names, err := layer.Names(from)
	for _, name := range names {
		if err == nil && (to.depth > 0 || name != layer.WorkDir) {
			err = c.copyEntry(from, name, to)
		}
	}
	return err
}

// original is a file, folder or link of the source.
type original struct {
	name   string
	fd     int
	st     unix.Stat_t
	attr   layer.Attr
	needed bool
}

func (c copier) copyEntry(from int, name string, to *folder) (err error) {
	o := &original{name: name}
	if err := unix.Fstatat(from, name, &o.st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	flags := fileFlags
	switch kind(&o.st) {
	case unix.S_IFREG, unix.S_IFDIR:
	case unix.S_IFLNK:
		flags = unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC
	default:
		if c.Op == Copy && layer.IsWhiteout(&o.st) {
			return layer.Whiteout(to.fd, name)
		}
		if c.Pipes && kind(&o.st) == unix.S_IFIFO {
			return errors.Join(unix.Mkfifoat(to.fd, name, 0o600), unix.Fchmodat(to.fd, name, o.st.Mode&0o777, 0))
		}
		return nil
	}
	if o.fd, err = unix.Openat(from, name, flags, 0); err != nil {
		return err
	}
	defer closeFD(o.fd)
	if err := c.describe(o); err != nil {
		return err
	}
	if o.attr.IsDir() {
		return c.copySubfolder(o, to)
	}
	if !o.needed {
		return nil
	}
	if err := c.copyFile(o, to); err != nil {
		return fmt.Errorf("copying %.200q: %w", path.Join(to.path, name), err)
	}
	return nil
}

func (c copier) describe(o *original) (err error) {
	switch {
	case c.Op == Copy:
		o.attr, o.needed = c.Map.guest(&o.st), true
	case kind(&o.st) != unix.S_IFLNK && layer.HasAttr(o.fd):
		o.attr, err = layer.GetAttr(o.fd, &o.st, c.Owner)
		o.needed = true
	default:
		o.attr, o.needed = layer.Attr{UID: c.Owner, GID: c.Owner, Mode: o.st.Mode}, c.All
	}
	return err
}

func (c copier) copySubfolder(o *original, parent *folder) error {
	to := &folder{parent: parent, path: path.Join(parent.path, o.name), depth: parent.depth + 1, fd: -1}
	defer func() { closeFD(to.fd) }()
	if o.needed {
		if _, err := to.open(); err != nil {
			return err
		}
	}
	if err := c.copyFolder(o.fd, to); err != nil || to.fd < 0 {
		return err
	}
	if c.Op == Copy && layer.IsOpaque(o.fd) {
		if err := layer.SetOpaque(to.fd); err != nil {
			return err
		}
	}
	return errors.Join(c.setAttr(to.fd, o.attr), keepTimes(parent.fd, o.name, &o.st))
}

func (c copier) setAttr(fd int, attr layer.Attr) error {
	if c.Op == Copy {
		return layer.SetAttr(fd, attr, api.DefaultUID)
	}
	return c.Map.give(fd, attr)
}

func (c copier) copyFile(o *original, to *folder) error {
	dirfd, err := to.open()
	if err != nil {
		return err
	}
	if o.st.Nlink > 1 {
		if earlier, ok := c.first[o.st.Ino]; ok && unix.Linkat(c.root, earlier, dirfd, o.name, 0) == nil {
			return nil
		}
		c.first[o.st.Ino] = path.Join(to.path, o.name)
	}
	if o.attr.IsSymlink() {
		err = c.copyLink(o, dirfd)
	} else {
		err = c.copyRegular(o, dirfd)
	}
	if err != nil {
		return err
	}
	return keepTimes(dirfd, o.name, &o.st)
}

func (c copier) copyLink(o *original, dirfd int) error {
	target, err := layer.ReadlinkFD(o.fd)
	if err != nil {
		return err
	}
	if c.Op == View {
		return c.Map.makeLink(dirfd, o.name, target, o.attr)
	}
	fd, err := layer.Make(dirfd, o.name, o.attr, target, api.DefaultUID)
	closeFD(fd)
	return err
}

func (c copier) copyRegular(o *original, dirfd int) error {
	fd, err := unix.Openat(dirfd, o.name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	defer closeFD(fd)
	if err := sparse.Copy(fd, o.fd, o.st.Size); err != nil {
		return err
	}
	return c.setAttr(fd, o.attr)
}
