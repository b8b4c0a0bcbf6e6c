//go:build linux

package monitor

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"
)

const (
	// stage is a folder that every host has. Only this process sees what is mounted over it.
	stage = "/tmp"
	// MaxFileBytes bounds the monitor's logs, and the state of its devices.
	MaxFileBytes = 4 << 20
)

// hostPaths are all that a monitor sees of the host, read-only.
var hostPaths = []string{"/usr", "/lib", "/lib64", "/etc/ld.so.cache"}

// Jail confines this process, and makes it the monitor. It returns only on failure.
func Jail() error {
	runtime.LockOSThread() // capabilities and filters belong to a thread
	var config jailConfig
	configFile := os.NewFile(jailFD, "config")
	if err := errors.Join(json.NewDecoder(configFile).Decode(&config), configFile.Close()); err != nil {
		return err
	}
	signal.Ignore(unix.SIGXFSZ)
	for _, step := range []func(jailConfig) error{buildRoot, enterRoot, dropPrivileges, restrictSyscalls} {
		if err := step(config); err != nil {
			return fmt.Errorf("confining the monitor: %w", err)
		}
	}
	return fmt.Errorf("running %s: %w", config.Args[0], unix.Exec(config.Args[0], config.Args, nil))
}

func buildRoot(config jailConfig) error {
	if err := errors.Join(unix.Mount("", "/", "", unix.MS_PRIVATE|unix.MS_REC, ""), unix.Mount("jail", stage, "tmpfs", 0, "mode=755")); err != nil {
		return err
	}
	var errs []error
	for _, path := range hostPaths {
		errs = append(errs, show(path))
	}
	switch {
	case config.OwnKVM:
		errs = append(errs, os.Mkdir(stage+"/dev", 0o755), unix.MoveMount(kvmFD, "", unix.AT_FDCWD, stage+"/dev", unix.MOVE_MOUNT_F_EMPTY_PATH), unix.Close(kvmFD))
	case config.KVM:
		errs = append(errs, show(KVM))
	}
	if config.Boot {
		errs = append(errs, copyIn(kernelFD, KernelPath), copyIn(initrdFD, InitrdPath))
	}
	return errors.Join(errs...)
}

// show leaves out what the host lacks.
func show(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return nil //nolint:nilerr // see above
	}
	if err := os.MkdirAll(filepath.Dir(stage+path), 0o755); err != nil {
		return err
	}
	if target, err := os.Readlink(path); err == nil {
		return os.Symlink(target, stage+path)
	}
	if info.IsDir() {
		err = os.Mkdir(stage+path, 0o755)
	} else {
		err = os.WriteFile(stage+path, nil, 0o600)
	}
	return errors.Join(err, unix.Mount(path, stage+path, "", unix.MS_BIND|unix.MS_REC, ""))
}

func copyIn(fd uintptr, path string) error {
	from := os.NewFile(fd, path)
	defer from.Close()
	to, err := os.Create(stage + path)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}

func enterRoot(jailConfig) error {
	readOnly := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID}
	if err := errors.Join(unix.MountSetattr(unix.AT_FDCWD, stage, unix.AT_RECURSIVE, readOnly), unix.Chdir(stage), unix.PivotRoot(".", ".")); err != nil {
		return err
	}
	return errors.Join(unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/"))
}

func dropPrivileges(jailConfig) error {
	var none [2]unix.CapUserData
	return errors.Join(
		unix.Dup3(MemoryFD, 0, 0),
		unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: MaxFileBytes, Max: MaxFileBytes}), unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}),
		unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]),
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
	)
}
