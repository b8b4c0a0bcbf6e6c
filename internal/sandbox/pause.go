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
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/saved"
)

const (
	// callPatience is how long a pause waits for calls that it would cut, such as a copy.
	callPatience  = time.Minute
	freezeTimeout = time.Minute
	saveTimeout   = 30 * time.Minute
)

// Pause saves a sandbox's memory and ends its guest. Whatever needs it next wakes it.
func (m *Manager) Pause(ctx context.Context, ref string) (api.Sandbox, error) {
	return m.withOp(ctx, ref, func(b *box) error { return m.pause(ctx, b, "") })
}

// pause leaves the sandbox as it was if it fails.
func (m *Manager) pause(ctx context.Context, b *box, reason string) error {
	m.noticeCrash(ctx, b)
	r, next := b.currentRun(), b.snapshot()
	switch {
	case next.resting() == api.Paused:
		return nil
	case r == nil:
		return b.notRunning()
	}
	saver, err := m.saverOf(r, next, fmt.Sprintf("`paddock stop %s` keeps the files.", b.ref()))
	if err != nil {
		return err
	}
	if err := r.awaitCalls(ctx, b); err != nil {
		return err
	}
	err = r.whileFrozen(ctx, func() (stayFrozen bool, err error) {
		if err = saveMemory(ctx, saver, b.memoryDir()); err == nil {
			next.State, next.Reason, next.Memory, next.SavedToken = api.Paused, reason, true, next.Token
			err = m.persist(ctx, b, next)
		}
		if err != nil {
			return false, errors.Join(err, os.RemoveAll(b.memoryDir()))
		}
		return true, nil
	})
	if err != nil && (r.ended() || r.killedFor.Load() != nil) {
		return api.Errorf(api.Conflict, "sandbox %s crashed while it was being paused: %w", b.ref(), err).
			WithHint("Its files are kept. Start it again with `paddock start %s`.", b.ref())
	} else if err != nil {
		return fmt.Errorf("sandbox %s was not paused, and goes on: %w", b.ref(), err)
	}
	err = m.endRun(ctx, b, next)
	m.publish(b, next, nil)
	return err
}

func (r *run) awaitCalls(ctx context.Context, b *box) error {
	patient, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	if r.use.awaitCalls(patient) != nil && ctx.Err() == nil {
		return api.Errorf(api.Unavailable, "sandbox %s is busy with a copy or another call", b.ref()).WithHint("Try again when that has ended.")
	}
	return ctx.Err()
}

// saveMemory fills dir, which counts only once a record says so.
func saveMemory(ctx context.Context, saver driver.Saver, dir string) error {
	// The kernel would go on saving, so a caller's leaving does not end the wait.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveTimeout)
	defer cancel()
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	if err := saver.Save(ctx, dir); err != nil {
		return err
	}
	return saved.Seal(dir)
}

// saverOf says, in instead, what to do with a guest whose memory cannot be kept.
func (m *Manager) saverOf(r *run, rec record, instead string) (driver.Saver, error) {
	if saver, ok := r.guest.(driver.Saver); ok {
		return saver, nil
	}
	tier, _ := m.Tier(rec.Isolation, false) // it runs, so it has a driver
	if tier.Has(api.CanKeepMemory) {
		return nil, api.Errorf(api.Unsupported, "%s, or of one that began before the tier could keep any", noMemoryWithMounts).WithHint("%s", instead)
	}
	return nil, lacking(tier, api.CanKeepMemory, "keep memory", instead)
}

// setFrozen freezes or thaws the guest. The caller holds op.
func (r *run) setFrozen(ctx context.Context, frozen bool) error {
	if r.frozen.Load() == frozen {
		return nil
	}
	freezer, ok := r.guest.(driver.Freezer)
	if !ok {
		return api.Errorf(api.Unsupported, "this isolation tier cannot hold a sandbox still").WithHint("Stop the sandbox first, which keeps its files.")
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), freezeTimeout)
	defer cancel()
	change := freezer.Thaw
	if frozen {
		change = freezer.Freeze
	}
	if err := change(ctx); err != nil {
		if _, sure := freezer.Frozen(); !sure { // a guest in neither state is of no use, and its files are safe
			r.kill(fmt.Sprintf("its kernel stopped answering: %v", err))
		}
		return err
	}
	r.frozen.Store(frozen)
	r.overBudget.Store(false)
	r.remeter()
	return nil
}

// whileFrozen puts the guest back as it was afterwards, unless do says otherwise.
func (r *run) whileFrozen(ctx context.Context, do func() (stayFrozen bool, err error)) error {
	was := r.frozen.Load()
	if err := r.setFrozen(ctx, true); err != nil {
		return err
	}
	stayFrozen, err := do()
	return errors.Join(err, r.setFrozen(ctx, was || stayFrozen))
}

// wake restores a paused sandbox. If the memory cannot run on this host, it boots
// the files. After any other failure the save is kept, to be tried again.
func (m *Manager) wake(ctx context.Context, b *box) error {
	err := m.boot(ctx, b)
	if errors.Is(err, driver.ErrIncompatible) {
		notice := "it woke with its files but not its processes, since " + err.Error()
		slog.Warn("waking without memory", "id", b.id, "reason", err)
		if err := m.settle(ctx, b, api.Stopped, notice); err != nil {
			return err
		}
		notify(ctx, "sandbox %s: %s", b.ref(), notice)
		b.update(func(r *record) { r.Notice = notice })
		return m.boot(ctx, b)
	}
	// A fork that fails is removed, and has no save to be told about.
	if err != nil && ctx.Err() == nil && b.snapshot().Created && !api.IsKind(err, api.Exhausted) {
		return api.Errorf(api.AsError(err).Kind, "sandbox %s did not wake: %w", b.ref(), err).
			WithHint("Its save is kept, and its files are whole. To go on without its processes, run `paddock stop %s`.", b.ref())
	}
	return err
}

// settleDoubt finds out whether an adopted guest is frozen.
func (r *run) settleDoubt(ctx context.Context) error {
	freezer, ok := r.guest.(driver.Freezer)
	if !ok {
		return nil
	}
	frozen, sure := freezer.Frozen()
	if !sure {
		brief, cancel := context.WithTimeout(ctx, adoptPatience)
		defer cancel()
		_, err := r.agent.Hello(brief)
		frozen = err != nil
		if err := freezer.Assume(frozen); err != nil {
			return err
		}
	}
	r.frozen.Store(frozen)
	return nil
}
