//go:build linux

package guest

import (
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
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
		if t.mark != "" && s.pid > 1 && markOf(s.pid) == t.mark {
			sessions[s.session] = true
		}
	}
	for grew := true; grew; {
		grew = false
		for _, s := range all {
			_, have := found[s.pid]
			_, isChild := found[s.parent]
			started, wasKnown := t.known[s.pid]
			if !have && (isChild || sessions[s.session] || wasKnown && started == s.started) {
				found[s.pid], sessions[s.session], grew = s.started, true, true
				pids = append(pids, s.pid)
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

// procStat is part of /proc/PID/stat.
type procStat struct {
	pid, parent, session int
	name                 string
	started              uint64
	residentBytes        int64
}

// scanProc lists the processes that are alive.
func scanProc() (all []procStat) {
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

func readProcStat(pid int) (s procStat, alive bool) {
	line := readDatabase("/proc/" + strconv.Itoa(pid) + "/stat")
	// The name, in parentheses, may itself hold anything.
	open, end := strings.Index(line, "("), strings.LastIndex(line, ")")
	if open < 0 || end < open {
		return s, false
	}
	const state, parent, session, threads, started, resident = 0, 1, 3, 17, 19, 21
	fields := strings.Fields(line[end+1:])
	if len(fields) <= resident || strings.Contains("ZX", fields[state]) && fields[threads] <= "1" {
		return s, false
	}
	s.pid, s.name = pid, line[open+1:end]
	s.parent, _ = strconv.Atoi(fields[parent])
	s.session, _ = strconv.Atoi(fields[session])
	s.started, _ = strconv.ParseUint(fields[started], 10, 64)
	pages, _ := strconv.ParseInt(fields[resident], 10, 64)
	s.residentBytes = pages * int64(os.Getpagesize())
	return s, true
}
