//go:build linux

package keeper

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

const (
	// reportFD takes the reason for a failure, and closes when the agent starts.
	reportFD = 3
	// MinLandlock is the first version that lets a file move between folders.
	MinLandlock = 2
)

// confinement tells the guest's first process what is left to do.
type confinement struct {
	// UnderRunc is set for a guest with several users, which is in its root already.
	UnderRunc bool
	// Pinned is set if affinity keeps the CPU limit.
	Pinned bool
	// WritesHost is set if the guest has a writable share.
	WritesHost bool
	// Saves is set if CRIU may be asked to save the guest. It would drop Landlock's rules
	// without a word, and cannot save a process that they keep from its socket.
	Saves bool
}

// confine becomes the agent, and never returns. All its steps act on this thread, which is the one that goes on.
func confine(description string) {
	var c confinement
	err := json.Unmarshal([]byte(description), &c)
	for _, step := range []struct {
		what string
		do   func() error
	}{
		{"entering the root", c.enterRoot}, {"Landlock", c.restrictFiles}, {"seccomp", c.restrictSyscalls},
		{"dropping capabilities", c.dropCapabilities}, {"starting the agent", becomeAgent},
	} {
		if err == nil {
			if err = step.do(); err != nil {
				err = fmt.Errorf("%s: %w", step.what, err)
			}
		}
	}
	fmt.Fprintln(os.NewFile(reportFD, "report"), err)
	os.Exit(1)
}

func (c *confinement) enterRoot() error {
	if c.UnderRunc {
		return nil
	}
	if err := mountProc(guestRoot + "/proc"); err != nil {
		return err
	}
	for _, name := range maskedInProc {
		if err := mask(guestRoot + name); err != nil {
			return err
		}
	}
	for _, name := range readOnlyInProc {
		fd, err := unix.Open(guestRoot+name, pathFlags, 0)
		if errors.Is(err, unix.ENOENT) {
			continue
		}
		if err == nil {
			err = cover(fd, fd, readOnly)
		}
		if err != nil {
			return fmt.Errorf("closing %s: %w", name, err)
		}
	}
	return errors.Join(pivot(guestRoot), unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
}

// LandlockVersion is zero on a host without Landlock.
func LandlockVersion() int {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return int(version)
}

// restrictFiles is a second wall behind the mounts: nothing outside the guest's
// root can be opened, whatever path or descriptor should lead there.
func (c *confinement) restrictFiles() error {
	version := LandlockVersion()
	if version < MinLandlock || c.Saves {
		if c.UnderRunc {
			return nil
		}
		return errors.New("this kernel lacks it")
	}
	ruleset := unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_REFER<<1 - 1}
	if version >= 3 {
		ruleset.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: ruleset.Handled_access_fs &^ unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK}
	if version >= 6 {
		ruleset.Scoped = unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET | unix.LANDLOCK_SCOPE_SIGNAL
	}
	if version >= 9 { // with no rule for it, only the guest's own sockets can be reached
		ruleset.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&ruleset)), unsafe.Sizeof(ruleset), 0)
	if errno != 0 {
		return errno
	}
	root, err := unix.Open("/", pathFlags, 0)
	if err != nil {
		return err
	}
	rule.Parent_fd = int32(root)
	if _, _, errno = unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, fd, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0); errno == 0 {
		_, _, errno = unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, fd, 0, 0)
	}
	if errno != 0 {
		return errno
	}
	return nil
}

func (c *confinement) dropCapabilities() error {
	var kept uint64
	if c.UnderRunc {
		kept = rootCapabilitySet()
	}
	for capability := range 64 {
		if kept&(1<<capability) != 0 {
			continue
		}
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, uintptr(capability), 0, 0, 0); errors.Is(err, unix.EINVAL) {
			break // the kernel has no more
		} else if err != nil {
			return err
		}
	}
	// With none inheritable, none stays ambient.
	sets := [2]unix.CapUserData{{Effective: uint32(kept), Permitted: uint32(kept)}}
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
}

func becomeAgent() error {
	if err := unix.CloseRange(reportFD, ^uint(0), unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return err
	}
	return unix.Exec(driver.AgentPath, []string{"paddock-guest"}, []string{wire.HostKernelVariable + "=1"})
}
