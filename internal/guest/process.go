//go:build linux

package guest

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

const (
	// The time from the polite signal to SIGKILL, by cause.
	timeoutGrace = 300 * time.Millisecond
	killGrace    = 3 * time.Second
	stopGrace    = 2 * time.Second

	killTimeout     = 2 * time.Second
	farewellTimeout = 500 * time.Millisecond
	// outputLinger is how long a background child may keep an ended command's output open.
	outputLinger = 200 * time.Millisecond
)

// process is a command, from its start until it is forgotten.
type process struct {
	agent  *Agent
	id     string
	info   api.Process  // without PID and Exit
	shared *wire.Shared // nil unless it is

	// These are set once, before any caller can see the process.
	pid      int
	tree     tree
	terminal *os.File
	outputs  [2]*os.File // stdout and stderr; either may be nil
	pumps    sync.WaitGroup

	mu       sync.Mutex
	detached bool
	linger   bool
	changed  sync.Cond
	output   outputLog
	// delivered is how far the caller in control has acknowledged the output.
	delivered   int64
	input       inputQueue
	controller  *attachment
	listeners   []*attachment
	orphanTimer *time.Timer
	orphaned    bool
	deadline    *time.Timer
	terminating int // calls of terminate that are under way
	timedOut    bool
	reason      string
	reaped      bool
	exit        *api.Exit // set once all output is in the log
	endedAt     time.Time
}

func newProcess(a *Agent, plan *plan) *process {
	p := &process{agent: a, id: plan.ID, detached: plan.Detach, linger: plan.Linger, tree: noTree{}, info: api.Process{
		ID: plan.ID, Argv: plan.shownArgv(), User: plan.user.name, Detached: plan.Detach,
		Terminal: plan.Terminal != nil, StartedAt: time.Now().UTC(),
	}}
	p.shared, p.listeners = plan.shared, plan.listeners
	p.changed.L = &p.mu
	return p
}

func (p *process) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.changed.Broadcast()
}

func (p *process) describe() api.Process {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.describeLocked()
}

func (p *process) describeLocked() api.Process {
	info := p.info
	info.PID, info.Exit, info.Detached = p.pid, p.exit, p.detached
	return info
}

// note records why Paddock interfered. The latest cause is the one that counts.
func (p *process) note(reason string) { p.update(func() { p.reason = reason }) }

func (p *process) setTimeout(timeout time.Duration) {
	if timeout == 0 {
		return
	}
	p.deadline = time.AfterFunc(timeout, func() {
		p.update(func() { p.timedOut = !p.reaped })
		p.terminate(fmt.Sprintf("timed out after %s", timeout), timeoutGrace)
	})
}

// finish is called when the first process has ended.
func (p *process) finish(status syscall.WaitStatus) {
	p.update(func() { p.reaped = true })
	p.tree.release()
	if p.shared != nil && p.deadline != nil {
		p.deadline.Stop() // a server that it left behind is to go on
	}
	if p.shared == nil || p.terminal != nil {
		for _, output := range p.outputs {
			_ = output.SetReadDeadline(time.Now().Add(outputLinger)) // nil or closed is fine
		}
	}
	p.pumps.Wait()

	p.mu.Lock()
	defer p.mu.Unlock()
	// A caller who hears of the end must find ports and locks free.
	for p.terminating > 0 {
		p.changed.Wait()
	}
	exit := &api.Exit{Status: status.ExitStatus(), TimedOut: p.timedOut, Reason: p.reason}
	if status.Signaled() {
		exit.Status, exit.Signal = api.StatusSignalBase+int(status.Signal()), signalName(status.Signal())
	}
	if p.timedOut {
		exit.Status = api.StatusTimedOut
	} else if exit.Reason == "" {
		exit.Reason = p.agent.cgroups.explainKill(exit.Status)
	}
	// The timeout still holds for what the command left behind.
	if p.deadline != nil && len(p.tree.members()) == 0 {
		p.deadline.Stop()
	}
	p.exit, p.endedAt = exit, time.Now()
	p.closeInput()
	p.changed.Broadcast()
}

// terminate ends the whole tree, and waits for that.
func (p *process) terminate(reason string, grace time.Duration) {
	p.update(func() {
		p.terminating++
		if reason != "" && !p.reaped {
			p.reason = reason
		}
	})
	defer p.update(func() { p.terminating-- })
	if grace > 0 {
		if p.terminal != nil {
			signalTree(p.tree, syscall.SIGHUP) // interactive shells ignore SIGTERM
		}
		signalTree(p.tree, syscall.SIGTERM)
		signalTree(p.tree, syscall.SIGCONT)
		waitUntil(grace, p.isTreeEmpty)
	}
	waitUntil(killTimeout, func() bool {
		p.tree.kill()
		return p.isTreeEmpty()
	})
}

func (p *process) isTreeEmpty() bool { return len(p.tree.members()) == 0 }

// awaitExit is bounded, since a caller that reads no output holds the exit back.
func (p *process) awaitExit(limit time.Duration) {
	waitUntil(limit, func() bool { return p.describe().Exit != nil })
}

func (p *process) isUnattended() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.controller == nil
}

// signal goes to the process group, as one from a terminal does, and SIGKILL to the whole tree.
func (p *process) signal(name string) error {
	signal, err := parseSignal(name)
	if err != nil {
		return err
	}
	if signal == syscall.SIGKILL {
		p.terminate("", 0)
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.reaped {
		return api.Errorf(api.Conflict, "process %s has ended", p.id)
	}
	p.signalGroup(signal)
	return nil
}

// signalGroup is called with the lock held.
func (p *process) signalGroup(signal syscall.Signal) {
	if !p.reaped {
		_ = syscall.Kill(-p.pid, signal) // it may be ending this moment
	}
}

func parseSignal(name string) (syscall.Signal, error) {
	const lastSignal = 64
	if number, err := strconv.Atoi(name); err == nil && number > 0 && number <= lastSignal {
		return syscall.Signal(number), nil
	}
	if signal := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG")); signal != 0 {
		return signal, nil
	}
	return 0, api.Errorf(api.Invalid, "%q is not a signal; try TERM, INT, HUP or KILL", name)
}

func signalName(signal syscall.Signal) string {
	if name := unix.SignalName(signal); name != "" {
		return strings.TrimPrefix(name, "SIG")
	}
	return strconv.Itoa(int(signal))
}

// awaitCaller gives a command that has lost its caller a while to be attached
// again. After that no one would see it, so it is ended. The lock is held.
func (p *process) awaitCaller() {
	if p.detached {
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(p.agent.orphanGrace, func() {
		var orphaned, running bool
		p.update(func() {
			if p.linger {
				p.detached = p.detached || p.orphanTimer == timer
				return
			}
			orphaned, running = p.orphanTimer == timer, !p.reaped
			p.orphaned = p.orphaned || orphaned
		})
		if !orphaned {
			return
		}
		if running {
			p.terminate("its caller went away", killGrace)
		}
		p.agent.forget(p)
	})
	p.orphanTimer = timer
}

func (p *process) stopAwaitingCaller() {
	if p.orphanTimer != nil {
		p.orphanTimer.Stop()
		p.orphanTimer = nil
	}
}
