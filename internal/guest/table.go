//go:build linux

package guest

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
	"github.com/paddock-sandbox/paddock/internal/procstat"
)

// maxEnded is how many detached commands are remembered after their end.
const maxEnded = 32

// start runs a command, unless its id is known already.
func (a *Agent) start(command api.Command) (*process, error) {
	plan, err := a.plan(command)
	if err != nil {
		return nil, err
	}
	return a.startPlan(plan)
}

func (a *Agent) startPlan(plan *plan) (*process, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.stopping {
		return nil, api.Errorf(api.Conflict, "the sandbox is stopping")
	}
	if p := a.lookup(plan.ID); p != nil {
		return p, nil
	}
	p, err := a.spawn(plan)
	if err != nil {
		return nil, err
	}
	a.processes = append(a.processes, p)
	a.forgetOldest()
	return p, nil
}

func (a *Agent) lookup(id string) *process {
	if i := slices.IndexFunc(a.processes, func(p *process) bool { return p.id == id }); i >= 0 {
		return a.processes[i]
	}
	return nil
}

func (a *Agent) find(id string) (*process, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if p := a.lookup(id); p != nil {
		return p, nil
	}
	return nil, api.Errorf(api.NotFound, "the sandbox has no process %q", id)
}

func (a *Agent) snapshot() []*process {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.processes)
}

func (a *Agent) list() []api.Process {
	list := []api.Process{}
	for _, p := range a.snapshot() {
		list = append(list, p.describe())
	}
	return list
}

func (a *Agent) forget(gone *process) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.processes = slices.DeleteFunc(a.processes, func(p *process) bool { return p == gone })
}

// forgetOldest bounds the memory that ended commands hold.
func (a *Agent) forgetOldest() {
	var ended []*process
	for _, p := range a.processes {
		if info := p.describe(); info.Detached && info.Exit != nil {
			ended = append(ended, p)
		}
	}
	if len(ended) > maxEnded {
		slices.SortFunc(ended, func(p, q *process) int { return p.endedAt.Compare(q.endedAt) })
		stale := ended[:len(ended)-maxEnded]
		a.processes = slices.DeleteFunc(a.processes, func(p *process) bool { return slices.Contains(stale, p) })
	}
}

func (a *Agent) shutdown() {
	a.mu.Lock()
	a.stopping = true
	a.mu.Unlock()
	var all sync.WaitGroup
	for _, p := range a.snapshot() {
		all.Go(func() {
			p.terminate("the sandbox was stopped", stopGrace)
			// Once the guest is gone, its caller could no longer learn how it ended.
			waitUntil(farewellTimeout, p.isUnattended)
		})
	}
	if !a.isInit {
		all.Wait()
		return
	}
	// What commands left behind gets its notice after them, so that each of
	// those is ended with a reason.
	all.Wait()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		_ = syscall.Kill(-1, signal)
		waitUntil(stopGrace, func() bool { return len(otherProcesses()) == 0 })
	}
	syscall.Sync()
}

// otherProcesses lists the live processes of a sandbox, but for the agent.
func otherProcesses() []procstat.Stat {
	return slices.DeleteFunc(scanProc(), func(s procstat.Stat) bool { return s.PID == os.Getpid() })
}

func (a *Agent) killLargest(reason string) (wire.Victim, error) {
	owners := map[int]*process{}
	for _, p := range a.snapshot() {
		for _, pid := range p.tree.members() {
			owners[pid] = p
		}
	}
	candidates := slices.DeleteFunc(otherProcesses(), func(s procstat.Stat) bool { return !a.isInit && owners[s.PID] == nil })
	if len(candidates) == 0 {
		return wire.Victim{}, api.Errorf(api.NotFound, "the sandbox has no process to kill")
	}
	victim := slices.MaxFunc(candidates, func(s, t procstat.Stat) int { return cmp.Compare(s.ResidentBytes, t.ResidentBytes) })
	if owner := owners[victim.PID]; owner != nil {
		owner.note(fmt.Sprintf("%s (pid %d) was killed: %s", victim.Name, victim.PID, reason))
	}
	_ = syscall.Kill(victim.PID, syscall.SIGKILL) // it may have gone by itself
	waitUntil(killTimeout, func() bool { _, alive := readProcStat(victim.PID); return !alive })
	return wire.Victim{PID: victim.PID, Name: victim.Name, ResidentBytes: victim.ResidentBytes}, nil
}

// waitUntil polls, for things that give no event, and reports whether done came true.
func waitUntil(limit time.Duration, done func() bool) bool {
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 25*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
