//go:build linux

package node

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/internal/cluster"
	"github.com/paddock-sandbox/paddock/internal/e2b/envd"
)

const (
	// callGrace is how long the calls in progress may hold up a move, and cutGrace how long they then have to end.
	callGrace = 10 * time.Second
	cutGrace  = 2 * time.Second
)

// doors keep calls from a sandbox while it changes hands. They wait, and then
// find it here or are sent on, so that none is told that the sandbox is gone.
type doors struct {
	mu   sync.Mutex
	byID map[string]*door
}

type door struct {
	calls map[*call]struct{}
	// reopened is set while the door is shut.
	reopened chan struct{}
}

type call struct {
	cut context.CancelCauseFunc
	// resumable is set once the call has become a stream that can go on from another node.
	resumable atomic.Bool
}

// whenOpen waits for the door to be open, and runs do before it can be shut.
func (d *doors) whenOpen(ctx context.Context, id string, do func(*door)) error {
	for {
		var reopened chan struct{}
		d.with(id, func(found *door) {
			if reopened = found.reopened; reopened == nil {
				do(found)
			}
		})
		if reopened == nil {
			return nil
		}
		select {
		case <-reopened:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// with keeps only the doors that are in use.
func (d *doors) with(id string, do func(*door)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.byID == nil {
		d.byID = map[string]*door{}
	}
	if d.byID[id] == nil {
		d.byID[id] = &door{calls: map[*call]struct{}{}}
	}
	found := d.byID[id]
	if do(found); len(found.calls) == 0 && found.reopened == nil {
		delete(d.byID, id)
	}
}

func (d *doors) enter(ctx context.Context, id string, c *call) (leave func(), err error) {
	err = d.whenOpen(ctx, id, func(found *door) { found.calls[c] = struct{}{} })
	return func() { d.with(id, func(found *door) { delete(found.calls, c) }) }, err
}

// shut is for one caller at a time. Calls that are inside go on.
func (d *doors) shut(ctx context.Context, id string) (reopen func(), err error) {
	reopened := make(chan struct{})
	err = d.whenOpen(ctx, id, func(found *door) { found.reopened = reopened })
	return func() {
		d.with(id, func(found *door) { found.reopened = nil })
		close(reopened)
	}, err
}

func (d *doors) isShut(id string) (shut bool) {
	d.with(id, func(found *door) { shut = found.reopened != nil })
	return shut
}

// clear ends the calls behind a shut door: at once those that lose nothing by it, and the rest after a while.
func (d *doors) clear(ctx context.Context, id string) {
	for began, left := time.Now(), 0; time.Since(began) < callGrace+cutGrace; {
		d.with(id, func(found *door) {
			left = len(found.calls)
			for c := range found.calls {
				if c.resumable.Load() || time.Since(began) > callGrace {
					c.cut(envd.ErrMoving)
				}
			}
		})
		if left == 0 || !cluster.Sleep(ctx, 10*time.Millisecond) {
			return
		}
	}
}
