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
	agent *guestclient.Client
	// held ends when the daemon lets go of the guest.
	held   context.Context
	detach func()
	// killedFor is why the daemon killed the guest, if it did.
	killedFor atomic.Pointer[string]
}

// attach takes over guest.
func attach(guest driver.Guest, token string) (*run, error) {
	l, err := link.Attach(guest.Link(), nil)
	if err != nil {
		return nil, errors.Join(err, guest.Close())
	}
	held, cancel := context.WithCancel(context.Background())
	r := &run{guest: guest, link: l, held: held}
	r.detach = sync.OnceFunc(func() {
		cancel()
		l.Close()
		_ = guest.Close()
	})
	r.agent = guestclient.New(func(ctx context.Context) (net.Conn, error) { return l.Dial(ctx, wire.Port) }, token)
	return r, nil
}

func (r *run) ended() bool {
	select {
	case <-r.guest.Done():
		return true
	default:
		return false
	}
}

// awaitAgent knocks until a new guest's agent listens.
func (r *run) awaitAgent(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-r.guest.Done():
			cancel()
		case <-ctx.Done():
		}
	}()
	for started := time.Now(); ctx.Err() == nil; {
		if _, err := r.agent.Hello(ctx); !api.IsKind(err, api.Unavailable) && ctx.Err() == nil {
			return err
		}
		time.Sleep(min(time.Millisecond+time.Since(started)/32, 100*time.Millisecond))
	}
	if r.ended() {
		return api.Errorf(api.Unavailable, "the sandbox did not start: %s", r.guest.Reason()).WithHint("Run `paddock doctor`.")
	}
	return ctx.Err()
}

// watch follows a guest until it ends, runs out of time or memory, or is let go of.
func (m *Manager) watch(b *box, r *run, rec record) {
	// change acts on the sandbox if this is still its run.
	change := func(act func(ctx context.Context) error) {
		if b.op.acquire(r.held) != nil {
			return
		}
		defer b.op.unlock()
		if b.currentRun() != r {
			return
		}
		if err := act(context.Background()); err != nil {
			slog.Error("ending a sandbox", "id", b.id, "error", err)
		}
	}
	m.watchers.Go(func() {
		var expired <-chan time.Time
		if !rec.ExpiresAt.IsZero() {
			expired = time.After(time.Until(rec.ExpiresAt))
		}
		select {
		case <-r.held.Done():
		case <-r.guest.Done():
			change(func(ctx context.Context) error { m.noticeCrash(ctx, b); return nil })
		case <-expired:
			timeout := time.Duration(rec.Limits.TimeoutMS) * time.Millisecond
			change(func(ctx context.Context) error {
				return m.stop(ctx, b, fmt.Sprintf("its timeout of %s ran out", timeout))
			})
		}
	})
	m.watchers.Go(func() {
		rec.Group.WatchMemory(r.held, r.guest, func(ctx context.Context, reason string) error {
			_, err := r.agent.KillLargest(ctx, reason)
			return err
		}, func(reason string) {
			// Memory is growing: the guest cannot be left to wait for the lock.
			if r.held.Err() == nil {
				r.killedFor.Store(&reason)
				r.guest.Kill()
			}
		})
	})
}

// noticeCrash moves a sandbox whose guest has ended to Crashed. The caller holds op.
func (m *Manager) noticeCrash(ctx context.Context, b *box) {
	r := b.currentRun()
	if r == nil || !r.ended() {
		return
	}
	reason := r.guest.Reason()
	if killedFor := r.killedFor.Load(); killedFor != nil {
		reason = *killedFor
	}
	if err := m.crash(ctx, b, reason); err != nil {
		slog.Error("clearing up after a crash", "id", b.id, "error", err)
	}
}

func (m *Manager) crash(ctx context.Context, b *box, reason string) error {
	if rec := b.snapshot(); rec.Group != nil && rec.Group.OOMKilled() {
		reason = fmt.Sprintf("it ran out of memory (limit %d MiB)", rec.Limits.MemoryBytes>>20)
	}
	slog.Warn("sandbox crashed", "id", b.id, "reason", reason)
	return m.settle(ctx, b, api.Crashed, reason)
}
