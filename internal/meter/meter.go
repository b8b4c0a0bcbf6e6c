// Package meter records what each sandbox uses, as the host sees it, and keeps teams to their budgets.
//
// Usage is stored as spans, each with its totals so far and the counters that they were taken
// at. A write can therefore be repeated, and the next daemon goes on from the last one.
//
// Locks are taken in this order: Meter.writing, an account's mu, Meter.mu.
package meter

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/store"
)

const (
	// sampleEvery is how often a running sandbox is read. Every second reading is stored.
	sampleEvery = 5 * time.Second
	// restingEvery is how often the other sandboxes are, whose use does not change.
	restingEvery = time.Minute
	storeTimeout = 30 * time.Second
	day          = 24 * time.Hour
	keptFor      = 400 * day
)

// Reading is what a gauge shows.
type Reading struct {
	// CPU is counted from the start of the run, whichever daemon started it.
	CPU time.Duration
	// Sent and Received are counted from when the gauge was made.
	Sent, Received int64
	// The mean and the peak are those since the reading before.
	Memory, MeanMemory, PeakMemory int64
}

// Gauge measures one run of a sandbox. Once that has ended, its counters stand still.
type Gauge interface {
	// Run names the run, the same for every daemon, and says when it began.
	Run() (id string, began time.Time)
	Read() Reading
}

// Status is a sandbox as it is now.
type Status struct {
	store.Metered
	store.Size
	State api.State
	// Quiet is how long it had been idle when it came to this state.
	Quiet time.Duration
	// Gauge is nil without a guest.
	Gauge Gauge
	// Disk measures its files, which may take long.
	Disk func() int64
}

// Meter is safe for concurrent use.
type Meter struct {
	store *store.Store
	rates Rates
	now   func() time.Time

	// writing is held from taking spans until they are stored, so that totals arrive in order.
	writing sync.Mutex
	uptime  store.Uptime // guarded by writing
	started atomic.Bool
	stop    func()
	budgets budgets

	mu       sync.Mutex
	accounts map[string]*account
	// ended holds the accounts of sandboxes that have gone, until they are stored.
	ended []*account
}

// New returns a meter that keeps its record in db. It stores nothing until Start.
func New(db *store.Store, rates Rates) *Meter {
	return &Meter{store: db, rates: rates, now: time.Now, accounts: map[string]*account{}, stop: func() {}}
}

// Note must follow every change of a sandbox's state. Calls about one sandbox must take turns.
func (m *Meter) Note(status Status) {
	a := m.account(status.ID)
	if a == nil {
		a = m.open(status)
		m.mu.Lock()
		m.accounts[status.ID] = a
		m.mu.Unlock()
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.enter(status, m.now())
}

func (m *Meter) open(status Status) *account {
	var last *store.Span
	// One that comes later is new, or comes from a daemon that may not have stored its last span yet.
	if !m.started.Load() {
		ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
		defer cancel()
		var err error
		if last, err = m.store.LastSpan(ctx, status.ID); err != nil {
			// Not knowing what was counted, count nothing from before now.
			slog.Warn("reading a sandbox's usage", "id", status.ID, "error", err)
			return blindAccount(status, m.rates, m.now())
		}
	}
	return openAccount(status, last, m.rates, m.now())
}

// Read takes a reading now. It must come before a guest is ended, which takes its counters along.
func (m *Meter) Read(id string) {
	if a := m.account(id); a != nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.advance(m.now())
	}
}

// End closes a sandbox's account, while its files are still there. It may be repeated.
func (m *Meter) End(id string) {
	a := m.account(id)
	if a == nil {
		return
	}
	a.measureDisk(m.now(), 0)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.end(m.now())
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.accounts, id)
	m.ended = append(m.ended, a)
}

func (m *Meter) account(id string) *account {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.accounts[id]
}

func (m *Meter) allAccounts() []*account {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.accounts))
}

// flush stores what has changed, after reading the sandboxes that are due. What it cannot store, it keeps.
func (m *Meter) flush(ctx context.Context, due func(Status) bool) error {
	m.writing.Lock()
	defer m.writing.Unlock()
	m.mu.Lock()
	ended := len(m.ended)
	accounts := slices.AppendSeq(slices.Clone(m.ended), maps.Values(m.accounts))
	m.mu.Unlock()
	var spans []store.Span
	taken := make([]int, len(accounts))
	for i, a := range accounts {
		a.mu.Lock()
		if due(a.status) || len(a.closed) > 0 {
			a.advance(m.now())
			spans, taken[i] = append(spans, a.unstored()...), len(a.closed)
		}
		a.mu.Unlock()
	}
	if len(spans) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if err := m.store.PutSpans(ctx, spans); err != nil {
		return err
	}
	for i, a := range accounts {
		a.mu.Lock()
		a.closed = slices.Delete(a.closed, 0, taken[i])
		a.mu.Unlock()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ended = slices.Delete(m.ended, 0, ended)
	return nil
}

// StoreClosed stores at once the usage of the sandboxes whose states have changed.
func (m *Meter) StoreClosed(ctx context.Context) error {
	return m.flush(ctx, func(Status) bool { return false })
}

func everyone(Status) bool { return true }

func running(s Status) bool { return s.State == api.Running }

// Start begins to store usage and the daemon's own uptime, and to keep budgets. The sandboxes
// that were noted before it go on from an earlier daemon's record. Close must follow.
func (m *Meter) Start(serving bool, teams Teams) {
	ctx, cancel := context.WithCancel(context.Background())
	m.uptime, m.budgets.teams = newUptime(serving, m.now()), teams
	m.started.Store(true)
	m.KeepBudgets(ctx)
	var loops sync.WaitGroup
	loops.Go(func() { m.keepRecord(ctx) })
	loops.Go(func() { m.watchDisks(ctx) })
	m.stop = func() {
		cancel()
		loops.Wait()
		warn("recording uptime", m.recordUptime(context.Background(), true))
	}
}

// Close stores what is left. Sandboxes that go on are the next daemon's to meter.
func (m *Meter) Close() {
	m.stop()
	warn("storing usage", m.flush(context.Background(), everyone))
}

func (m *Meter) keepRecord(stopped context.Context) {
	ctx := context.WithoutCancel(stopped)
	warn("recording uptime", m.recordUptime(ctx, false))
	ticks := time.NewTicker(sampleEvery)
	defer ticks.Stop()
	for elapsed := sampleEvery; ; elapsed += sampleEvery {
		select {
		case <-stopped.Done():
			return
		case <-ticks.C:
		}
		switch {
		case elapsed%restingEvery == 0:
			warn("storing usage", m.flush(ctx, everyone))
			warn("recording uptime", m.recordUptime(ctx, false))
		case elapsed%(2*sampleEvery) == 0:
			warn("storing usage", m.flush(ctx, running))
			if m.serving() {
				warn("recording uptime", m.recordUptime(ctx, false))
			}
		default:
			m.readRunning()
			continue
		}
		m.KeepBudgets(ctx)
		if elapsed%day == restingEvery {
			warn("pruning usage", m.store.PruneUsage(ctx, m.now().Add(-keptFor)))
		}
	}
}

func (m *Meter) readRunning() {
	for _, a := range m.allAccounts() {
		a.mu.Lock()
		if running(a.status) {
			a.advance(m.now())
		}
		a.mu.Unlock()
	}
}

func warn(doing string, err error) {
	if err != nil {
		slog.Warn(doing, "error", err)
	}
}
