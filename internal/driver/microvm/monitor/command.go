//go:build linux

package monitor

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver/launch"
	"github.com/paddock-sandbox/paddock/internal/hostproc"
)

const (
	// JailName is the name under which the helper program must call Jail.
	JailName = "paddock-jail"
	// KVM is the device that a machine needs unless it is emulated.
	KVM    = "/dev/kvm"
	nobody = 65534
)

// Files are a monitor's descriptors. One that boots has Kernel and Initrd, and any other Devices.
type Files struct {
	Memory, Control, Files, Init, Frames, Console, Devices, Kernel, Initrd, Log *os.File
}

type jailConfig struct {
	Program
	Boot, KVM, OwnKVM bool
}

// Command runs the monitor as nobody, in namespaces of its own, by way of the helper program.
func Command(l *launch.Launch, helper string, m Monitor, machine Machine, f Files) hostproc.Command {
	hostUID, hostGID, isRoot := os.Geteuid(), os.Getegid(), os.Geteuid() == 0
	if isRoot {
		hostUID, hostGID = nobody, nobody
	}
	boot := f.Kernel != nil
	config := jailConfig{Program: m.Program(machine, boot), Boot: boot, KVM: !machine.Emulated, OwnKVM: isRoot && !machine.Emulated}
	var devices *os.File
	if config.OwnKVM {
		var err error
		devices, err = kvmForNobody()
		l.Check(err)
	}
	return hostproc.Command{
		Path: helper, Args: []string{JailName}, Log: f.Log,
		Files: []*os.File{l.JSONFile(config), f.Memory, f.Control, f.Files, f.Init, f.Frames, f.Console, f.Devices, f.Kernel, f.Initrd, l.Hand(devices)},
		Attr: &syscall.SysProcAttr{
			Cloneflags:                 launch.Namespaces | unix.CLONE_NEWUSER,
			UidMappings:                []syscall.SysProcIDMap{{ContainerID: nobody, HostID: hostUID, Size: 1}},
			GidMappings:                []syscall.SysProcIDMap{{ContainerID: nobody, HostID: hostGID, Size: 1}},
			GidMappingsEnableSetgroups: isRoot, // to shed root's groups
			Credential:                 &syscall.Credential{Uid: nobody, Gid: nobody},
			AmbientCaps:                []uintptr{unix.CAP_SYS_ADMIN},
		},
	}
}

// kvmForNobody returns a file system that is mounted nowhere, and has the device with an owner who is not root.
func kvmForNobody() (*os.File, error) {
	var device unix.Stat_t
	if err := unix.Stat(KVM, &device); err != nil {
		return nil, fmt.Errorf("%s: %w", KVM, err)
	}
	fs, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(fs) }()
	if err := errors.Join(unix.FsconfigSetString(fs, "mode", "755"), unix.FsconfigCreate(fs)); err != nil {
		return nil, err
	}
	tree, err := unix.Fsmount(fs, unix.FSMOUNT_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(tree), "devices"),
		errors.Join(unix.Mknodat(tree, "kvm", unix.S_IFCHR|0o600, int(device.Rdev)), unix.Fchownat(tree, "kvm", nobody, nobody, 0))
}
