//go:build linux

package monitor

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// allowed is what a monitor's loader, threads and event loop need. There is no call
// that makes a socket with an address, changes a file by its name or its owner, or
// reaches another process.
var allowed = []uint32{
	unix.SYS_IOCTL, unix.SYS_FUTEX, unix.SYS_PPOLL, unix.SYS_READ, unix.SYS_WRITE, unix.SYS_RECVMSG, unix.SYS_SENDMSG,
	unix.SYS_READV, unix.SYS_WRITEV, unix.SYS_PREAD64, unix.SYS_RECVFROM, unix.SYS_SENDTO, unix.SYS_POLL,
	unix.SYS_LISTEN, unix.SYS_ACCEPT4, unix.SYS_GETSOCKNAME, unix.SYS_GETPEERNAME, unix.SYS_GETSOCKOPT, unix.SYS_SETSOCKOPT, unix.SYS_SHUTDOWN,
	unix.SYS_OPENAT, unix.SYS_CLOSE, unix.SYS_LSEEK, unix.SYS_FCNTL, unix.SYS_DUP, unix.SYS_DUP2, unix.SYS_DUP3, unix.SYS_PIPE2,
	unix.SYS_FSTAT, unix.SYS_NEWFSTATAT, unix.SYS_STATX, unix.SYS_STATFS, unix.SYS_FSTATFS, unix.SYS_ACCESS, unix.SYS_FACCESSAT, unix.SYS_FACCESSAT2,
	unix.SYS_READLINK, unix.SYS_READLINKAT, unix.SYS_GETDENTS64, unix.SYS_GETCWD, unix.SYS_FTRUNCATE, unix.SYS_FDATASYNC,
	unix.SYS_MMAP, unix.SYS_MUNMAP, unix.SYS_MPROTECT, unix.SYS_MREMAP, unix.SYS_MADVISE, unix.SYS_BRK, unix.SYS_MEMBARRIER,
	unix.SYS_EVENTFD2, unix.SYS_SIGNALFD4, unix.SYS_EPOLL_CREATE1, unix.SYS_EPOLL_CTL, unix.SYS_EPOLL_WAIT, unix.SYS_EPOLL_PWAIT,
	unix.SYS_RT_SIGACTION, unix.SYS_RT_SIGPROCMASK, unix.SYS_RT_SIGRETURN, unix.SYS_RT_SIGPENDING, unix.SYS_RT_SIGTIMEDWAIT,
	unix.SYS_SIGALTSTACK, unix.SYS_TGKILL, unix.SYS_RESTART_SYSCALL, unix.SYS_EXIT, unix.SYS_EXIT_GROUP,
	unix.SYS_ARCH_PRCTL, unix.SYS_PRCTL, unix.SYS_SET_TID_ADDRESS, unix.SYS_SET_ROBUST_LIST, unix.SYS_RSEQ, unix.SYS_PRLIMIT64,
	unix.SYS_GETPID, unix.SYS_GETTID, unix.SYS_GETUID, unix.SYS_GETEUID, unix.SYS_GETGID, unix.SYS_GETEGID, unix.SYS_UNAME, unix.SYS_SYSINFO,
	unix.SYS_GETRANDOM, unix.SYS_CLOCK_GETTIME, unix.SYS_GETTIMEOFDAY, unix.SYS_NANOSLEEP, unix.SYS_CLOCK_NANOSLEEP,
	unix.SYS_SCHED_YIELD, unix.SYS_SCHED_GETAFFINITY,
	// These start the monitor, whose own filter then forbids the first.
	unix.SYS_EXECVE, unix.SYS_SECCOMP,
}

// restrictSyscalls answers ENOSYS to all else, which libraries take as a cue to do without.
func restrictSyscalls(config jailConfig) error {
	const (
		numberAt, archAt, firstArgAt, thirdArgAt = 0, 4, 16, 32
		allow, refuse                            = unix.SECCOMP_RET_ALLOW, unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
		// No error at all makes the call return 0 without being made.
		returnZero = unix.SECCOMP_RET_ERRNO
	)
	load := func(offset uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
	}
	give := func(verdict uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: verdict}
	}
	unless := func(test uint16, value uint32, skip uint8) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jf: skip}
	}
	filter := []unix.SockFilter{
		load(archAt), {Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.AUDIT_ARCH_X86_64, Jt: 1}, give(refuse),
		// Threads alone, which cannot have namespaces of their own.
		load(numberAt), unless(unix.BPF_JEQ, unix.SYS_CLONE, 4), load(firstArgAt), unless(unix.BPF_JSET, unix.CLONE_THREAD, 1), give(allow), give(refuse),
	}
	if config.OpensMemory {
		filter = append(filter, unless(unix.BPF_JEQ, unix.SYS_OPENAT, 4), load(thirdArgAt), unless(unix.BPF_JEQ, unix.O_RDWR, 1), give(returnZero), give(allow))
	}
	for _, number := range allowed {
		filter = append(filter, unless(unix.BPF_JEQ, number, 1), give(allow))
	}
	filter = append(filter, give(refuse))
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(program))); errno != 0 {
		return errno
	}
	return nil
}
