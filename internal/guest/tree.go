//go:build linux

package guest

import (
	"os"
	"strconv"
	"sync"
	"syscall"

	"github.com/paddock-sandbox/paddock/internal/procstat"
)

// tree is a command and all that it started.
type tree interface {
	// members lists its live processes.
	members() []int
	// kill sends SIGKILL to all.
	kill()
	// release is called when the first process has ended. Others may go on.
	release()
}

func signalTree(t tree, signal syscall.Signal) {
	for _, pid := range t.members() {
		_ = syscall.Kill(pid, signal) // it may have gone since
	}
}

// noTree belongs to a command that never ran.
type noTree struct{}

func (noTree) members() []int { return nil }
func (noTree) kill()          {}
func (noTree) release()       {}

// sessionTree stands in where there are no cgroups. It finds the leader's
// session and its descendants, and without a mark misses a daemon that has left both.
type sessionTree struct {
	leader int
	mark   string // see markOf

	mu sync.Mutex
	// known maps members to their start times. Once the leader has ended, its
	// number may be used again, so a session is ours only while it has one of these.
	known       map[int]uint64
	leaderEnded bool
}

func (t *sessionTree) members() (pids []int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.leaderEnded && len(t.known) == 0 {
		return nil
	}
	all, found, sessions := scanProc(), map[int]uint64{}, map[int]bool{t.leader: !t.leaderEnded}
	for _, s := range all {
		if t.mark != "" && s.PID > 1 && markOf(s.PID) == t.mark {
			sessions[s.Session] = true
		}
	}
	for grew := true; grew; {
		grew = false
		for _, s := range all {
			_, have := found[s.PID]
			_, isChild := found[s.Parent]
			started, wasKnown := t.known[s.PID]
			if !have && (isChild || sessions[s.Session] || wasKnown && started == s.StartTick) {
				found[s.PID], sessions[s.Session], grew = s.StartTick, true, true
				pids = append(pids, s.PID)
			}
		}
	}
	t.known = found
	return pids
}

func (t *sessionTree) kill() { signalTree(t, syscall.SIGKILL) }

func (t *sessionTree) release() {
	t.members()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.leaderEnded = true
}

// scanProc lists the processes that are alive.
func scanProc() (all []procstat.Stat) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if s, alive := readProcStat(pid); alive {
				all = append(all, s)
			}
		}
	}
	return all
}

func readProcStat(pid int) (s procstat.Stat, alive bool) {
	s, err := procstat.Parse([]byte(readDatabase("/proc/" + strconv.Itoa(pid) + "/stat")))
	return s, err == nil && !s.Ended()
}
