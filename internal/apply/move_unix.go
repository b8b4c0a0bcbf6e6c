//go:build unix

package apply

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// canRename reports whether files can be renamed from one folder to the other.
func canRename(from, to string) bool {
	var a, b unix.Stat_t
	if unix.Stat(from, &a) != nil || unix.Stat(to, &b) != nil || a.Dev != b.Dev {
		return false
	}
	// Linux refuses to rename between two mounts of one device, and says so before it looks for the file.
	return !isCrossDevice(unix.Rename(filepath.Join(from, "no such file"), filepath.Join(to, stagePrefix)))
}

func isCrossDevice(err error) bool { return errors.Is(err, unix.EXDEV) }

func withFD(dir *os.Root, use func(fd int) error) error {
	file, err := dir.Open(".")
	if err != nil {
		return err
	}
	defer file.Close()
	return use(int(file.Fd()))
}

func renameIn(from string, to entry) error {
	return withFD(to.dir, func(fd int) error { return unix.Renameat(unix.AT_FDCWD, from, fd, to.name) })
}

func renameOut(from entry, to string) error {
	return withFD(from.dir, func(fd int) error { return unix.Renameat(fd, from.name, unix.AT_FDCWD, to) })
}

func linkOut(from entry, to string) error {
	return withFD(from.dir, func(fd int) error { return unix.Linkat(fd, from.name, unix.AT_FDCWD, to, 0) })
}

// ownerFor says who should own a file in e's place: whoever owns e. A new file
// takes a set-group-id folder's group, and when root makes it, the folder's owner.
func ownerFor(e entry) (uid, gid int, change bool) {
	info, isRoot := e.info, os.Geteuid() == 0
	if info == nil {
		var err error
		if info, err = e.dir.Stat("."); err != nil || !isRoot && info.Mode()&fs.ModeSetgid == 0 {
			return 0, 0, false
		}
	}
	st, ok := info.Sys().(*syscall.Stat_t)
	switch {
	case !ok:
		return 0, 0, false
	case isRoot:
		return int(st.Uid), int(st.Gid), true
	default:
		return -1, int(st.Gid), true
	}
}
