//go:build linux

package guest

import (
	"errors"
	"sync"
	"syscall"
)

// reaper collects children. The zero value waits for each one that it started.
// That of a first process waits for all, since orphans become its own.
type reaper struct {
	started chan struct{} // nil unless it waits for all

	mu      sync.Mutex
	waiting map[int]func(syscall.WaitStatus)
}

func newInitReaper() *reaper {
	r := &reaper{started: make(chan struct{}, 1), waiting: map[int]func(syscall.WaitStatus){}}
	go r.reapAll()
	return r
}

// start calls fork, and later ended in a goroutine of its own.
func (r *reaper) start(fork func() (int, error), ended func(syscall.WaitStatus)) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	pid, err := fork()
	if err != nil {
		return 0, err
	}
	if r.started == nil {
		go func() {
			_, status, _ := wait(pid)
			ended(status)
		}()
		return pid, nil
	}
	r.waiting[pid] = ended
	select {
	case r.started <- struct{}{}:
	default:
	}
	return pid, nil
}

func (r *reaper) reapAll() {
	for {
		pid, status, err := wait(-1)
		if err != nil {
			<-r.started // with no children there can be no orphans either
			continue
		}
		r.mu.Lock()
		if ended := r.waiting[pid]; ended != nil {
			delete(r.waiting, pid)
			go ended(status)
		}
		r.mu.Unlock()
	}
}

func wait(which int) (pid int, status syscall.WaitStatus, err error) {
	for {
		if pid, err = syscall.Wait4(which, &status, syscall.WALL, nil); !errors.Is(err, syscall.EINTR) {
			return pid, status, err
		}
	}
}
