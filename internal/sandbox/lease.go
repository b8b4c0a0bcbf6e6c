//go:build linux

package sandbox

import (
	"context"
	"log/slog"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	// leastWakeTerm is the least time that a sandbox gets when a call wakes it from suspension.
	leastWakeTerm = 5 * time.Minute
	leaseRetry    = time.Minute
)

// LeaseEnd is what happens when a lease runs out.
type LeaseEnd string

// The ends of a lease.
const (
	LeaseRemove LeaseEnd = "remove"
	LeasePause  LeaseEnd = "pause" // suspend it with its memory
	LeaseStop   LeaseEnd = "stop"  // suspend it with its files alone
)

// Lease is a deadline that its holder moves. Unlike a timeout, it runs on through
// idle pauses, stops and crashes. Only suspension halts it.
type Lease struct {
	// TermMS is how long the lease runs from the first start.
	TermMS int64    `json:"term_ms"`
	OnEnd  LeaseEnd `json:"on_end"`
	// AutoResume lets any call wake the sandbox from a suspension that kept its memory.
	AutoResume bool `json:"auto_resume,omitempty"`

	// The manager sets the rest.
	Until     time.Time `json:"until,omitzero"`
	Suspended bool      `json:"suspended,omitempty"`
}

func (l *Lease) suspended() bool { return l != nil && l.Suspended }

func (l *Lease) barsWake() bool { return l.suspended() && !l.AutoResume }

// running returns the lease of a sandbox that has just come to run.
func (l *Lease) running() *Lease {
	if l == nil {
		return nil
	}
	term := time.Duration(l.TermMS) * time.Millisecond
	switch {
	case l.Until.IsZero():
		return l.extended(term)
	case l.Suspended:
		return l.extended(max(term, leastWakeTerm))
	}
	return l
}

// extended returns a running lease that lasts at least term more.
func (l Lease) extended(term time.Duration) *Lease {
	if until := time.Now().UTC().Add(term); until.After(l.Until) {
		l.Until = until
	}
	l.Suspended = false
	return &l
}

// checkWake refuses a call that would undo a suspension unasked.
func (b *box) checkWake() error {
	if rec := b.snapshot(); rec.Tenancy.Lease.barsWake() || rec.Tenancy.Lease.suspended() && !rec.hasSave() {
		return api.Errorf(api.Conflict, "sandbox %s is paused, and does not resume by itself", b.ref()).
			WithHint("Connect to it, or run `paddock start %s`.", b.ref())
	}
	return nil
}

// withLease is withOp for a sandbox that has a lease.
func (m *Manager) withLease(ctx context.Context, ref string, change func(*box, Lease) error) error {
	_, err := m.withOp(ctx, ref, func(b *box) error {
		m.noticeCrash(ctx, b)
		if lease := b.snapshot().Tenancy.Lease; lease != nil {
			return change(b, *lease)
		}
		return api.Errorf(api.Conflict, "sandbox %s has no lease", b.ref())
	})
	return err
}

func (m *Manager) commitLease(ctx context.Context, b *box, lease *Lease) error {
	next := b.snapshot()
	next.Tenancy.Lease = lease
	return m.commit(ctx, b, next)
}

// SetDeadline makes a lease end after term, sooner or later than it would have.
func (m *Manager) SetDeadline(ctx context.Context, ref string, term time.Duration) error {
	return m.withLease(ctx, ref, func(b *box, lease Lease) error {
		if lease.Suspended {
			return api.Errorf(api.Conflict, "sandbox %s is paused, and has no deadline", b.ref()).WithHint("Connect to it first.")
		}
		lease.Until = time.Time{}
		return m.commitLease(ctx, b, lease.extended(term))
	})
}

// Resume makes a lease last at least term more, and ends a suspension: with
// reboot, from the files alone. It reports whether there was one.
func (m *Manager) Resume(ctx context.Context, ref string, term time.Duration, reboot bool) (resumed bool, err error) {
	err = m.withLease(ctx, ref, func(b *box, lease Lease) error {
		if resumed = b.tenant().Suspended(); resumed {
			if err := m.Meter.Allow(b.snapshot().Tenancy.Team); err != nil { // before a reboot gives up the memory
				return err
			}
			if reboot {
				if err := m.stop(ctx, b, ""); err != nil {
					return err
				}
			}
			if err := m.ensureRunning(ctx, b); err != nil {
				return err
			}
		}
		return m.commitLease(ctx, b, lease.extended(term))
	})
	return resumed, err
}

// Suspend pauses or stops a sandbox, and halts its lease. It reports whether the lease was running.
func (m *Manager) Suspend(ctx context.Context, ref string, keepMemory bool) (changed bool, err error) {
	err = m.withLease(ctx, ref, func(b *box, lease Lease) error {
		if changed = !lease.Suspended; !changed {
			return nil
		}
		return m.suspend(ctx, b, keepMemory, "")
	})
	return changed, err
}

// suspend stores the lease in the same write as the new state, where there is one.
func (m *Manager) suspend(ctx context.Context, b *box, keepMemory bool, reason string) error {
	before := b.snapshot()
	lease := *before.Tenancy.Lease
	lease.Suspended = true
	if b.currentRun() == nil && (keepMemory || !before.hasSave()) {
		return m.commitLease(ctx, b, &lease)
	}
	b.update(func(r *record) { r.Tenancy.Lease = &lease })
	end := m.stop
	if keepMemory {
		end = m.pause
	}
	err := end(ctx, b, reason)
	if b.currentRun() != nil {
		b.update(func(r *record) { r.Tenancy.Lease = before.Tenancy.Lease })
	}
	return err
}

// armLease sets the timer for the record's lease. The box's mu is held.
func (m *Manager) armLease(b *box, notBefore time.Duration) {
	lease := b.record.Tenancy.Lease
	if lease != nil && !lease.Suspended && !lease.Until.IsZero() && b.record.State != api.Removing {
		b.deadline = time.AfterFunc(max(time.Until(lease.Until), notBefore), func() { m.endLease(b, lease.Until) })
	}
}

// endLease names the deadline that it was set for, so that it cannot end a renewed lease.
func (m *Manager) endLease(b *box, until time.Time) {
	_, unlock, err := m.lockAll(m.open, b.id)
	if err != nil {
		return
	}
	defer unlock()
	ctx, lease := context.Background(), b.snapshot().Tenancy.Lease
	if lease.Suspended || !lease.Until.Equal(until) {
		return
	}
	if m.noticeCrash(ctx, b); lease.OnEnd == LeaseRemove {
		err = m.destroy(ctx, b)
	} else {
		err = m.suspend(ctx, b, lease.OnEnd == LeasePause, "its time ran out")
	}
	if err == nil {
		return
	}
	slog.Error("at the end of a lease", "id", b.id, "error", err)
	if r := b.currentRun(); r != nil {
		_ = r.setFrozen(ctx, true) // without a save, it must still stop computing
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	m.armLease(b, leaseRetry)
}
