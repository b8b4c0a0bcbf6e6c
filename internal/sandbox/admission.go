//go:build linux

package sandbox

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/limit"
)

const (
	// bootBytes is set aside for a guest until it can be measured.
	bootBytes = 24 << 20
	// loadRate is the least speed, in bytes a second, at which a woken guest's pages are taken to load.
	loadRate = 128 << 20
	// measureCost spaces measurements out by the number of guests, so that they take little CPU.
	measureCost = time.Millisecond
	// quietWait is how long a caller waits before being told why.
	quietWait = 200 * time.Millisecond
)

// ledger knows who holds memory under the cap, and who waits for it.
//
// A waiter holds its own box's op, and nothing else. Room is made for it in the
// background (pressure.go), which never waits for an op.
type ledger struct {
	cap       limit.Cap
	available func() int64 // on the host
	patience  time.Duration
	// changed wakes the goroutine that makes room.
	changed chan struct{}

	// mu comes after Manager.mu and the pool's, and guards the residents' fields too.
	mu         sync.Mutex
	residents  map[string]*resident // by sandbox id
	queue      []*waiter
	measuredAt time.Time
	hostFree   int64 // as of measuredAt, less the reserve
}

// resident is one guest's share of the cap.
type resident struct {
	guest limit.Guest // nil until it has started
	box   *box        // with run, nil until it is someone's and running
	run   *run
	used  int64
	// admitted is what it was let in with. It is charged at least that until settled.
	admitted int64
	settled  time.Time

	pressure // what is being done to get its memory back
}

func (r *resident) charge(now time.Time) int64 {
	if r.guest == nil || now.Before(r.settled) {
		return max(r.used, r.admitted)
	}
	return r.used
}

type waiter struct {
	id     string
	need   int64
	answer chan error // has room for the one answer
}

func newLedger(memoryCap limit.Cap, available func() int64, patience time.Duration) *ledger {
	return &ledger{cap: memoryCap, available: available, patience: patience, changed: make(chan struct{}, 1), residents: map[string]*resident{}}
}

func poke(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// measure needs mu, as do totals, room and grant.
func (l *ledger) measure() {
	if time.Since(l.measuredAt) < time.Duration(len(l.residents))*measureCost {
		return
	}
	for _, r := range l.residents {
		r.measure()
	}
	l.measuredAt, l.hostFree = time.Now(), l.available()-l.cap.Reserve
}

func (r *resident) measure() {
	if r.guest != nil {
		if used, err := limit.Cost(r.guest); err == nil {
			r.used = used
		}
	}
}

// totals returns what the residents hold, and that with what they have been promised.
func (l *ledger) totals() (used, charged int64) {
	now := time.Now()
	for _, r := range l.residents {
		used, charged = used+r.used, charged+r.charge(now)
	}
	return used, charged
}

// room is what can still be given out. It is negative when too much has been.
func (l *ledger) room() int64 {
	used, charged := l.totals()
	return min(l.cap.Bytes-charged, l.hostFree-(charged-used))
}

// grant lets in those at the head of the queue that fit. No one passes another.
func (l *ledger) grant() {
	l.measure()
	for len(l.queue) > 0 && l.queue[0].need <= l.room() {
		first := l.queue[0]
		l.queue = l.queue[1:]
		l.residents[first.id] = &resident{admitted: first.need}
		first.answer <- nil
	}
}

// join queues a sandbox, unless it holds memory already. The answer may be there at once.
func (l *ledger) join(id string, need int64) *waiter {
	w := &waiter{id: id, need: need, answer: make(chan error, 1)}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.residents[id] != nil {
		w.answer <- nil
		return w
	}
	l.queue = append(l.queue, w)
	l.grant()
	if len(l.queue) > 0 {
		poke(l.changed)
	}
	return w
}

// dismiss answers a sandbox with err, if it is waiting.
func (l *ledger) dismiss(id string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.IndexFunc(l.queue, func(w *waiter) bool { return w.id == id }); i >= 0 {
		l.queue[i].answer <- err
		l.queue = slices.Delete(l.queue, i, i+1)
		l.grant()
	}
}

// admitSpare lets a guest in for the pool, if that comes nowhere near keeping anyone out.
func (l *ledger) admitSpare(id string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.measure(); len(l.queue) > 0 || l.room() < 2*bootBytes+l.headroom() {
		return false
	}
	l.residents[id] = &resident{admitted: bootBytes}
	return true
}

// started begins to measure a guest, and returns its cost. One that was adopted is admitted as it is.
func (l *ledger) started(id string, guest limit.Guest, b *box, running *run) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := l.residents[id]
	if r == nil {
		r = &resident{}
		l.residents[id] = r
	}
	r.guest, r.box, r.run = guest, b, running
	r.measure()
	r.settled = time.Now().Add(time.Duration(float64(r.admitted-r.used) / loadRate * float64(time.Second)))
	r.admitted = max(r.admitted, r.used)
	l.hostFree -= r.used // until the next measurement shows it
	poke(l.changed)
	return r.used
}

