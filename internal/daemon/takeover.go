//go:build linux

package daemon

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
)

const (
	daemonLock = "daemon.lock"
	// serveLock is held by `paddock serve`, from before it has daemonLock. No daemon starts on demand meanwhile.
	serveLock       = "serve.lock"
	takeOverTimeout = 2 * time.Minute
)

// serverPID returns the process that holds serveLock, if one does.
func serverPID(dir string) (pid int, held bool) {
	file, err := os.Open(filepath.Join(dir, serveLock))
	if err != nil {
		return 0, false
	}
	defer file.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	err = unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock)
	return int(lock.Pid), err == nil && lock.Type != unix.F_UNLCK
}

func claimToServe(dir string) (*os.File, error) {
	lock, err := claim(dir, serveLock)
	if err == nil && lock == nil {
		pid, _ := serverPID(dir)
		err = api.Errorf(api.Conflict, "`paddock serve` is running already, as process %d", pid).
			WithHint("See its address with `paddock env`, or end it with `paddock daemon stop`.")
	}
	return lock, err
}

// takeOver stops a daemon that was started on demand, and takes its lock.
func takeOver(ctx context.Context, dir string) (*os.File, error) {
	other, err := client.New(client.WithHome(dir), client.WithoutStart())
	if err != nil {
		return nil, err
	}
	defer other.Close()
	ctx, cancel := context.WithTimeout(ctx, takeOverTimeout)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if lock, err := claim(dir, daemonLock); err != nil || lock != nil {
			return lock, err
		}
		_ = other.StopDaemon(ctx) // it may not be listening yet; the lock is what counts
	}
	return nil, api.Errorf(api.Unavailable, "the running daemon did not make way").WithHint("Try `paddock daemon stop`; sandboxes go on.")
}
