//go:build linux

package machine

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// relayBuffer holds the largest message that the file server agrees to.
	relayBuffer   = 1 << 20
	relayPriority = -10
	// connectedMark exists once the disk can be reached.
	connectedMark = "/connected"
)

// startRelays joins the kernel's FUSE device to the file server's port, with a
// process for each direction. Every file operation waits for both, so they are
// bare forks: Go's scheduler would add several wake-ups to each.
func startRelays(fuse, port int) error {
	buf, err := unix.Mmap(-1, 0, relayBuffer, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return err
	}
	for _, replies := range []bool{false, true} {
		pid, errno := forkRelay(uintptr(fuse), uintptr(port), (*uint32)(unsafe.Pointer(&buf[0])), replies)
		if errno != 0 {
			return errno
		}
		if err := errors.Join(
			unix.Setpriority(unix.PRIO_PROCESS, int(pid), relayPriority), os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte("-1000"), 0),
		); err != nil {
			return err
		}
	}
	return os.WriteFile(connectedMark, nil, 0o600)
}

// forkRelay's child has no runtime, so it must neither allocate nor grow its stack.
// A message begins with its length.
//
//go:nosplit
//go:norace
func forkRelay(fuse, port uintptr, message *uint32, replies bool) (uintptr, syscall.Errno) {
	if pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0); pid != 0 {
		return pid, errno
	}
	// Descriptors that init goes on to close must not stay open here.
	_, _, _ = syscall.RawSyscall6(unix.SYS_CLOSE_RANGE, max(fuse, port)+1, 1<<31, 0, 0, 0, 0)
	const headerSize = 16
	buf := uintptr(unsafe.Pointer(message))
	for {
		if replies {
			transfer(unix.SYS_READ, port, buf, headerSize)
			transfer(unix.SYS_READ, port, buf+headerSize, uintptr(*message)-headerSize)
			_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, fuse, buf, uintptr(*message), 0, 0, 0) // refused if its caller has gone
		} else if n, _, errno := syscall.RawSyscall6(unix.SYS_READ, fuse, buf, relayBuffer, 0, 0, 0); errno == 0 {
			transfer(unix.SYS_WRITE, port, buf, n)
		} else if errno == unix.ENODEV {
			_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT, 1, 0, 0, 0, 0, 0)
		}
	}
}

//go:nosplit
//go:norace
func transfer(call, fd, buf, size uintptr) {
	for size > 0 {
		if n, _, errno := syscall.RawSyscall6(call, fd, buf, size, 0, 0, 0); errno == 0 {
			buf, size = buf+n, size-n
		}
	}
}