// release may be repeated.
func (l *ledger) release(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.residents, id)
	poke(l.changed)
}

func (l *ledger) status() api.MemoryStatus {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.measure()
	_, charged := l.totals()
	return api.MemoryStatus{CapBytes: l.cap.Bytes, UsedBytes: charged, Waiting: len(l.queue), Enforcement: l.cap.Enforcement}
}

// shortage says what keeps a waiter out.
func (l *ledger) shortage() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, charged := l.totals(); l.room() < l.cap.Bytes-charged {
		return "the host has too little available"
	}
	return fmt.Sprintf("sandboxes have filled the cap of %s", limit.Size(l.cap.Bytes))
}

// MemoryStatus describes the cap.
func (m *Manager) MemoryStatus() api.MemoryStatus { return m.memory.status() }

// admit returns once the sandbox may have a guest. The caller holds op, and
// follows with endRun, or with release if it starts nothing.
func (m *Manager) admit(ctx context.Context, b *box) error {
	const raise = "raise memory-cap in daemon.toml and run `paddock daemon stop`"
	l, need := m.memory, b.memoryNeeded()
	if need > l.cap.Bytes {
		return api.Errorf(api.Exhausted, "sandbox %s needs %s of memory, and the cap over all sandboxes is %s", b.ref(), limit.Size(need), limit.Size(l.cap.Bytes)).
			WithHint("To let it in, %s.", raise)
	}
	w := l.join(b.id, need)
	explain, deadline := time.NewTimer(quietWait), time.NewTimer(l.patience)
	defer explain.Stop()
	defer deadline.Stop()
	defer b.waiting.Store(nil)
	for {
		select {
		case err := <-w.answer:
			return err
		case <-explain.C:
			reason := "waiting for memory: " + l.shortage()
			b.waiting.Store(&reason)
			notify(ctx, "%s (for up to %s)", reason, l.patience)
			continue
		case <-deadline.C:
			l.dismiss(b.id, api.Errorf(api.Exhausted, "no memory came free within %s: %s", l.patience, l.shortage()).
				WithHint("Pause or remove a sandbox (see `paddock ls`), or %s.", raise))
		case <-ctx.Done():
			l.dismiss(b.id, ctx.Err())
		case <-m.open.Done():
			l.dismiss(b.id, api.Errorf(api.Unavailable, "the daemon stopped during the wait for memory").WithHint("Try again."))
		}
		return <-w.answer // it may have been let in just before
	}
}

// memoryNeeded counts a save at its size, which is that of the pages in it.
func (b *box) memoryNeeded() int64 {
	need := int64(bootBytes)
	if b.snapshot().Memory {
		files, _ := os.ReadDir(b.memoryDir()) // the wake says what is wrong with a save
		for _, file := range files {
			if info, err := file.Info(); err == nil {
				need += info.Size()
			}
		}
	}
	return need
}

// endWait keeps a removal from queueing behind the sandbox's own wait for memory.
func (m *Manager) endWait(b *box, force bool) {
	if rec := b.snapshot(); force || !rec.Created || !rec.hasCopy() {
		m.memory.dismiss(b.id, api.Errorf(api.Conflict, "sandbox %s was removed while it waited for memory", b.ref()))
	}
}
