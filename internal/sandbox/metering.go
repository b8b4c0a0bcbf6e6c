//go:build linux

package sandbox

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/hostuse"
	"github.com/paddock-sandbox/paddock/internal/meter"
	"github.com/paddock-sandbox/paddock/internal/store"
)

const (
	// holdPatience is how long a pause for the budget waits for calls under way, before it freezes instead.
	holdPatience = 5 * time.Second
	holdReason   = "its team has spent its budget"
)

// meterState tells the meter of the sandbox's present state. The caller holds op.
func (m *Manager) meterState(b *box) {
	if found, _ := m.find(b.id); found != b { // a spare is no one's yet
		return
	}
	rec := b.snapshot()
	if rec.State == api.Removing {
		m.Meter.End(b.id)
		return
	}
	folders := append([]string{b.dir}, m.Layers.Dirs(rec.Pinned)...)
	status := meter.Status{
		Metered: store.Metered{ID: b.id, Name: b.name, Team: rec.Tenancy.Team, Labels: rec.Tenancy.Labels},
		Size: store.Size{
			CPUs: rec.Limits.CPUs, MemoryBytes: rec.Limits.MemoryBytes,
			AskedCPUs: rec.Asked.CPUs, AskedMemoryBytes: rec.Asked.MemoryBytes, TimeoutMS: rec.Limits.TimeoutMS,
		},
		State: rec.State, Disk: func() int64 { return hostuse.DiskBytes(folders...) },
	}
	if lease := rec.Tenancy.Lease; lease != nil {
		status.TimeoutMS = lease.TermMS
	}
	if r := b.currentRun(); r != nil {
		if status.Gauge = r.gauge; r.frozen.Load() {
			if status.State = api.Frozen; r.mayIdle { // otherwise no one has looked at its CPU
				status.Quiet = r.quietFor()
			}
		}
	}
	m.Meter.Note(status)
}

// HoldTeam begins to pause all of a team's sandboxes, and halts their leases, so that none is removed
// while it cannot be used. The meter keeps them from running again.
func (m *Manager) HoldTeam(team string) {
	for _, b := range m.boxes() {
		rec, r := b.snapshot(), b.currentRun()
		ticking := rec.Tenancy.Lease != nil && !rec.Tenancy.Lease.Suspended
		if rec.Tenancy.Team != team || !rec.Created || !ticking && (r == nil || r.overBudget.Load()) || !b.holding.CompareAndSwap(false, true) {
			continue
		}
		go func() {
			defer b.holding.Store(false)
			if b.acquire(m.open, b.op) != nil {
				return
			}
			defer b.op.unlock()
			if err := m.hold(b); err != nil {
				slog.Error("pausing a sandbox for its team's budget", "id", b.id, "error", err)
			}
		}()
	}
}

// hold falls back on a freeze where it cannot pause, and on a stop where it cannot freeze.
func (m *Manager) hold(b *box) error {
	ctx, tenancy := context.Background(), b.snapshot().Tenancy
	if m.Meter.Allow(tenancy.Team) == nil {
		return nil
	}
	var err error
	if m.noticeCrash(ctx, b); b.currentRun() != nil {
		brief, cancel := context.WithTimeout(ctx, holdPatience)
		defer cancel()
		if m.pause(brief, b, holdReason) != nil {
			if r := b.currentRun(); r != nil && r.setFrozen(ctx, true) == nil {
				r.overBudget.Store(true)
			} else {
				err = m.stop(ctx, b, holdReason)
			}
		}
	}
	if tenancy.Lease == nil || tenancy.Lease.Suspended {
		return err
	}
	lease := *tenancy.Lease
	lease.Suspended = true
	return errors.Join(err, m.commitLease(ctx, b, &lease))
}
