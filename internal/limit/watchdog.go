//go:build linux

package limit

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/cgroup"
)

const (
	// fillRate is about the fastest that a guest takes memory, in bytes a second.
	fillRate = 2 * gib
	minPoll  = 5 * time.Millisecond
	maxPoll  = time.Second
	// A guest whose use has not grown for quietAfter is polled less keenly.
	quietAfter = time.Second
	quietPoll  = 40 * time.Millisecond
	// settleTime is how long a killed process has to start giving memory back.
	settleTime = 500 * time.Millisecond
	// patience is how long a guest may stay over its limit, kills or no kills.
	patience = 10 * time.Second
)

// Guest is the part of driver.Guest that the watchdog needs.
type Guest interface {
	PID() int
	MemoryUsed() (int64, error)
}

// WatchMemory keeps a guest under its memory limit, until ctx ends or the guest
// has gone. It calls killLargest to end one process inside. It trusts the guest
// with nothing: if memory does not come back, it calls killAll and returns.
func (g *Group) WatchMemory(ctx context.Context, guest Guest,
	killLargest func(ctx context.Context, reason string) error, killAll func(reason string),
) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	limit := g.Limits.MemoryBytes
	dog := watchdog{limit: limit, ceiling: limit + kernelAllowance(limit)}
	hogReason := fmt.Sprintf("out of memory: the sandbox's limit is %s (raise it with --memory)", size(limit))
	killed := make(chan struct{}, 1)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-killed:
			dog.killAnswered(time.Now())
		case <-timer.C:
		}
		used, kernel, err := g.measure(guest)
		if err != nil {
			// A guest that has gone ends ctx; one that has not must stay watched.
			timer.Reset(quietPoll)
			continue
		}
		action, wait := dog.observe(time.Now(), used, kernel)
		switch action {
		case endSandbox:
			killAll(fmt.Sprintf("%s of %s (raise it with --memory)", api.ReasonStayedOver, size(limit)))
			return
		case endLargest:
			// The agent may never answer, and the watch must go on meanwhile.
			go func() {
				_ = killLargest(ctx, hogReason) // The next measurements tell whether it worked.
				killed <- struct{}{}
			}()
		case keepWatching:
		}
		timer.Reset(wait)
	}
}

// measure reads the kernel's own memory only where no cgroup bounds it.
func (g *Group) measure(guest Guest) (used, kernel int64, err error) {
	used, err = guest.MemoryUsed()
	if err != nil || g.has(cgroup.Memory) {
		return used, 0, err
	}
	return used, KernelMemory(guest), nil
}

// KernelMemory is what a guest's kernel holds beside MemoryUsed. A guest whose own pages are
// its process's private ones says so itself, and whatever wraps a guest must pass that on.
func KernelMemory(guest Guest) int64 {
	if machine, ok := guest.(interface{ KernelMemory() int64 }); ok {
		return machine.KernelMemory()
	}
	return privateMemory(guest.PID())
}

// privateMemory is a process's resident memory that no file backs. For a
// guest's kernel that is its heap, without the guest's own pages.
func privateMemory(pid int) int64 {
	var total, resident, shared int64
	statm, _ := os.ReadFile(procPath(pid, "statm"))
	if _, err := fmt.Sscan(string(statm), &total, &resident, &shared); err != nil {
		return 0
	}
	return (resident - shared) * int64(os.Getpagesize())
}

type action int

const (
	keepWatching action = iota
	endLargest
	endSandbox
)

// watchdog decides what to do about each measurement. It does no I/O.
type watchdog struct {
	limit   int64 // on the guest's processes
	ceiling int64 // on those and the kernel together

	last      int64
	grewAt    time.Time
	overSince time.Time
	killing   bool      // a kill awaits its answer
	holdUntil time.Time // the last kill is still taking effect
}

func (w *watchdog) killAnswered(now time.Time) {
	w.killing, w.holdUntil = false, now.Add(settleTime)
}

// observe returns what to do now, and when to measure again.
func (w *watchdog) observe(now time.Time, used, kernel int64) (action, time.Duration) {
	previous := w.last
	w.last = used
	if used > previous {
		w.grewAt = now
	}
	if used+kernel > w.ceiling {
		return endSandbox, 0
	}
	if used <= w.limit {
		w.overSince, w.holdUntil = time.Time{}, time.Time{}
		return keepWatching, w.pace(now, min(w.limit-used, w.ceiling-used-kernel))
	}
	if w.overSince.IsZero() {
		w.overSince = now
	}
	if now.Sub(w.overSince) > patience {
		return endSandbox, 0
	}
	if w.killing || !w.needsAnotherKill(now, used, previous) {
		return keepWatching, minPoll
	}
	w.killing = true
	return endLargest, minPoll
}

// needsAnotherKill spares bystanders while a dead hog's memory drains, but does
// not wait while a second hog is still taking more.
func (w *watchdog) needsAnotherKill(now time.Time, used, previous int64) bool {
	if used < previous && !w.holdUntil.IsZero() {
		w.holdUntil = now.Add(settleTime)
	}
	return now.After(w.holdUntil) || used > previous && used > w.limit+(w.ceiling-w.limit)/2
}

// pace is the least time in which the guest could use up its room.
func (w *watchdog) pace(now time.Time, room int64) time.Duration {
	floor := minPoll
	if now.Sub(w.grewAt) > quietAfter {
		floor = quietPoll
	}
	return min(max(time.Duration(float64(room)/fillRate*float64(time.Second)), floor), maxPoll)
}
