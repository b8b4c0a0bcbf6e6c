//go:build linux

package guest

import (
	"errors"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
)

// hostKernel is what an agent does otherwise where it shares the host's kernel,
// and so has no cgroups, and perhaps no power to switch users.
type hostKernel struct {
	oneUser      bool
	maxProcesses int
	started      uint64
}

func newHostKernel(maxProcesses int) *hostKernel {
	// Commands may have the agent's own id, and are not to read its token.
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
	var sets [2]unix.CapUserData
	_ = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return &hostKernel{oneUser: sets[0].Effective&(1<<unix.CAP_SETUID) == 0, maxProcesses: maxProcesses}
}

// admit refuses an account that the guest cannot act as.
func (h *hostKernel) admit(user account) (account, error) {
	if h == nil || !h.oneUser {
		return user, nil
	}
	if int(user.uid) != os.Getuid() || int(user.gid) != os.Getgid() {
		return user, api.Errorf(api.Unsupported, "the sandbox's tier cannot switch users: it has one user, who is not %s", user.name).
			WithHint("`paddock doctor` shows which tiers can, such as --isolation gvisor.")
	}
	user.isSelf = true
	return user, nil
}

// prepareStart sets what the next command inherits, until restore is called: the
// limit on processes, which would let a fork bomb starve the agent of threads if it
// stayed, and a mark. Calls must take turns.
func (h *hostKernel) prepareStart(user account) (mark string, restore func(), err error) {
	if h == nil {
		return "", func() {}, nil
	}
	var processes, locks syscall.Rlimit
	if err := errors.Join(syscall.Getrlimit(unix.RLIMIT_NPROC, &processes), syscall.Getrlimit(unix.RLIMIT_LOCKS, &locks)); err != nil {
		return "", nil, err
	}
	// Linux keeps no limit on locks, but every descendant inherits the number.
	h.started++
	number := min(locks.Cur, 1<<31) - h.started
	if syscall.Setrlimit(unix.RLIMIT_LOCKS, &syscall.Rlimit{Cur: number, Max: locks.Max}) == nil {
		mark = strconv.FormatUint(number, 10)
	}
	restore = func() {
		_ = syscall.Setrlimit(unix.RLIMIT_NPROC, &processes) // a soft limit may always go back
		_ = syscall.Setrlimit(unix.RLIMIT_LOCKS, &locks)
	}
	limit := h.maxProcesses
	if limit == 0 {
		return mark, restore, nil
	}
	if int(user.uid) == os.Getuid() { // the agent's threads count with the user's
		threads, _ := runtime.ThreadCreateProfile(nil)
		limit += threads
	}
	if user.uid != 0 || h.oneUser { // and so do those of the host's process for the sandbox, which has at least six
		limit += 6
	}
	return mark, restore, syscall.Setrlimit(unix.RLIMIT_NPROC, &syscall.Rlimit{Cur: min(uint64(limit), processes.Cur), Max: processes.Max})
}

// markOf returns the mark of the command that a process descends from.
func markOf(pid int) string {
	_, rest, _ := strings.Cut(readDatabase("/proc/"+strconv.Itoa(pid)+"/limits"), "Max file locks")
	mark, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	return mark
}
