//go:build linux

package keeper

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"syscall"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// rootCapabilities are what root has in a guest with several users: enough to own
// files and switch users, and nothing over mounts, devices or the network.
var rootCapabilities = map[string]int{
	"CAP_CHOWN": unix.CAP_CHOWN, "CAP_DAC_OVERRIDE": unix.CAP_DAC_OVERRIDE, "CAP_FOWNER": unix.CAP_FOWNER,
	"CAP_FSETID": unix.CAP_FSETID, "CAP_KILL": unix.CAP_KILL, "CAP_SETGID": unix.CAP_SETGID, "CAP_SETUID": unix.CAP_SETUID,
	"CAP_SETPCAP": unix.CAP_SETPCAP, "CAP_SETFCAP": unix.CAP_SETFCAP, "CAP_NET_BIND_SERVICE": unix.CAP_NET_BIND_SERVICE,
	"CAP_SYS_CHROOT": unix.CAP_SYS_CHROOT, "CAP_AUDIT_WRITE": unix.CAP_AUDIT_WRITE,
}

func rootCapabilitySet() (set uint64) {
	for _, capability := range rootCapabilities {
		set |= 1 << capability
	}
	return set
}

// bundle describes a container that keeps the keeper's user, network, IPC and UTS namespaces, and its cgroup.
func bundle(args []string) specs.Spec {
	// Where sudo is to work, it takes CAP_SYS_ADMIN to install a filter. The first process then drops it.
	capabilities := append(slices.Sorted(maps.Keys(rootCapabilities)), "CAP_SYS_ADMIN")
	return specs.Spec{
		Version: "1.0.2", Root: &specs.Root{Path: guestRoot},
		Process: &specs.Process{
			Args: args, Cwd: "/", Env: append(os.Environ(), "HOME=/"),
			Capabilities: &specs.LinuxCapabilities{Bounding: capabilities, Effective: capabilities, Permitted: capabilities},
		},
		Mounts: []specs.Mount{
			{Destination: "/proc", Type: "proc", Source: "proc", Options: []string{"nosuid", "nodev", "noexec"}},
			{Destination: "/dev", Type: "bind", Source: guestRoot + "/dev", Options: []string{"rbind"}},
		},
		Linux: &specs.Linux{
			Namespaces:  []specs.LinuxNamespace{{Type: specs.PIDNamespace}, {Type: specs.MountNamespace}, {Type: specs.CgroupNamespace}},
			MaskedPaths: maskedInProc, ReadonlyPaths: readOnlyInProc,
		},
	}
}

// startUnderRunc returns once runc has gone, and left its container to this process.
func (a *agent) startUnderRunc(runc string, args []string, files []uintptr) error {
	const folder, pidFile = stage + "/bundle", stage + "/bundle/pid"
	config, err := json.Marshal(bundle(args))
	if err := errors.Join(err, os.Mkdir(folder, 0o755), os.WriteFile(folder+"/config.json", config, 0o644)); err != nil {
		return err
	}
	// Where it could, runc would move the guest out of the cgroup that has its limits.
	err = unix.MountSetattr(unix.AT_FDCWD, "/sys/fs/cgroup", unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	if err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.EINVAL) { // neither is a mount
		return fmt.Errorf("closing the host's cgroups to runc: %w", err)
	}
	succeeded, err := runAsRoot(runc, []string{
		"runc", "--root", folder + "/state", "--rootless=true",
		"run", "--detach", "--no-new-keyring", "--preserve-fds=1", "--bundle", folder, "--pid-file", pidFile, "guest",
	}, &syscall.ProcAttr{Files: files, Sys: &syscall.SysProcAttr{}})
	switch {
	case err != nil:
		return err
	case !succeeded:
		return fmt.Errorf("runc failed: %s", a.said())
	}
	return a.follow(pidFile)
}
