//go:build linux

package layer

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Copy makes the layer target with the content of source, which must not change
// meanwhile, and may afterwards. Sockets and pipes are left out.
func Copy(target string, source Source) error {
	c := copier{first: map[uint64]string{}}
	var err error
	if err := os.Mkdir(target, 0o700); err != nil {
		return err
	}
	if c.root, err = unix.Open(target, dirFlags, 0); err != nil {
		return err
	}
	defer func() { _ = unix.Close(c.root) }()
	return flatten(c.root, []Source{source}, c.place)
}

type copier struct {
	root int
	// first has, by inode, the copy of a file with several names.
	first map[uint64]string
}

func (c copier) place(d *Dir, entry Entry, to int, at string) error {
	switch entry.Host.Mode & unix.S_IFMT {
	case unix.S_IFREG, unix.S_IFLNK:
	default:
		return Whiteout(to, entry.Name) // it may have replaced a file below
	}
	if entry.Host.Nlink > 1 {
		if earlier, ok := c.first[entry.Host.Ino]; ok && unix.Linkat(c.root, earlier, to, entry.Name, 0) == nil {
			return nil
		}
		c.first[entry.Host.Ino] = at
	}
	if err := d.copyFile(entry, to); err != nil {
		return err
	}
	return unix.UtimesNanoAt(to, entry.Name, []unix.Timespec{entry.Host.Atim, entry.Host.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
}

func (d *Dir) copyFile(entry Entry, to int) error {
	flags := unix.O_RDONLY
	if entry.Host.Mode&unix.S_IFMT == unix.S_IFLNK {
		flags = unix.O_PATH
	}
	fd, err := unix.Openat(d.fds[entry.Level], entry.Name, flags|fileFlags, 0)
	if err != nil {
		return err
	}
	from := os.NewFile(uintptr(fd), entry.Name)
	defer from.Close()
	var target string
	if entry.IsSymlink() {
		if target, err = ReadlinkFD(fd); err != nil {
			return err
		}
	}
	if fd, err = Make(to, entry.Name, entry.Attr, target, d.sources[entry.Level].Owner); err != nil {
		return err
	}
	made := os.NewFile(uintptr(fd), entry.Name)
	if entry.IsRegular() {
		_, err = io.Copy(made, from)
		err = errors.Join(err, d.copyXattrs(entry, fd))
	}
	return errors.Join(err, made.Close())
}
