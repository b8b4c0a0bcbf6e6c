package store

import (
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// boundSilence ends a connection whose query is not acknowledged. The kernel would go on trying for a quarter of an hour.
func boundSilence(network, _ string, raw syscall.RawConn) error {
	if !strings.HasPrefix(network, "tcp") {
		return nil
	}
	return raw.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(4*connectTimeout.Milliseconds())) // it only hastens a failure
	})
}
