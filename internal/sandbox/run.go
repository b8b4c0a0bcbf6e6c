//go:build linux

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/guest/guestclient"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
	"github.com/paddock-sandbox/paddock/internal/link"
)

// run is this daemon's hold on one running guest. Whatever happens to a guest
// names its run, so that it cannot end a later one.
type run struct {
	guest driver.Guest
	link  *link.Link
	gate  *gate
	agent *guestclient.Client
	gauge *gauge
	// remeter follows a freeze or a thaw.
	remeter func()
	// held ends when the daemon lets go of the guest.
	held   context.Context
	detach func()
	// killedFor is why the daemon killed the guest, if it did.
	killedFor atomic.Pointer[string]
	use       activity
	frozen    atomic.Bool // written under op
	// overBudget is set while it is frozen in place of a pause for its team's budget.
	overBudget atomic.Bool
	mayIdle    bool // set before it is watched

	// The box's op guards the rest.
	cpuTime time.Duration // as of cpuAt
	cpuAt   time.Time
	// pinInDoubt is set if the guest may still write to a layer that was pinned.
	pinInDoubt bool
}

// attach takes over guest.
func (m *Manager) attach(b *box, rec record, guest driver.Guest) (*run, error) {
	gate, err := m.openGate(b, rec.Network)
	if err != nil {
		return nil, errors.Join(err, guest.Close())
	}
	l, err := link.Attach(guest.Link(), gate)
	if err != nil {
		m.closeGate(gate)
		return nil, errors.Join(err, guest.Close())
	}
	held, cancel := context.WithCancel(context.Background())
	r := &run{guest: guest, link: l, gate: gate, held: held, cpuAt: time.Now()}
	r.gauge, r.remeter = newGauge(b.runDir(), rec.Group, guest, l), func() { m.meterState(b) }
	r.use.touch()
	r.detach = sync.OnceFunc(func() {
		cancel()
		l.Close()
		m.closeGate(gate)
		_ = guest.Close()
	})
	r.agent = r.agentFor(rec.Token)
	b.latest.Store(r)
	context.AfterFunc(held, func() { b.latest.CompareAndSwap(r, nil) })
	return r, nil
}

func (r *run) agentFor(token string) *guestclient.Client {
	return guestclient.New(func(ctx context.Context) (net.Conn, error) { return r.use.stream(r.link.Dial(ctx, wire.Port)) }, token)
}

// kill ends the guest at once, without waiting for any lock.
func (r *run) kill(reason string) {
	if r.held.Err() == nil {
		r.killedFor.Store(&reason)
		r.guest.Kill()
	}
}

func (r *run) ended() bool {
	select {
	case <-r.guest.Done():
		return true
	default:
		return false
	}
}

// endReason says why a guest has ended.
func (r *run) endReason() string {
	if killedFor := r.killedFor.Load(); killedFor != nil {
		return *killedFor
	}
	return r.guest.Reason()
}

// untilEnd returns a context that ends with the guest. Whoever calls the agent while
// holding op needs one: a dead guest's link is silent, and is closed only under op.
func (r *run) untilEnd(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		select {
		case <-r.guest.Done():
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

// awaitAgent knocks until a new guest's agent listens.
func (r *run) awaitAgent(ctx context.Context, knock func(context.Context) error) error {
	ctx, cancel := r.untilEnd(ctx)
	defer cancel()
	for started := time.Now(); ctx.Err() == nil; {
		if err := knock(ctx); !api.IsKind(err, api.Unavailable) && ctx.Err() == nil {
			return err
		}
		time.Sleep(min(time.Millisecond+time.Since(started)/32, 100*time.Millisecond))
	}
	if r.ended() {
		return api.Errorf(api.Unavailable, "the sandbox did not start: %s", r.endReason()).WithHint("Run `paddock doctor`.")
	}
	return ctx.Err()
}

// watch follows a guest until it ends or is let go of.
func (m *Manager) watch(b *box, r *run, rec record) {
	_, canSave := r.guest.(driver.Saver)
	r.mayIdle = rec.IdleMS > 0 && canSave
	m.memory.started(b.id, r.guest, b, r)
	m.watchers.Go(func() {
		select {
		case <-r.held.Done():
		case <-r.guest.Done():
			m.changeRun(b, r, func(ctx context.Context) error { m.noticeCrash(ctx, b); return nil })
		}
	})
	m.watchers.Go(func() {
		rec.Group.WatchMemory(r.held, r.gauge, func(ctx context.Context, reason string) error {
			_, err := r.agent.KillLargest(ctx, reason)
			return err
		}, r.kill)
	})
	if rec.IdleMS > 0 {
		m.watchers.Go(func() { m.watchIdle(b, r, time.Duration(rec.IdleMS)*time.Millisecond) })
	}
}

// changeRun acts on the sandbox for the daemon's own reasons, if r is still its run.
func (m *Manager) changeRun(b *box, r *run, act func(ctx context.Context) error) {
	if b.op.acquire(r.held) != nil {
		return
	}
	defer b.op.unlock()
	if b.currentRun() != r {
		return
	}
	if err := act(context.Background()); err != nil {
		slog.Error("changing a sandbox's state", "id", b.id, "error", err)
	}
}

// noticeCrash moves a sandbox whose guest has ended to Crashed. The caller holds op.
func (m *Manager) noticeCrash(ctx context.Context, b *box) {
	r := b.currentRun()
	if r == nil || !r.ended() {
		return
	}
	if err := m.crash(ctx, b, r.endReason()); err != nil {
		slog.Error("clearing up after a crash", "id", b.id, "error", err)
	}
}

func (m *Manager) crash(ctx context.Context, b *box, reason string) error {
	if rec := b.snapshot(); rec.Group != nil && rec.Group.OOMKilled() {
		reason = fmt.Sprintf("%s (limit %d MiB)", api.ReasonOverMemory, rec.Limits.MemoryBytes>>20)
	}
	slog.Warn("sandbox crashed", "id", b.id, "reason", reason)
	return m.settle(ctx, b, api.Crashed, reason)
}
