package check

import "github.com/paddock-sandbox/paddock/internal/procstat"

// hostProcess is the process that holds a sandbox's kernel, as the host's own kernel shows it.
// The meter reads nothing for a sandbox that is said to be paused, so its zeros prove nothing.
type hostProcess struct {
	pid int
	// began tells it from a later process with the same id. It is zero for one that has ended.
	began uint64
}

func findProcess(pid int) hostProcess {
	stat, err := procstat.Read(pid)
	if err != nil || stat.State == 'Z' {
		return hostProcess{pid: pid}
	}
	return hostProcess{pid, stat.StartTick}
}

// seen is false if the daemon's processes are hidden from the check, as in another container.
func (p hostProcess) seen() bool { return p.began != 0 }

// wantEnded is for a sandbox that is said to be paused.
func (t *trial) wantEnded(p hostProcess) error {
	ended, err := t.await(0, func() (bool, error) { return !p.seen() || findProcess(p.pid) != p, t.ctx.Err() })
	if err == nil && !ended {
		return broken("a paused sandbox still has a process on the host")
	}
	return err
}
