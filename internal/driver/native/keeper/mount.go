//go:build linux

package keeper

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// stage is covered by a file system in memory, in the keeper's own view. Every user can reach it.
	stage     = "/tmp"
	guestRoot = stage + "/root"

	pathFlags = unix.O_PATH | unix.O_CLOEXEC
	inert     = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	writable  = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	readOnly  = writable | unix.MOUNT_ATTR_RDONLY
)

func mountProc(target string) error { return unix.Mount("proc", target, "proc", inert, "") }

func fdPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

func isDir(fd int) bool {
	var st unix.Stat_t
	return unix.Fstat(fd, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFDIR
}

// bind mounts a copy of source, with all that is mounted below it, over target. It returns the new mount.
func bind(source, target int, attributes uint64) (int, error) {
	mount, err := unix.OpenTree(source, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH|unix.AT_RECURSIVE)
	if err != nil {
		return -1, err
	}
	err = unix.MountSetattr(mount, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: attributes, Propagation: unix.MS_PRIVATE})
	if err == nil {
		err = move(mount, target)
	}
	if err != nil {
		closeFD(mount)
		return -1, err
	}
	return mount, nil
}

// cover is bind for a mount that is not needed again.
func cover(source, target int, attributes uint64) error {
	mount, err := bind(source, target, attributes)
	closeFD(mount)
	return err
}

func move(mount, target int) error {
	return unix.MoveMount(mount, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

// openBelow opens a path below dirfd, and follows no link. It may open a link itself.
func openBelow(dirfd int, name string) (int, error) {
	return openResolved(dirfd, name, unix.O_NOFOLLOW, unix.RESOLVE_NO_SYMLINKS)
}

// openResolved opens a path as if dirfd were the root.
func openResolved(dirfd int, name string, flags, resolve uint64) (int, error) {
	for {
		how := &unix.OpenHow{Flags: pathFlags | flags, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS | resolve}
		// It fails so if anything on the host is renamed or mounted while it follows "..".
		if fd, err := unix.Openat2(dirfd, name, how); !errors.Is(err, unix.EAGAIN) {
			return fd, err
		}
	}
}

// makePlace opens a mount point below root, and makes it if need be. Links lead where they would for a guest.
func makePlace(root int, name string, folder bool) (int, error) {
	fd, err := openResolved(root, name, 0, 0)
	if !errors.Is(err, unix.ENOENT) || path.Dir(name) == name {
		return fd, err
	}
	parent, err := makePlace(root, path.Dir(name), true)
	if err != nil {
		return -1, err
	}
	defer closeFD(parent)
	if folder {
		err = unix.Mkdirat(parent, path.Base(name), 0o755)
	} else {
		err = unix.Mknodat(parent, path.Base(name), unix.S_IFREG|0o644, 0)
	}
	if err != nil {
		return -1, err
	}
	return openBelow(parent, path.Base(name))
}

// overlay is an overlayfs over open folders.
type overlay struct {
	lowers []int // topmost first
	// upper and work are zero in one that is only read.
	upper, work int
}

// mount needs the current folder to be /proc/self/fd: short names let the
// options, which must fit one page, hold hundreds of layers.
func (o overlay) mount(target string, flags uintptr) (int, error) {
	var lowers []string
	for _, fd := range o.lowers {
		lowers = append(lowers, strconv.Itoa(fd))
	}
	options := "userxattr,index=off,lowerdir=" + strings.Join(lowers, ":")
	if o.upper != 0 {
		options += fmt.Sprintf(",upperdir=%d,workdir=%d", o.upper, o.work)
	}
	if len(options) >= os.Getpagesize() {
		return -1, fmt.Errorf("%d layers are too many", len(lowers))
	}
	if err := unix.Mkdir(target, 0o755); err != nil {
		return -1, err
	}
	if err := unix.Mount("overlay", target, "overlay", flags, options); err != nil {
		return -1, fmt.Errorf("overlayfs: %w", err)
	}
	return unix.Open(target, pathFlags, 0)
}
