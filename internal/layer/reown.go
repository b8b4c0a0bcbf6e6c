//go:build linux

package layer

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Owner is a user and a group.
type Owner struct{ UID, GID uint32 }

// Reown gives what from has in a layer to another owner. A file is replaced by a
// copy, since other layers may share it. Nothing else may be changing the layer.
func Reown(source Source, from, to Owner) error {
	root, err := Open(source)
	if err != nil {
		return err
	}
	defer root.Close()
	work, err := ResetWorkDir(root.FD(0))
	if err != nil {
		return err
	}
	r := reowner{from: from, to: to, work: work, owner: source.Owner}
	return errors.Join(r.folder(root), unix.Close(work), RemoveAllAt(root.FD(0), WorkDir))
}

type reowner struct {
	from, to Owner
	work     int
	owner    uint32
}

func (r reowner) folder(dir *Dir) error {
	entries, err := dir.List()
	if err != nil {
		return err
	}
	for _, entry := range entries {
		attr := entry.Attr
		if attr.UID == r.from.UID {
			attr.UID = r.to.UID
		}
		if attr.GID == r.from.GID {
			attr.GID = r.to.GID
		}
		if entry.IsDir() {
			err = r.subfolder(dir, entry, attr)
		} else if attr != entry.Attr {
			err = r.file(dir, entry, attr)
		}
		if err == nil && (entry.IsDir() || attr != entry.Attr) {
			err = unix.UtimesNanoAt(dir.FD(0), entry.Name, []unix.Timespec{entry.Host.Atim, entry.Host.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r reowner) subfolder(parent *Dir, entry Entry, attr Attr) error {
	dir, err := parent.OpenDir(entry.Name)
	if err != nil {
		return err
	}
	defer dir.Close()
	return errors.Join(SetAttr(dir.FD(0), attr, r.owner), r.folder(dir))
}

func (r reowner) file(dir *Dir, entry Entry, attr Attr) (err error) {
	const staged = "copy"
	var target string
	if attr.IsSymlink() {
		if target, err = dir.Readlink(entry); err != nil {
			return err
		}
	}
	fd, err := Make(r.work, staged, attr, target, r.owner)
	if err != nil {
		return err
	}
	copied := os.NewFile(uintptr(fd), staged)
	defer copied.Close()
	if attr.IsRegular() {
		original, err := dir.OpenFile(entry)
		if err != nil {
			return err
		}
		defer original.Close()
		xattrs, xattrErr := dir.Xattrs(entry)
		_, err = io.Copy(copied, original)
		if err := errors.Join(err, xattrErr, SetXattrs(fd, xattrs)); err != nil {
			return err
		}
	}
	return unix.Renameat2(r.work, staged, dir.FD(0), entry.Name, 0)
}
