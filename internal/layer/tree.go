//go:build linux

package layer

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// WorkDir is the folder, at the top of a sandbox's layer, in which changes are
// put together. It is no part of the guest's disk.
const WorkDir = ".paddock-work"

// removeDepth is how deep RemoveAll goes before it moves a subtree up instead.
const removeDepth = 64

// Names returns the names in the folder dirfd, in no order.
func Names(dirfd int) ([]string, error) {
	// A descriptor of its own keeps concurrent readers from sharing an offset.
	fd, err := unix.Openat(dirfd, ".", dirFlags, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(fd) }()
	var names []string
	var buf [8192]byte
	for {
		n, err := unix.Getdents(fd, buf[:])
		if n <= 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buf[:n], -1, names)
	}
}

// Survey calls visit for everything below the folder dirfd, at any depth and
// with two descriptors. Nothing may be changing the tree.
func Survey(dirfd int, visit func(*unix.Stat_t)) error {
	return Walk(dirfd, func(_ int, _ string, st *unix.Stat_t) error { visit(st); return nil })
}

// Visitor is given a name in the folder dirfd, and its status.
type Visitor func(dirfd int, name string, st *unix.Stat_t) error

// Walk is Survey for a visitor that changes what it is given. It visits a folder before entering it.
func Walk(dirfd int, visit Visitor) error {
	fd := -1
	defer func() { _ = unix.Close(fd) }()
	move := func(from int, name string) error {
		next, err := unix.Openat(from, name, dirFlags, 0)
		_ = unix.Close(fd)
		fd = next
		return err
	}
	var pending [][]string // for each open level, the subfolders still to enter
	for err := move(dirfd, "."); ; {
		var subdirs []string
		if err == nil {
			subdirs, err = surveyOne(fd, visit)
		}
		if err != nil {
			return err
		}
		pending = append(pending, subdirs)
		for len(pending[len(pending)-1]) == 0 {
			if pending = pending[:len(pending)-1]; len(pending) == 0 {
				return nil
			}
			if err := move(fd, ".."); err != nil {
				return err
			}
		}
		last := &pending[len(pending)-1]
		err = move(fd, (*last)[0])
		*last = (*last)[1:]
	}
}

func surveyOne(fd int, visit Visitor) (subdirs []string, err error) {
	names, err := Names(fd)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		var st unix.Stat_t
		if err := unix.Fstatat(fd, name, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			return nil, err
		}
		if err := visit(fd, name, &st); err != nil {
			return nil, err
		}
		if st.Mode&unix.S_IFMT == unix.S_IFDIR {
			subdirs = append(subdirs, name)
		}
	}
	return subdirs, nil
}

// RemoveAll is os.RemoveAll for a tree that a guest may have nested without end.
func RemoveAll(path string) error {
	parent, err := os.Open(filepath.Dir(path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer parent.Close()
	if err := RemoveAllAt(int(parent.Fd()), filepath.Base(path)); err != nil {
		return &fs.PathError{Op: "remove", Path: path, Err: err}
	}
	return nil
}

// RemoveAllAt is RemoveAll for name in the folder dirfd.
func RemoveAllAt(dirfd int, name string) error {
	return (&remover{top: -1}).remove(dirfd, name, 0)
}

type remover struct {
	top   int // the outermost folder, which takes in subtrees that lie too deep
	moved int
}

func (r *remover) remove(dirfd int, name string, depth int) error {
	err := unix.Unlinkat(dirfd, name, 0)
	if !errors.Is(err, unix.EISDIR) {
		if errors.Is(err, unix.ENOENT) {
			return nil
		}
		return err
	}
	openUp(dirfd, name)
	if depth == removeDepth {
		return r.moveUp(dirfd, name)
	}
	fd, err := unix.Openat(dirfd, name, dirFlags, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	if depth == 0 {
		r.top = fd
	}
	for again := true; again; {
		movedBefore := r.moved
		names, err := Names(fd)
		for i := 0; err == nil && i < len(names); i++ {
			err = r.remove(fd, names[i], depth+1)
		}
		if err != nil {
			return err
		}
		again = depth == 0 && r.moved != movedBefore
	}
	return unix.Unlinkat(dirfd, name, unix.AT_REMOVEDIR)
}

// openUp lets its owner empty a folder that a guest on the host's kernel has closed.
func openUp(dirfd int, name string) {
	var st unix.Stat_t
	if unix.Fstatat(dirfd, name, &st, unix.AT_SYMLINK_NOFOLLOW) != nil || st.Mode&0o700 == 0o700 {
		return
	}
	if fd, err := unix.Openat(dirfd, name, unix.O_PATH|dirFlags, 0); err == nil {
		_ = unix.Chmod(fmt.Sprintf("/proc/self/fd/%d", fd), 0o700) // the removal reports what is wrong
		_ = unix.Close(fd)
	}
}

func (r *remover) moveUp(dirfd int, name string) error {
	for {
		r.moved++
		err := unix.Renameat2(dirfd, name, r.top, fmt.Sprintf("deep-%d", r.moved), unix.RENAME_NOREPLACE)
		if !errors.Is(err, unix.EEXIST) {
			return err
		}
	}
}

// ResetWorkDir empties and opens the work folder of the layer whose top is dirfd.
func ResetWorkDir(dirfd int) (int, error) {
	if err := RemoveAllAt(dirfd, WorkDir); err != nil {
		return -1, err
	}
	return OpenWorkDir(dirfd)
}

// OpenWorkDir is ResetWorkDir for a guest that goes on from its saved memory, and
// may have files open there.
func OpenWorkDir(dirfd int) (int, error) {
	if err := unix.Mkdirat(dirfd, WorkDir, 0o700); err != nil && !errors.Is(err, unix.EEXIST) {
		return -1, err
	}
	return unix.Openat(dirfd, WorkDir, dirFlags, 0)
}

// Probe checks that the file system of dir can hold layers.
func Probe(dir string) error {
	scratch, err := os.MkdirTemp(dir, "probe")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	dirfd, err := unix.Open(scratch, dirFlags, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(dirfd) }()
	fd, err := Make(dirfd, "a", Attr{Mode: unix.S_IFREG}, "", 0)
	if err != nil {
		return fmt.Errorf("setting an extended attribute: %w", err)
	}
	_ = unix.Close(fd)
	if err := unix.Renameat2(dirfd, "a", dirfd, "b", unix.RENAME_WHITEOUT); err != nil {
		return fmt.Errorf("making a whiteout: %w", err)
	}
	return nil
}
