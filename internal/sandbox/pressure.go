//go:build linux

package sandbox

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/limit"
)

const (
	// pressedIdle is the idle time of every sandbox that has one, while memory is short.
	pressedIdle = 2 * time.Second
	maxPausing  = 4
	// pauseBackoff follows a pause that failed, as on a full disk.
	pauseBackoff = time.Minute
	// growthMargin is how far past what it was admitted with a sandbox must be, to lose a process to the cap.
	growthMargin = 16 << 20
	// killSettle is how long a killed process has to give its memory back.
	killSettle = 500 * time.Millisecond
	// maxStrikes is how many processes a sandbox loses, in one shortage, before it is ended.
	maxStrikes = 20
	// fillRate is about the fastest that guests take memory, in bytes a second.
	fillRate    = 2 << 30
	minLook     = 20 * time.Millisecond
	maxLook     = time.Second
	restingTime = 10 * time.Second
)

// pressure is what is being done to get one resident's memory back.
type pressure struct {
	leaving   bool // it is being paused or ended
	spareTill time.Time
	strikes   int
}

// openCapacity sets up the cap and the pool. Their goroutines come with keepCapacity.
func (m *Manager) openCapacity() {
	m.memory = newLedger(m.Limits.CapMemory(m.Settings.Bytes(config.MemoryCap)), m.Limits.Available, m.Settings.Duration(config.MemoryWait))
	m.pool = newPool(m.Settings.Bytes(config.PoolMemory), m.Settings.Duration(config.PoolIdle))
}

func (m *Manager) keepCapacity() {
	m.watchers.Go(m.keepCap)
	m.watchers.Go(m.keepPool)
	m.watchers.Go(m.keepImageBudget)
}

// keepCap makes room for those who wait, and takes it back from those who grow.
func (m *Manager) keepCap() {
	var watch capWatch
	for rested := false; ; {
		var look <-chan time.Time
		wait, busy := m.relieve(&watch)
		if busy || !rested {
			look = time.After(wait)
		}
		select {
		case <-m.open.Done():
			return
		case <-m.memory.changed:
			rested = false
		case <-look:
			if rested = !busy; rested {
				debug.FreeOSMemory()
			}
		}
	}
}

// headroom is the room below which idle sandboxes are paused though no one waits.
func (l *ledger) headroom() int64 { return l.cap.Bytes / 16 }

// capWatch is what keepCap remembers from one look to the next.
type capWatch struct {
	used       int64
	lastStrike time.Time
}

// relieve takes one look, and says when to take the next. It is not busy if no guest is left.
func (m *Manager) relieve(watch *capWatch) (wait time.Duration, busy bool) {
	l := m.memory
	pooled := m.pool.status().UsedBytes
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.residents)+len(l.queue) == 0 {
		return restingTime, false
	}
	l.grant()
	wanted := min(l.headroom(), l.cap.Reserve)
	for _, w := range l.queue[:min(len(l.queue), maxPausing)] {
		wanted += w.need
	}
	room := l.room()
	coming := false
	if short := wanted - room; short > 0 && pooled > 0 {
		coming = true
		poke(m.pool.drain)
	} else if short > 0 {
		coming = m.pauseIdle(short)
	}
	m.curbGrowth(watch, coming)
	floor := max(minLook, 4*time.Duration(len(l.residents))*measureCost)
	return max(floor, min(time.Duration(float64(room-wanted)/fillRate*float64(time.Second)), maxLook)), true
}

// pauseIdle begins to pause sandboxes that hold so many bytes, least recently used
// first, and reports whether any memory is on its way back. It needs the ledger's mu.
func (m *Manager) pauseIdle(bytes int64) bool {
	var idle []*resident
	leaving, now := 0, time.Now()
	for _, r := range m.memory.residents {
		switch {
		case r.leaving:
			leaving, bytes = leaving+1, bytes-r.used
		case r.run != nil && r.run.mayIdle && now.After(r.spareTill) && r.run.quietFor() >= pressedIdle:
			idle = append(idle, r)
		}
	}
	slices.SortFunc(idle, func(a, b *resident) int { return a.run.use.lastUse().Compare(b.run.use.lastUse()) })
	for _, r := range idle {
		if bytes <= 0 || leaving >= maxPausing {
			break
		}
		select {
		case r.box.op <- struct{}{}:
			r.leaving, leaving, bytes = true, leaving+1, bytes-r.used
			b, running := r.box, r.run
			m.watchers.Go(func() { m.pauseForRoom(r, b, running) })
		default: // it is changing, so it is not idle
		}
	}
	return leaving > 0
}

// pauseForRoom takes over the caller's hold on op.
func (m *Manager) pauseForRoom(holder *resident, b *box, r *run) {
	ctx := context.Background()
	var err error
	if b.currentRun() == r {
		if r.sampleCPU(ctx); r.quietFor() >= pressedIdle {
			err = m.pause(ctx, b, "it was idle, and memory was short")
		}
	}
	b.op.unlock()
	m.memory.mu.Lock()
	defer m.memory.mu.Unlock()
	if holder.leaving = false; err != nil {
		slog.Error("pausing a sandbox for its memory", "id", b.id, "error", err)
		holder.spareTill = time.Now().Add(pauseBackoff)
	}
	poke(m.memory.changed)
}

// curbGrowth is the last resort: it kills a process of the largest sandbox that has
// grown. While memory is coming back otherwise, it waits as long as is safe. It needs the ledger's mu.
func (m *Manager) curbGrowth(watch *capWatch, coming bool) {
	l := m.memory
	used, _ := l.totals()
	grew := used > watch.used+1<<20
	watch.used = used
	bound := l.cap.Bytes
	if coming {
		bound += (l.cap.Ceiling - l.cap.Bytes) / 2
	}
	reason := fmt.Sprintf("%s of %s (memory-cap in daemon.toml)", api.ReasonMemoryCap, limit.Size(l.cap.Bytes))
	switch {
	case used > bound:
	case grew && l.hostFree < -l.cap.Reserve/2:
		reason = api.ReasonHostMemory
	default:
		for _, r := range l.residents {
			r.strikes = 0
		}
		return
	}
	largest := l.largestGrown()
	if largest == nil || time.Since(watch.lastStrike) < killSettle && (used <= l.cap.Ceiling || !grew) {
		return
	}
	r := largest.run
	slog.Warn("taking memory from the largest sandbox", "id", largest.box.id, "reason", reason)
	watch.lastStrike = time.Now()
	// The agent is not trusted to obey.
	if largest.strikes++; largest.strikes > maxStrikes || largest.strikes > 1 && used > l.cap.Ceiling {
		largest.leaving = true
		r.kill(reason)
		return
	}
	m.watchers.Go(func() { _, _ = r.agent.KillLargest(r.held, reason) })
}

// largestGrown leaves out one that is being paused or ended, or cannot answer.
func (l *ledger) largestGrown() (largest *resident) {
	for _, r := range l.residents {
		if r.run == nil || r.leaving || r.run.frozen.Load() || r.used < r.admitted+growthMargin {
			continue
		}
		if largest == nil || r.used > largest.used {
			largest = r
		}
	}
	return largest
}
