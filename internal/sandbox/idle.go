//go:build linux

package sandbox

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
)

const (
	// idleCPUShare is the share of one processor that a waiting server's timers may take.
	idleCPUShare = 0.01
	// cpuTick is the grain of a guest's CPU clock.
	cpuTick = 10 * time.Millisecond
	// longestIdleStep bounds how old the news of a guest's CPU use gets.
	longestIdleStep = 5 * time.Second
	minIdle         = 100 * time.Millisecond
)

func checkLifetime(request api.CreateRequest) error {
	if idle := request.IdleMS; idle != 0 && idle != api.NeverIdle && (idle < minIdle.Milliseconds() || idle > 1<<42) {
		return api.Errorf(api.Invalid, "an idle time of %d ms is out of range", idle).WithHint("Give at least %s, or none for never.", minIdle)
	}
	if on := request.OnTimeout; on != "" && on != api.OnTimeoutKill && on != api.OnTimeoutPause {
		return api.Errorf(api.Invalid, "a timeout cannot %q", on).WithHint("Choose kill or pause.")
	}
	return nil
}

// quietFor is how long there has been no call, no traffic and no CPU use, as far as is known.
func (r *run) quietFor() time.Duration { return min(time.Since(r.use.lastUse()), r.gate.quietFor()) }

// sampleCPU counts CPU use since the last sample as activity. The caller holds op.
func (r *run) sampleCPU(ctx context.Context) {
	if r.frozen.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, usagePatience) // briefly, for a stop may be waiting for op
	defer cancel()
	total, err := r.guest.CPUTime(ctx)
	allowed := max(cpuTick, time.Duration(idleCPUShare*float64(time.Since(r.cpuAt))))
	if err != nil || total-r.cpuTime > allowed {
		r.use.touch()
	}
	r.cpuTime, r.cpuAt = total, time.Now()
}

// watchIdle freezes a quiet guest after half its idle time, and pauses it after all of it.
// One whose memory cannot be kept stays frozen.
func (m *Manager) watchIdle(b *box, r *run, idle time.Duration) {
	if _, ok := r.guest.(driver.Freezer); !ok {
		return
	}
	step := min(idle/8, longestIdleStep)
	for wait := step; ; {
		select {
		case <-r.held.Done():
			return
		case <-time.After(wait):
		}
		wait = step
		m.changeRun(b, r, func(ctx context.Context) error {
			r.sampleCPU(ctx)
			switch quiet := r.quietFor(); {
			case quiet >= idle && r.mayIdle:
				// Frozen first, so that it stays so if the save fails.
				err := r.setFrozen(ctx, true)
				if err == nil {
					err = m.pause(ctx, b, fmt.Sprintf("it was idle for %s", idle))
				}
				wait = max(10*idle, time.Minute)
				return err
			case quiet >= idle/2:
				return r.setFrozen(ctx, true)
			}
			return nil
		})
	}
}

// armDeadline sets the timer for the record's deadline. The box's mu is held.
func (m *Manager) armDeadline(b *box) {
	if b.deadline != nil {
		b.deadline.Stop()
		b.deadline = nil
	}
	m.armLease(b, 0)
	rec := b.record
	// A sandbox that its timeout would pause has nothing to wait for while paused.
	due := rec.State == api.Running || rec.State == api.Paused && rec.OnTimeout != api.OnTimeoutPause
	if due && !rec.ExpiresAt.IsZero() {
		b.deadline = time.AfterFunc(time.Until(rec.ExpiresAt), func() { m.expire(b, rec.ExpiresAt) })
	}
}

// expire names the deadline that it was set for, so that it cannot end a later run.
func (m *Manager) expire(b *box, deadline time.Time) {
	ctx := context.Background()
	if b.acquire(m.open, b.op) != nil {
		return
	}
	defer b.op.unlock()
	rec := b.snapshot()
	if !rec.ExpiresAt.Equal(deadline) {
		return
	}
	reason := fmt.Sprintf("its timeout of %s ran out", rec.timeout())
	var err error
	if rec.OnTimeout != api.OnTimeoutPause {
		err = m.stop(ctx, b, reason)
	} else if r := b.currentRun(); r != nil {
		// Without a save, it must still stop computing, and must not lose its memory.
		if err = m.pause(ctx, b, reason); err != nil && b.currentRun() == r {
			_ = r.setFrozen(ctx, true)
		}
	}
	if err != nil {
		slog.Error("at a sandbox's timeout", "id", b.id, "error", err)
	}
}

// renewAfterFailedPause gives a new deadline, as a wake does, to a sandbox that its
// timeout could only freeze. Once thawed, it would otherwise have none.
func (m *Manager) renewAfterFailedPause(ctx context.Context, b *box, r *run) {
	rec, now := b.snapshot(), time.Now().UTC()
	if !r.frozen.Load() || rec.OnTimeout != api.OnTimeoutPause || rec.ExpiresAt.IsZero() || rec.ExpiresAt.After(now) {
		return
	}
	rec.ExpiresAt = now.Add(rec.timeout())
	_ = m.persist(ctx, b, rec) // the disk may still be full; the next daemon would then pause it at once
	m.publish(b, rec, r)
}

func (r record) timeout() time.Duration { return time.Duration(r.Limits.TimeoutMS) * time.Millisecond }
