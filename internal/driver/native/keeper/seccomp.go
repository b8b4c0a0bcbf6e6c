//go:build linux

package keeper

import (
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// newestSyscall is the last that the lists below were checked for. Later ones do not exist for a guest.
const newestSyscall = unix.SYS_RSEQ_SLICE_YIELD

// refusal gives a system call an error if all its conditions hold.
type refusal struct {
	call       uint32
	errno      unix.Errno
	conditions []condition
}

// condition looks at the low half of an argument, which is all that the kernel reads of these.
type condition struct {
	argument int
	jump     uint16
	value    uint32
	negated  bool
}

func hasAny(argument int, bits uint32) condition {
	return condition{argument, unix.BPF_JSET, bits, false}
}
func is(argument int, value uint32) condition { return condition{argument, unix.BPF_JEQ, value, false} }
func not(c condition) condition               { return condition{c.argument, c.jump, c.value, true} }

func refuse(call uint32, errno unix.Errno, conditions ...condition) refusal {
	return refusal{call, errno, conditions}
}

var forbidden = []uint32{
	unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK,
	unix.SYS_MOVE_MOUNT, unix.SYS_OPEN_TREE, unix.SYS_OPEN_TREE_ATTR, unix.SYS_MOUNT_SETATTR, unix.SYS_SETNS, unix.SYS_LISTNS,
	unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_FANOTIFY_INIT, unix.SYS_OPEN_BY_HANDLE_AT,
	unix.SYS_KEXEC_LOAD, unix.SYS_KEXEC_FILE_LOAD, unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE,
	unix.SYS_REBOOT, unix.SYS_SWAPON, unix.SYS_SWAPOFF, unix.SYS_ACCT, unix.SYS_QUOTACTL, unix.SYS_QUOTACTL_FD, unix.SYS_SYSLOG,
	unix.SYS_SETTIMEOFDAY, unix.SYS_CLOCK_SETTIME, unix.SYS_VHANGUP, unix.SYS_MOVE_PAGES, unix.SYS_MIGRATE_PAGES, unix.SYS_LSM_SET_SELF_ATTR,
}

// absent calls fail as on an old kernel, so that programs fall back. A filter cannot read clone3's flags.
var absent = []uint32{
	unix.SYS_CLONE3, unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER,
	unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
}

const (
	newNamespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC |
		unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
	creates = unix.O_CREAT | unix.O_TMPFILE&^unix.O_DIRECTORY

	// These requests are fallocate by other names.
	reserveSpace, reserveSpace64, zeroRange = 0x40305828, 0x4030582a, 0x40305839
)

// refuseModes keeps a guest from giving a file any of these bits.
func refuseModes(bits uint32) []refusal {
	return append(refuseOldModes(bits),
		refuse(unix.SYS_OPENAT, unix.EPERM, hasAny(2, creates), hasAny(3, bits)),
		refuse(unix.SYS_FCHMOD, unix.EPERM, hasAny(1, bits)),
		refuse(unix.SYS_FCHMODAT, unix.EPERM, hasAny(2, bits)),
		refuse(unix.SYS_FCHMODAT2, unix.EPERM, hasAny(2, bits)),
		refuse(unix.SYS_MKNODAT, unix.EPERM, hasAny(2, bits)),
		refuse(unix.SYS_OPENAT2, unix.ENOSYS))
}

// setIDBits would leave, in a share, a program that runs as the host's user or group. Folders
// have a fair use for the second, and a filter cannot tell them from files, so it is refused only where it must be.
func (c *confinement) setIDBits() uint32 {
	if c.WritesHost {
		return unix.S_ISUID | unix.S_ISGID
	}
	return unix.S_ISUID
}

func (c *confinement) refusals() []refusal {
	// Other families, vsock for one, pass through the network namespace.
	otherFamily := []condition{not(is(0, unix.AF_UNIX)), not(is(0, unix.AF_INET)), not(is(0, unix.AF_INET6)), not(is(0, unix.AF_NETLINK))}
	all := []refusal{
		refuse(unix.SYS_CLONE, unix.EPERM, hasAny(0, newNamespaces)),
		refuse(unix.SYS_UNSHARE, unix.EPERM, hasAny(0, newNamespaces|unix.CLONE_NEWTIME)),
		refuse(unix.SYS_SOCKET, unix.EAFNOSUPPORT, otherFamily...),
		refuse(unix.SYS_SOCKETPAIR, unix.EAFNOSUPPORT, otherFamily...),
		// It takes any amount of disk at once, which no watchdog would see in time.
		refuse(unix.SYS_FALLOCATE, unix.EOPNOTSUPP, not(hasAny(1, unix.FALLOC_FL_PUNCH_HOLE))),
		// It would flush every disk of the host. It now succeeds, and does nothing.
		refuse(unix.SYS_SYNC, 0),
	}
	for _, request := range []uint32{unix.TIOCSTI, unix.TIOCLINUX, unix.TIOCSETD, reserveSpace, reserveSpace64, zeroRange} {
		all = append(all, refuse(unix.SYS_IOCTL, unix.EPERM, is(1, request)))
	}
	if !c.UnderRunc || c.WritesHost {
		all = append(all, refuseModes(c.setIDBits())...)
	}
	if c.Saves {
		// CRIU keeps none of these. Go's listeners ask for multipath TCP, and V8 for a protection key. Both fall back.
		all = append(all,
			refuse(unix.SYS_LANDLOCK_CREATE_RULESET, unix.ENOSYS),
			refuse(unix.SYS_SOCKET, unix.EPROTONOSUPPORT, is(2, unix.IPPROTO_MPTCP)),
			refuse(unix.SYS_PKEY_ALLOC, unix.ENOSPC))
	}
	if c.Pinned || c.Saves { // a saved filter may wake under a lower CPU limit
		all = append(all, refuse(unix.SYS_SCHED_SETAFFINITY, unix.EPERM))
	}
	for _, call := range slices.Concat(forbidden, oldForbidden) {
		all = append(all, refuse(call, unix.EPERM))
	}
	for _, call := range absent {
		all = append(all, refuse(call, unix.ENOSYS))
	}
	return all
}

func compile(refusals []refusal) []unix.SockFilter {
	const numberAt, architectureAt, argumentsAt = 0, 4, 16
	load := func(at int) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: uint32(at)}
	}
	fail := func(errno unix.Errno) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(errno)}
	}
	program := []unix.SockFilter{
		load(architectureAt), {Code: unix.BPF_JMP | unix.BPF_JEQ, K: architecture, Jt: 1}, fail(unix.ENOSYS),
		load(numberAt), {Code: unix.BPF_JMP | unix.BPF_JGT, K: newestSyscall, Jf: 1}, fail(unix.ENOSYS),
	}
	for _, r := range refusals {
		var body []unix.SockFilter
		for i, c := range r.conditions {
			test := unix.SockFilter{Code: unix.BPF_JMP | c.jump, K: c.value, Jf: uint8(2*(len(r.conditions)-i) - 1)}
			if c.negated {
				test.Jt, test.Jf = test.Jf, 0
			}
			body = append(body, load(argumentsAt+8*c.argument), test)
		}
		if body = append(body, fail(r.errno)); len(r.conditions) > 0 {
			body = append(body, load(numberAt))
		}
		program = append(append(program, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: r.call, Jf: uint8(len(body))}), body...)
	}
	return append(program, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW})
}

func (c *confinement) restrictSyscalls() error {
	program := compile(c.refusals())
	filter := &unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(filter))); errno != 0 {
		return errno
	}
	return nil
}
