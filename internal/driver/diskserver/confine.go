//go:build linux

package diskserver

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/seccomp"
	"gvisor.dev/gvisor/runsc/gofer/fs/filter"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/disk"
	"github.com/paddock-sandbox/paddock/internal/driver/diskserver/serverconfig"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

const hostTree = serverconfig.HostTree

func stagedLayer(i int) string { return fmt.Sprintf("/layer/%d", i) }
func stagedShare(i int) string { return fmt.Sprintf("/share/%d", i) }

func stagedSources(config serverconfig.Config) []layer.Source {
	var sources []layer.Source
	for range config.Layers {
		sources = append(sources, layer.Source{Path: stagedLayer(len(sources)), Owner: api.DefaultUID})
	}
	sources[0].Path = filepath.Join(sources[0].Path, filepath.Base(config.Layers[0]))
	for i := range config.ImageLayers {
		source := layer.Source{Path: stagedLayer(len(sources))}
		if i > 0 {
			source.Omit = config.Omit
		}
		sources = append(sources, source)
	}
	return append(sources, layer.Source{Path: hostTree, Plain: true})
}

// enterStage makes this process's root a tree of only what the guest may see, in
// which only the top layer and writable shares can be written.
func enterStage(config serverconfig.Config) (disk.OwnFDs, error) {
	if err := unix.Mount("", "/", "", unix.MS_PRIVATE|unix.MS_REC, ""); err != nil {
		return 0, fmt.Errorf("making mounts private: %w", err)
	}
	if err := unix.Mount("stage", config.Stage, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "mode=755"); err != nil {
		return 0, fmt.Errorf("mounting the stage: %w", err)
	}
	if err := populateStage(config); err != nil {
		return 0, err
	}
	// A mount of its own has no way up to the rest of /proc.
	own, err := unix.OpenTree(unix.AT_FDCWD, "/proc/self/fd", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return 0, fmt.Errorf("opening /proc/self/fd: %w", err)
	}
	for _, step := range []func() error{
		func() error {
			return unix.MountSetattr(unix.AT_FDCWD, config.Stage, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
		},
		func() error { return unix.Chdir(config.Stage) },
		func() error { return unix.PivotRoot(".", ".") },
		func() error { return unix.Unmount(".", unix.MNT_DETACH) },
		func() error { return unix.Chdir("/") },
	} {
		if err := step(); err != nil {
			return 0, fmt.Errorf("entering the stage: %w", err)
		}
	}
	return disk.OwnFDs(own), nil
}

func populateStage(config serverconfig.Config) error {
	if err := os.Mkdir(config.Stage+hostTree, 0o755); err != nil {
		return err
	}
	for i, dir := range append(config.Layers, config.ImageLayers...) {
		if i == 0 {
			dir = filepath.Dir(dir) // a pin makes a new top layer beside the old
		}
		if err := bind(dir, config.Stage+stagedLayer(i), i == 0); err != nil {
			return err
		}
	}
	for _, b := range config.Binds {
		// A tool that has been uninstalled must not keep the sandbox from starting.
		if _, err := os.Stat(b.Source); os.IsNotExist(err) {
			continue
		}
		if err := bind(b.Source, filepath.Join(config.Stage+hostTree, filepath.Join("/", b.Target)), false); err != nil {
			return err
		}
	}
	for i, share := range config.Shares {
		if err := bind(string(share.Source), config.Stage+stagedShare(i), share.Writable); err != nil {
			return err
		}
	}
	return nil
}

func bind(source, target string, writable bool) error {
	err := makeMountPoint(source, target)
	if err == nil {
		err = unix.Mount(source, target, "", unix.MS_BIND|unix.MS_REC, "")
	}
	if err == nil {
		attr := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV}
		if !writable {
			attr.Attr_set |= unix.MOUNT_ATTR_RDONLY
		}
		err = unix.MountSetattr(unix.AT_FDCWD, target, unix.AT_RECURSIVE, attr)
	}
	if err != nil {
		return fmt.Errorf("mounting %s: %w", source, err)
	}
	return nil
}

func makeMountPoint(source, target string) error {
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	if info.IsDir() {
		return os.MkdirAll(target, 0o755)
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	return unix.Mknod(target, unix.S_IFREG|0o644, 0)
}

// dropPrivileges keeps only what it takes to treat every staged file as one's own.
func dropPrivileges() error {
	if _, _, errno := syscall.AllThreadsSyscall6(unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0, 0); errno != 0 {
		return fmt.Errorf("giving up new privileges: %w", errno)
	}
	header := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	sets := new([2]unix.CapUserData)
	if err := unix.Capget(header, &sets[0]); err != nil {
		return fmt.Errorf("reading capabilities: %w", err)
	}
	kept := sets[0].Permitted & (1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER)
	*sets = [2]unix.CapUserData{{Effective: kept, Permitted: kept}}
	_, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(header)), uintptr(unsafe.Pointer(sets)), 0)
	if errno != 0 {
		return fmt.Errorf("dropping capabilities: %w", errno)
	}
	return nil
}

// restrictSyscalls installs the filter of gVisor's own gofer, plus what layers need.
func restrictSyscalls(own disk.OwnFDs) error {
	// The first timer sets up the runtime's poller, which the filter would forbid.
	time.AfterFunc(time.Hour, func() {}).Stop()
	extra := seccomp.NewSyscallRules()
	for _, number := range []uintptr{
		unix.SYS_ACCEPT4, unix.SYS_COPY_FILE_RANGE, unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHOWNAT,
		unix.SYS_FGETXATTR, unix.SYS_FREMOVEXATTR, unix.SYS_FSETXATTR, unix.SYS_FSTAT, unix.SYS_LINKAT,
		unix.SYS_SENDFILE, unix.SYS_SENDMSG, unix.SYS_SYNCFS, unix.SYS_SYNC_FILE_RANGE, unix.SYS_UTIMENSAT,
		unix.SYS_MKNODAT,
	} {
		extra.Add(number, seccomp.MatchAll{})
	}
	err := filter.Install(filter.Options{
		HostFS: filter.HostFSReadWrite, ProcSelfFD: uint32(own),
		VendorSyscalls: filter.HostVendorSyscalls(), ExtraRules: []seccomp.SyscallRules{extra},
	})
	if err != nil {
		return fmt.Errorf("installing the system call filter: %w", err)
	}
	return nil
}
