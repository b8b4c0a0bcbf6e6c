//go:build linux

// Package owners converts layers between their two forms. In the stored form,
// that of package layer, every file is the host user's, and an attribute says
// whose it is to the guest. The host's overlayfs knows nothing of that, and needs
// the live form, in which owners and modes are the files' own.
package owners

import (
	"errors"
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/layer"
)

const (
	// Count is how many ids a guest with several users has, besides its default user's.
	Count  = 1 << 16
	nobody = 65534

	// Scratch is the folder beside a top layer that lasts for one run.
	Scratch = "scratch"

	// MaxDepth is how deep folders may nest in a tree that is copied or measured.
	MaxDepth = 2048

	dirFlags  = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	fileFlags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_CLOEXEC | unix.O_NONBLOCK | unix.O_NOCTTY
)

// ErrTooDeep is the failure for a tree that is nested beyond MaxDepth.
var ErrTooDeep = fmt.Errorf("folders are nested more than %d deep", MaxDepth)

// Map says which real ids stand for a guest's.
type Map struct {
	// User is the guest's default user, whose files really belong to Self, the host user.
	User, Self layer.Owner
	// Many is set if the guest has other users. Their files belong to Base plus their id.
	Many bool
	Base layer.Owner
}

// Inside is the map for a process in the guest's user namespace.
func (m Map) Inside() Map { return Map{User: m.User, Self: m.User, Many: m.Many} }

func (m Map) real(a layer.Attr) (uid, gid int) {
	one := func(id, user, self, base uint32) int {
		switch {
		case !m.Many || id == user:
			return int(self)
		case id >= Count:
			return int(base + nobody)
		}
		return int(base + id)
	}
	return one(a.UID, m.User.UID, m.Self.UID, m.Base.UID), one(a.GID, m.User.GID, m.Self.GID, m.Base.GID)
}

func (m Map) guest(st *unix.Stat_t) layer.Attr {
	one := func(id, user, self, base uint32) uint32 {
		if !m.Many || id == self || id-base >= Count {
			return user
		}
		return id - base
	}
	return layer.Attr{
		UID: one(st.Uid, m.User.UID, m.Self.UID, m.Base.UID), GID: one(st.Gid, m.User.GID, m.Self.GID, m.Base.GID), Mode: st.Mode,
	}
}

// give makes a the real owner and mode of an open file or folder.
func (m Map) give(fd int, a layer.Attr) error {
	perm := a.Mode & 0o7777
	if !m.Many && !a.IsDir() {
		perm &^= unix.S_ISUID | unix.S_ISGID
	}
	uid, gid := m.real(a)
	return errors.Join(unix.Fchown(fd, uid, gid), unix.Fchmod(fd, perm)) // a change of owner clears set-id bits
}

func (m Map) makeLink(dirfd int, name, target string, a layer.Attr) error {
	if err := unix.Symlinkat(target, dirfd, name); err != nil {
		return err
	}
	uid, gid := m.real(a)
	return unix.Fchownat(dirfd, name, uid, gid, unix.AT_SYMLINK_NOFOLLOW)
}

func kind(st *unix.Stat_t) uint32 { return st.Mode & unix.S_IFMT }

func keepTimes(dirfd int, name string, st *unix.Stat_t) error {
	return unix.UtimesNanoAt(dirfd, name, []unix.Timespec{st.Atim, st.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
}

func closeFD(fd int) { _ = unix.Close(fd) }

// Op names what a Job does.
type Op string

// The jobs.
const (
	// Store takes the top layer Source back to the stored form, and removes its Scratch.
	Store Op = "store"
	// Copy makes Target, a layer in the stored form, from the live top layer Source.
	Copy Op = "copy"
	// View makes Target, which has in the live form all that overlayfs would get wrong in the layer Source.
	View Op = "view"
	// Reclaim gives the host user all that is in the folder Source, which guests may be changing.
	Reclaim Op = "reclaim"
	// Remove deletes Source, which may be in the live form.
	Remove Op = "remove"
)

// Job is a piece of work that may take the powers of a user namespace, and so another process.
type Job struct {
	Op             Op
	Map            Map
	Source, Target string
	// Owner is the default owner of a View's Source. All is set if overlayfs would show another.
	Owner uint32
	All   bool
	// Pipes has a Copy keep named pipes, which saved processes may have open.
	Pipes bool `json:",omitempty"`
}

// Do does the job in this process.
func (j Job) Do() error {
	switch j.Op {
	case Store:
		return errors.Join(j.Map.store(j.Source), layer.RemoveAll(filepath.Join(filepath.Dir(j.Source), Scratch)))
	case Copy, View:
		return j.copyTree()
	case Reclaim:
		return j.Map.reclaim(unix.AT_FDCWD, j.Source, 0)
	case Remove:
		return layer.RemoveAll(j.Source)
	}
	return fmt.Errorf("there is no job %q", j.Op)
}
