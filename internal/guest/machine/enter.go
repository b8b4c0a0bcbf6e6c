//go:build linux

package machine

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/guest/machine/bootwire"
)

// Enter waits for a sandbox, and makes its disk this process's root.
func Enter() (start bootwire.Start, err error) {
	const entryFD = 3
	entry := os.NewFile(entryFD, "entry")
	defer entry.Close()
	// Decoding once beforehand puts its preparation into the blank machine.
	_ = json.Unmarshal([]byte(`{"shares":[{}]}`), &start)
	if _, err := entry.Write([]byte{0}); err != nil {
		return start, err
	}
	if err = json.NewDecoder(entry).Decode(&start); err == nil {
		err = enterDisk(start)
	}
	if err != nil {
		fmt.Fprint(entry, err)
		entry.Close()
		time.Sleep(time.Minute) // the machine must last until the host has read that
	}
	return start, err
}

func enterDisk(start bootwire.Start) error {
	var trees []int
	for i := range 1 + len(start.Shares) {
		tree, err := unix.OpenTree(unix.AT_FDCWD, fmt.Sprintf("%s/%d", filesDir, i), unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
		if err != nil {
			return fmt.Errorf("opening the disk: %w", err)
		}
		defer func() { _ = unix.Close(tree) }()
		trees = append(trees, tree)
	}
	// Mounted over the first root, it can be left by pivot_root, as container engines do.
	if err := errors.Join(attach(trees[0], "/"), unix.Fchdir(trees[0]), unix.Chroot(".")); err != nil {
		return fmt.Errorf("entering the disk: %w", err)
	}
	if err := errors.Join(
		mount("proc", "/proc", inert, ""), mount("sysfs", "/sys", inert, ""), mount("cgroup2", "/sys/fs/cgroup", inert, ""),
		mount("devtmpfs", "/dev", unix.MS_NOSUID, ""), mount("devpts", "/dev/pts", unix.MS_NOSUID|unix.MS_NOEXEC, "gid=5,mode=620,ptmxmode=666"),
		mount("tmpfs", "/dev/shm", unix.MS_NOSUID|unix.MS_NODEV, fmt.Sprintf("mode=1777,size=%d", start.SharedBytes)),
	); err != nil {
		return err
	}
	for i, share := range start.Shares {
		if err := attachShare(trees[1+i], share); err != nil {
			return fmt.Errorf("mounting %s: %w", share.Target, err)
		}
	}
	return nil
}

func attach(tree int, target string) error {
	return unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_SYMLINKS)
}

func attachShare(tree int, share bootwire.Share) error {
	target, attr := string(share.Target), &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID}
	if !share.Writable {
		attr.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	var st unix.Stat_t
	if err := errors.Join(unix.Fstat(tree, &st), unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, attr)); err != nil {
		return err
	}
	if _, err := os.Stat(target); err != nil {
		if st.Mode&unix.S_IFMT == unix.S_IFDIR {
			err = os.MkdirAll(target, 0o755)
		} else if err = os.MkdirAll(filepath.Dir(target), 0o755); err == nil {
			err = os.WriteFile(target, nil, 0o644)
		}
		if err != nil {
			return err
		}
	}
	return attach(tree, target)
}
