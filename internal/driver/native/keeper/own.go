//go:build linux

package keeper

import (
	"errors"
	"fmt"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver"
)

const (
	agentFolder = "/.paddock"
	// helperPath is where runc finds this program.
	helperPath = agentFolder + "/confine"
)

var (
	// ownFolders have nothing of the layers, and go over everything else.
	ownFolders = []string{agentFolder, "/dev", "/proc", "/sys"}

	devices     = []string{"null", "zero", "full", "random", "urandom", "tty"}
	deviceLinks = map[string]string{
		"ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "/proc/self/fd/0", "stdout": "/proc/self/fd/1", "stderr": "/proc/self/fd/2",
	}

	// These tell of the host, or control it.
	maskedInSys    = []string{"firmware", "devices/virtual/powercap", "devices/virtual/dmi"}
	maskedInProc   = []string{"/proc/acpi", "/proc/asound", "/proc/kcore", "/proc/keys", "/proc/key-users", "/proc/interrupts", "/proc/sched_debug", "/proc/scsi", "/proc/timer_list"}
	readOnlyInProc = []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"}
)

// mountOwn leaves /proc to the guest's first process.
func (t *tree) mountOwn() error {
	// A share may have come to lie over the root, through a link of the guest's.
	root, err := t.keep(unix.Open(guestRoot, pathFlags, 0))
	if err != nil {
		return err
	}
	for _, name := range ownFolders {
		if fd, err := t.keep(openBelow(root, name)); err != nil || !isDir(fd) {
			return fmt.Errorf("its %s is not a folder", name)
		}
	}
	if err := t.mountAgent(); err != nil {
		return fmt.Errorf("mounting the agent: %w", err)
	}
	if err := t.mountDev(); err != nil {
		return fmt.Errorf("mounting /dev: %w", err)
	}
	return mountSys()
}

func (t *tree) mountAgent() error {
	c := t.config
	files := map[string]int{driver.AgentPath: t.sources[c.Agent]}
	if c.Runc != "" {
		files[helperPath] = t.sources[c.Helper]
	}
	if c.Trust != nil {
		const certificates = agentFolder + "/certs"
		if fd, err := t.keep(openBelow(t.sources[*c.Trust], certificates)); err == nil && isDir(fd) {
			files[certificates] = fd
		}
	}
	return t.fill(agentFolder, func(folder int) error {
		for name, source := range files {
			if err := t.bindNew(source, folder, path.Base(name), readOnly); err != nil {
				return err
			}
		}
		return nil
	})
}

// fill puts a file system in memory at a folder of the guest, which is read-only once add has filled it.
func (t *tree) fill(name string, add func(folder int) error) error {
	if err := unix.Mount("tmpfs", guestRoot+name, "tmpfs", inert, "mode=755"); err != nil {
		return err
	}
	folder, err := t.keep(unix.Open(guestRoot+name, pathFlags, 0))
	if err == nil {
		err = add(folder)
	}
	if err != nil {
		return err
	}
	return unix.MountSetattr(folder, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: readOnly})
}

func (t *tree) bindNew(source, folder int, name string, attributes uint64) error {
	place, err := t.keep(makePlace(folder, name, isDir(source)))
	if err != nil {
		return err
	}
	return cover(source, place, attributes)
}

func (t *tree) mountDev() error {
	const dev = guestRoot + "/dev/"
	return t.fill("/dev", func(folder int) error {
		for _, name := range devices {
			source, err := t.keep(unix.Open("/dev/"+name, pathFlags, 0))
			if err == nil {
				// Read-only, the device works, but the host's file for it cannot be changed.
				err = t.bindNew(source, folder, name, unix.MOUNT_ATTR_RDONLY)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		for name, target := range deviceLinks {
			if err := os.Symlink(target, dev+name); err != nil {
				return err
			}
		}
		limits := t.config.Limits
		shm := min(limits.MemoryBytes/2, limits.DiskBytes)
		return errors.Join(
			os.Mkdir(dev+"pts", 0o755), os.Mkdir(dev+"shm", 0o755),
			unix.Mount("devpts", dev+"pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0620,max=256"),
			unix.Mount("shm", dev+"shm", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, fmt.Sprintf("mode=1777,size=%d,nr_inodes=%d", shm, shm/4096)))
	})
}

// mountSys leaves /sys empty on a host that hides a part of its own.
func mountSys() error {
	if unix.Mount("sysfs", guestRoot+"/sys", "sysfs", inert|unix.MS_RDONLY, "") != nil {
		return nil
	}
	for _, name := range maskedInSys {
		if err := mask(path.Join(guestRoot, "sys", name)); err != nil {
			return err
		}
	}
	return nil
}

// mask makes a file or folder look empty, if it exists.
func mask(name string) error {
	err := unix.Mount("/dev/null", name, "", unix.MS_BIND, "")
	if errors.Is(err, unix.ENOTDIR) {
		err = unix.Mount("tmpfs", name, "tmpfs", inert|unix.MS_RDONLY, "")
	}
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("hiding %s: %w", name, err)
	}
	return nil
}
