//go:build linux

// Package disk is the file system that a guest sees: its layered disk and the
// host's live shares, with virtual owners and one limit over all that it writes.
//
// Callers are not trusted. Names are single components, links are never
// followed, and every rule is checked here. The guest's own permission checks
// are its kernel's job. Errors are bare errnos.
package disk

import (
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/layer"
)

// NotLent is the descriptor that Open returns when I/O must go through the Node.
const NotLent = -1

// Node is a file, folder or link. It follows renames and outlives removal.
// Every Node that a method returns must be released once.
type Node interface {
	Release()
	Stat() (Stat, error)
	SetStat(Change) error

	Lookup(name string) (Node, Stat, error)
	List() ([]Entry, error)
	// Make creates a file, folder or link to target, by attr's type.
	Make(name string, attr layer.Attr, target string) (Node, Stat, error)
	Link(file Node, name string) (Node, Stat, error)
	Remove(name string, dir bool) error
	// Rename takes the flags of renameat2.
	Rename(name string, to Node, newName string, flags uint32) error

	Readlink() (string, error)
	// Open readies a regular file for the access in flags. It may lend a host
	// descriptor, which the caller owns, for I/O and mapping without the Node.
	Open(flags int) (lent int, err error)
	ReadAt(buf []byte, offset int64) (int, error)
	WriteAt(buf []byte, offset int64) (int, error)
	// Extend makes the file at least size bytes long.
	Extend(size int64) error
	Sync() error
}

// Stat is a file's status as the guest sees it.
type Stat struct {
	layer.Attr
	Ino                 uint64
	Links               uint32
	Size                int64
	Atime, Mtime, Ctime unix.Timespec
}

// Entry is one name in a folder.
type Entry struct {
	Name string
	Ino  uint64
	Type uint32 // S_IFMT bits
}

// Change lists what SetStat sets. Nil fields stay as they are.
type Change struct {
	Perm, UID, GID *uint32
	Size           *int64
	Atime, Mtime   *unix.Timespec
}

func (c Change) setsTimes() bool { return c.Atime != nil || c.Mtime != nil }

func (c Change) applyTo(attr layer.Attr) layer.Attr {
	if c.Perm != nil {
		attr.Mode = attr.Type() | *c.Perm&0o7777
	}
	if c.UID != nil {
		attr.UID = *c.UID
	}
	if c.GID != nil {
		attr.GID = *c.GID
	}
	return attr
}

func (c Change) times() []unix.Timespec {
	times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, {Nsec: unix.UTIME_OMIT}}
	if c.Atime != nil {
		times[0] = *c.Atime
	}
	if c.Mtime != nil {
		times[1] = *c.Mtime
	}
	return times
}

func hostStat(st *unix.Stat_t, attr layer.Attr) Stat {
	return Stat{
		Attr: attr, Ino: st.Ino, Links: uint32(st.Nlink), Size: st.Size,
		Atime: st.Atim, Mtime: st.Mtim, Ctime: st.Ctim,
	}
}

func wantsWrite(flags int) bool {
	return flags&unix.O_ACCMODE != unix.O_RDONLY || flags&unix.O_TRUNC != 0
}

func closeFD(fd int) {
	if fd >= 0 {
		_ = unix.Close(fd)
	}
}

// OwnFDs is an open /proc/self/fd. Through it a file can be reached by its
// descriptor alone, whatever has become of its name.
type OwnFDs int

func (o OwnFDs) reopen(fd, flags int) (int, error) {
	return unix.Openat(int(o), strconv.Itoa(fd), flags|unix.O_CLOEXEC|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
}

func (o OwnFDs) link(fd, dirfd int, name string) error {
	return unix.Linkat(int(o), strconv.Itoa(fd), dirfd, name, unix.AT_SYMLINK_FOLLOW)
}

func (o OwnFDs) chmod(fd int, perm uint32) error {
	return unix.Fchmodat(int(o), strconv.Itoa(fd), perm, 0)
}

// setTimes acts on a symbolic link itself, if fd is one.
func (o OwnFDs) setTimes(fd int, times []unix.Timespec) error {
	return unix.UtimesNanoAt(int(o), strconv.Itoa(fd), times, 0)
}
