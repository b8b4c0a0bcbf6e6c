//go:build linux

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

const (
	// shutdownGrace is how long a guest has to end its processes and flush its files.
	shutdownGrace  = 10 * time.Second
	destroyTimeout = time.Minute
	// forcePatience is how long a forced removal waits for another call's use of the guest.
	forcePatience = 5 * time.Second
)

// Stop ends a sandbox's processes and keeps its disk.
func (m *Manager) Stop(ctx context.Context, ref string) (api.Sandbox, error) {
	return m.withOp(ctx, ref, func(b *box) error { return m.stop(ctx, b, "") })
}

func (m *Manager) stop(ctx context.Context, b *box, reason string) error {
	if err := m.ensureLocal(ctx, b); err != nil {
		return err
	}
	m.noticeCrash(ctx, b)
	r := b.currentRun()
	if b.snapshot().State == api.Paused {
		return m.settle(ctx, b, api.Stopped, reason)
	}
	if r == nil {
		return nil
	}
	// Commands end during the shutdown, and their callers will ask why.
	b.update(func(rec *record) { rec.Reason = reason })
	if r.setFrozen(ctx, false) == nil {
		m.Meter.Read(b.id)
		r.shutDown(ctx, b)
	}
	return m.settle(ctx, b, api.Stopped, reason)
}

func (r *run) shutDown(ctx context.Context, b *box) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	ctx, stop := r.untilEnd(ctx)
	defer stop()
	if err := r.agent.Shutdown(ctx); err != nil {
		slog.Warn("a sandbox did not shut down by itself", "id", b.id, "error", err)
	}
}

// settle ends whatever is left of a run, and puts the sandbox in a state without one.
// It ends the guest even if the store fails, as it may on a full disk.
func (m *Manager) settle(ctx context.Context, b *box, state api.State, reason string) error {
	next := b.snapshot()
	next.State, next.Reason, next.Memory = state, reason, state == api.Paused
	err := errors.Join(m.persist(ctx, b, next), m.endRun(ctx, b, next))
	if m.publish(b, next, nil); !next.Memory {
		m.keepAgentState(b)
		err = errors.Join(err, os.RemoveAll(b.memoryDir()))
	}
	return err
}

// endRun leaves no process, cgroup or file of the run that rec describes. It may be repeated.
func (m *Manager) endRun(ctx context.Context, b *box, rec record) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), destroyTimeout)
	defer cancel()
	tier := m.Drivers[rec.Isolation]
	if tier == nil {
		return fmt.Errorf("this build has no isolation tier %q", rec.Isolation)
	}
	m.Meter.Read(b.id)
	err := tier.Destroy(ctx, b.runDir())
	if r := b.currentRun(); r != nil {
		r.detach()
	}
	b.dropSpare()
	m.memory.release(b.id)
	if err == nil && rec.Group != nil {
		err = rec.Group.Remove()
	}
	if err != nil {
		return fmt.Errorf("ending sandbox %s: %w", b.ref(), err)
	}
	return os.RemoveAll(b.runDir())
}

// Remove deletes a sandbox. Without force, it refuses one that holds unapplied work.
func (m *Manager) Remove(ctx context.Context, ref string, force bool) error {
	b, err := m.find(ref)
	if err != nil {
		return err
	}
	m.endWait(b, force)
	waiting, endWait := context.WithCancel(ctx)
	if force {
		go b.killGuestsDuring(waiting)
	}
	b, unlock, err := m.lockAny(ctx, b.id)
	endWait()
	if api.IsKind(err, api.NotFound) {
		return nil // another caller has just done it
	} else if err != nil {
		return err
	}
	defer unlock()
	if !force && b.snapshot().State == api.Moving {
		return b.inTransit()
	}
	if rec := b.snapshot(); !force && rec.hasCopy() && rec.State != api.Removing {
		if err := m.stopIfApplied(ctx, b); err != nil {
			return err
		}
	}
	return m.destroy(ctx, b)
}

// killGuestsDuring frees the locks from calls that wait for a guest, which could keep them for ever.
func (b *box) killGuestsDuring(waiting context.Context) {
	for sleep(waiting, forcePatience) == nil {
		if r := b.latest.Load(); r != nil {
			r.kill("it was removed")
		}
	}
}

// stopIfApplied looks a second time after the stop, since the guest could write until then.
func (m *Manager) stopIfApplied(ctx context.Context, b *box) error {
	if err := m.refuseUnapplied(ctx, b); err != nil || b.currentRun() == nil {
		return err
	}
	if err := m.stop(ctx, b, ""); err != nil {
		// On a full disk the guest ends all the same, and only the record of that is missing.
		if _, gone := os.Stat(b.runDir()); !errors.Is(gone, os.ErrNotExist) {
			return err
		}
	}
	return m.refuseUnapplied(ctx, b)
}

// destroy removes all of a sandbox. If it fails, the sandbox stays in Removing,
// and the next call or the next daemon goes on from there.
func (m *Manager) destroy(ctx context.Context, b *box) error {
	if err := m.fence(ctx, b); err != nil {
		return err
	}
	m.keepAgentState(b)
	next := b.snapshot()
	next.State, next.Pinned = api.Removing, nil
	// Removing is how a full disk is emptied, so it must not depend on a write.
	if err := m.persist(ctx, b, next); err != nil {
		slog.Warn("removing a sandbox without a record of it", "id", b.id, "error", err)
	}
	err := m.endRun(ctx, b, next)
	m.publish(b, next, nil)
	if err == nil {
		err = errors.Join(layer.RemoveAll(b.dir), next.removeOwnTrustLayer())
	}
	if err == nil {
		err = m.Bases.Release(b.id)
	}
	if err == nil {
		err = m.Store.DeleteSandbox(context.WithoutCancel(ctx), b.id)
	}
	if err == nil {
		m.drop(b)
		m.forgetNetwork(next)
		m.discardArchive(b, next.Archive)
	}
	return err
}
