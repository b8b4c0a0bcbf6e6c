//go:build linux

package owners

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// Both conversions change a layer in place, while no guest runs on it. Either may
// be cut short, and followed by either: a file has its record before it loses its
// real owner, and the other way round.

// converted remembers files with several names, each of which is to be converted once.
type converted map[uint64]bool

func (c converted) already(st *unix.Stat_t) bool {
	if kind(st) != unix.S_IFREG || st.Nlink < 2 {
		return false
	}
	seen := c[st.Ino]
	c[st.Ino] = true
	return seen
}

// Enliven takes the open top layer to the live form. The caller is in the guest's user namespace.
func (m Map) Enliven(top int) error {
	done := converted{}
	err := layer.Walk(top, func(dirfd int, name string, st *unix.Stat_t) error {
		if done.already(st) {
			return nil
		}
		return m.enliven(dirfd, name, st)
	})
	return errors.Join(err, m.give(top, layer.Attr{Mode: unix.S_IFDIR | 0o755}))
}

func (m Map) enliven(dirfd int, name string, st *unix.Stat_t) error {
	plain := layer.Attr{UID: api.DefaultUID, GID: api.DefaultUID, Mode: st.Mode}
	uid, gid := m.real(plain)
	misowned := st.Uid == m.Self.UID && st.Gid == m.Self.GID && (uid != int(st.Uid) || gid != int(st.Gid))
	if kind(st) == unix.S_IFREG || kind(st) == unix.S_IFDIR {
		fd, err := unix.Openat(dirfd, name, fileFlags, 0)
		if err != nil {
			return err
		}
		defer closeFD(fd)
		if layer.HasAttr(fd) {
			return m.enlivenRecorded(dirfd, name, fd, st)
		}
	}
	if misowned && !layer.IsWhiteout(st) {
		return unix.Fchownat(dirfd, name, uid, gid, unix.AT_SYMLINK_NOFOLLOW)
	}
	return nil
}

func (m Map) enlivenRecorded(dirfd int, name string, fd int, st *unix.Stat_t) error {
	attr, err := layer.GetAttr(fd, st, api.DefaultUID)
	if err != nil { // the guest wrote it
		return layer.ForgetAttr(fd)
	}
	if !attr.IsSymlink() {
		return errors.Join(m.give(fd, attr), layer.ForgetAttr(fd))
	}
	target, err := layer.ReadlinkFD(fd)
	if err == nil {
		err = replace(dirfd, name, st, func(draft string) error { return m.makeLink(dirfd, draft, target, attr) })
	}
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENAMETOOLONG) { // no link can have that target
		return layer.ForgetAttr(fd)
	}
	return err
}

func replace(dirfd int, name string, st *unix.Stat_t, makeDraft func(name string) error) error {
	draft := ".paddock-" + rand.Text()
	if err := makeDraft(draft); err != nil {
		_ = unix.Unlinkat(dirfd, draft, 0)
		return err
	}
	return errors.Join(keepTimes(dirfd, draft, st), unix.Renameat(dirfd, draft, dirfd, name))
}

// store goes on after a failure, as on a full disk, so that the layer can always be removed.
func (m Map) store(path string) error {
	top, err := unix.Open(path, dirFlags, 0)
	if errors.Is(err, unix.EACCES) && unix.Chmod(path, 0o700) == nil {
		top, err = unix.Open(path, dirFlags, 0)
	}
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	if err != nil {
		return &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer closeFD(top)
	first := errors.Join(unix.Fchown(top, int(m.Self.UID), int(m.Self.GID)), unix.Fchmod(top, 0o700))
	done := converted{}
	err = layer.Walk(top, func(dirfd int, name string, st *unix.Stat_t) error {
		if !done.already(st) {
			first = cmp.Or(first, m.storeOne(dirfd, name, st))
		}
		return nil
	})
	return errors.Join(first, err)
}

func (m Map) storeOne(dirfd int, name string, st *unix.Stat_t) (err error) {
	attr := m.guest(st)
	switch {
	case attr.IsSymlink() && (attr.UID != api.DefaultUID || attr.GID != api.DefaultUID):
		if err = storeLink(dirfd, name, st, attr); err == nil {
			return nil
		}
	case (attr.IsDir() || attr.IsRegular()) && !attr.IsPlain(api.DefaultUID):
		err = record(dirfd, name, st, attr)
	}
	if st.Uid != m.Self.UID || st.Gid != m.Self.GID {
		err = errors.Join(err, unix.Fchownat(dirfd, name, int(m.Self.UID), int(m.Self.GID), unix.AT_SYMLINK_NOFOLLOW))
	}
	return err
}

func record(dirfd int, name string, st *unix.Stat_t, attr layer.Attr) error {
	if err := unix.Fchmodat(dirfd, name, attr.HostPerm(), 0); err != nil { // or it might not open
		return err
	}
	fd, err := unix.Openat(dirfd, name, fileFlags, 0)
	if err != nil {
		return err
	}
	defer closeFD(fd)
	if _, err := layer.GetAttr(fd, st, api.DefaultUID); err == nil && layer.HasAttr(fd) {
		return nil
	}
	return layer.SetAttr(fd, attr, api.DefaultUID)
}

func storeLink(dirfd int, name string, st *unix.Stat_t, attr layer.Attr) error {
	target, err := readlink(dirfd, name)
	if err != nil {
		return err
	}
	return replace(dirfd, name, st, func(draft string) error {
		fd, err := layer.Make(dirfd, draft, attr, target, api.DefaultUID)
		closeFD(fd)
		return err
	})
}

func readlink(dirfd int, name string) (string, error) {
	buf := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(dirfd, name, buf)
	return string(buf[:max(n, 0)]), err
}

// reclaim passes over what goes or changes meanwhile.
func (m Map) reclaim(dirfd int, name string, depth int) error {
	var st unix.Stat_t
	if unix.Fstatat(dirfd, name, &st, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return nil
	}
	if st.Uid != m.Self.UID || st.Gid != m.Self.GID {
		_ = unix.Fchownat(dirfd, name, int(m.Self.UID), int(m.Self.GID), unix.AT_SYMLINK_NOFOLLOW)
	}
	if kind(&st) != unix.S_IFDIR {
		return nil
	}
	if depth > MaxDepth {
		return ErrTooDeep
	}
	fd, err := unix.Openat(dirfd, name, dirFlags, 0)
	if err != nil {
		return nil
	}
	defer closeFD(fd)
	names, _ := layer.Names(fd)
	for _, child := range names {
		err = cmp.Or(err, m.reclaim(fd, child, depth+1))
	}
	return err
}
