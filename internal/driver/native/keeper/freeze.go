//go:build linux

package keeper

import (
	"errors"
	"os"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const (
	freezePatience = 20 * time.Second
	// callPatience is how long a thread has to finish a system call. One that waits for a vfork never will.
	callPatience = time.Second
)

// freezer holds every thread of the guest as a debugger would. That needs no
// cgroup, and unlike SIGSTOP, a shell does not notice it and a timer cannot undo it.
type freezer struct {
	// release, set while frozen, ends the tracing thread. The kernel then lets go of all that it held.
	release chan struct{}
	tracer  int
	// stopped are threads that the guest traces itself, and that were sent SIGSTOP.
	stopped map[int]bool
	// jobs is what stoppedJobs said before a loan, after which every process looks like one.
	jobs map[string]bool
}

func (f *freezer) freeze(proc *os.Root) error {
	if f.release != nil {
		return nil
	}
	result, release := make(chan error), make(chan struct{})
	f.release, f.stopped, f.jobs = release, map[int]bool{}, nil
	go func() {
		runtime.LockOSThread() // never unlocked: the thread ends with the goroutine
		f.tracer = unix.Gettid()
		result <- f.holdAll(proc)
		<-release
	}()
	err := <-result
	if err != nil {
		f.thaw()
	}
	return err
}

func (f *freezer) thaw() {
	if f.release == nil {
		return
	}
	close(f.release)
	for f.release = nil; unix.Tgkill(os.Getpid(), f.tracer, 0) == nil; {
		time.Sleep(50 * time.Microsecond)
	}
	for thread := range f.stopped {
		_ = unix.Kill(thread, unix.SIGCONT)
	}
}

// holdAll goes round until it twice meets nothing that moves, since a thread may start another until it is held.
func (f *freezer) holdAll(proc *os.Root) error {
	held := map[int]bool{}
	for began, calm := time.Now(), 0; calm < 2; calm++ {
		pids, err := GuestProcesses(proc)
		if err != nil {
			return err
		}
		moving := false
		for _, pid := range pids {
			threads, _ := list(proc, pid+"/task") // it may have gone
			for _, thread := range threads {
				moving = f.hold(proc, thread, held, time.Since(began) < callPatience) || moving
			}
		}
		if moving && time.Since(began) > freezePatience {
			return errors.New("the sandbox's processes do not hold still")
		}
		if moving {
			calm = -1
			time.Sleep(100*time.Microsecond + time.Since(began)/8)
		}
	}
	return nil
}

// hold reports whether a thread may still be moving.
func (f *freezer) hold(proc *os.Root, name string, held map[int]bool, awaitCalls bool) bool {
	thread, _ := strconv.Atoi(name)
	if !held[thread] && unix.PtraceSeize(thread) == nil {
		held[thread] = true
		_ = unix.PtraceInterrupt(thread)
		return true
	}
	stat, err := Stat(proc, name+"/task/"+name)
	if err != nil {
		return false
	}
	switch state := stat.State; {
	case state == 't' || state == 'T' || state == 'Z' || state == 'X':
		return false
	case held[thread] || f.stopped[thread] && state == 'D':
		return awaitCalls
	}
	// Its tracer is held, and so cannot wave the signal on.
	f.stopped[thread] = true
	_, _, _ = unix.RawSyscall(unix.SYS_TKILL, uintptr(thread), uintptr(unix.SIGSTOP), 0)
	return true
}
