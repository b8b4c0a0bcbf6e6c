//go:build linux

package keeper

import (
	"errors"
	"os"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A thread has one tracer, so the keeper lends a frozen guest to CRIU. The dump leaves every
// process stopped by a signal, and so nothing runs between the save and the keeper's
// taking hold again. The keeper does that by itself, since the daemon may die meanwhile.

// loan is a guest that CRIU has.
type loan struct {
	// thawAfter is set if a thaw was asked for meanwhile.
	thawAfter bool
}

// lend takes over conn. The loan ends when all who have its other end have shut it or gone.
func (k *keeper) lend(conn int) error {
	if k.loan != nil || k.freezer.release == nil {
		return errors.New("it is not frozen, or an earlier save is still under way")
	}
	if len(k.freezer.stopped) > 0 {
		return errors.New("a debugger is attached to one of its processes")
	}
	k.loan = &loan{}
	linkGate.Lock()
	stopped := k.freezer.jobs
	if stopped == nil {
		stopped = stoppedJobs(k.proc)
	}
	k.freezer.thaw()
	say(conn, Lent+strconv.Itoa(k.agent.pid), nil)
	go func() {
		defer closeFD(conn)
		for _, _, err := Receive(conn); errors.Is(err, unix.EINTR); {
			_, _, err = Receive(conn)
		}
		k.mu.Lock()
		defer k.mu.Unlock()
		say(conn, k.takeBack(stopped), nil)
	}()
	return nil
}

// stoppedJobs lists the processes that were stopped by a signal when the freezer took hold of them.
func stoppedJobs(proc *os.Root) map[string]bool {
	const statusAt = 24 // in a siginfo
	stopped := map[string]bool{}
	pids, _ := GuestProcesses(proc)
	for _, name := range pids {
		pid, _ := strconv.Atoi(name)
		var info unix.Siginfo
		if unix.Waitid(unix.P_PID, pid, &info, unix.WSTOPPED|unix.WNOWAIT|unix.WNOHANG|unix.WALL, nil) == nil {
			status := *(*int32)(unsafe.Add(unsafe.Pointer(&info), statusAt))
			event, signal := status>>8, unix.Signal(status&0xff)
			stopped[name] = signal == unix.SIGSTOP || event == unix.PTRACE_EVENT_STOP && signal != unix.SIGTRAP
		}
	}
	return stopped
}

func (k *keeper) takeBack(stopped map[string]bool) (answer string) {
	err := k.freezer.freeze(k.proc)
	k.freezer.jobs = stopped
	pids, _ := GuestProcesses(k.proc)
	for _, name := range pids {
		if pid, _ := strconv.Atoi(name); !stopped[name] {
			_ = unix.Kill(pid, unix.SIGCONT) // it may have gone
		}
	}
	linkGate.Unlock()
	if k.loan.thawAfter {
		k.freezer.thaw()
	}
	if k.loan = nil; err != nil {
		return err.Error()
	}
	return k.state()
}
