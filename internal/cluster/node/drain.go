//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/cluster"
)

const (
	movesAtOnce = 4
	// retryDrain spaces out the attempts of a cordoned node, each of which may pause its sandboxes.
	retryDrain = 15 * time.Second
	// lastRounds allows, at a stop, for the sandboxes that are made during a round.
	lastRounds = 3
)

// move hands a sandbox to the cluster, with its memory. After a failure it is still this node's.
func (n *Node) move(ctx context.Context, id string) error {
	t, here := n.sandboxes.Lasting(id)
	switch {
	case !here:
		return nil
	case !isMovable(t):
		return api.Errorf(api.Unsupported, "it uses shares or volumes of this node")
	case t.ImageDigest != "" && t.State != api.Archived:
		// This may be slow, and shows that the bucket answers, before any caller is held up.
		if _, err := n.sandboxes.PublishImage(ctx, t.ImageDigest); err != nil {
			return err
		}
	}
	reopen, err := n.doors.shut(ctx, id)
	if err != nil {
		return err
	}
	defer n.arrived.Store(true) // if it stays, so do its schedules
	defer reopen()
	n.doors.clear(ctx, id)
	n.schedules.Release(id)
	if t, here = n.sandboxes.Lasting(id); !here {
		return nil
	}
	running := t.State == api.Running || t.State == api.Starting
	if err = n.flush(ctx); err == nil && t.State != api.Archived { // an archived sandbox must have its row
		_, err = n.sandboxes.Archive(ctx, id)
	}
	if err == nil {
		// The next node's meter goes on from this one's last word.
		err = errors.Join(n.flush(ctx), n.Ask(ctx, n.sandboxes.Meter.StoreClosed))
	}
	if err == nil {
		err = n.offer(ctx, id, true, running)
	}
	if err == nil {
		slog.Info("handed a sandbox over", "id", id)
		return n.sandboxes.Forget(unfenced(ctx), id)
	}
	if running && !n.stopping.Load() {
		err = errors.Join(err, n.wake(ctx, id))
	}
	return err
}

func (n *Node) eachSandbox(do func(id string) error) error {
	ids := n.sandboxes.IDs()
	failures := make([]error, len(ids))
	var group errgroup.Group
	group.SetLimit(movesAtOnce)
	for i, id := range ids {
		group.Go(func() error {
			if err := do(id); err != nil {
				failures[i] = fmt.Errorf("sandbox %s: %w", id, err)
			}
			return nil
		})
	}
	return errors.Join(group.Wait(), errors.Join(failures...))
}

// drainIfCordoned leaves sandboxes running for as long as they have nowhere to go.
func (n *Node) drainIfCordoned(ctx context.Context) error {
	wanted := func() bool { return n.cordoned.Load() && !n.stopping.Load() }
	if !wanted() || len(n.sandboxes.IDs()) == 0 {
		return nil
	}
	others, err := n.others(ctx)
	if err == nil && others.Place() == nil {
		return errors.New("no other node is ready, so the sandboxes stay")
	}
	if err == nil {
		err = n.eachSandbox(func(id string) error {
			if !wanted() {
				return nil
			}
			return n.move(ctx, id)
		})
	}
	if err != nil {
		cluster.Sleep(ctx, retryDrain)
	}
	return err
}

// Drain moves all sandboxes away before the daemon ends. Those that cannot go are paused
// on this node's disk, since a pod's end takes all its processes with it.
func (n *Node) Drain() {
	ctx := n.alive
	n.stopping.Store(true)
	slog.Info("draining", "sandboxes", len(n.sandboxes.IDs()))
	err := n.renew(ctx)
	for round := 0; round < lastRounds && err == nil; round++ {
		n.awaitCreates()
		err = n.eachSandbox(func(id string) error { return n.move(ctx, id) })
	}
	if err == nil {
		return
	}
	n.awaitCreates()
	slog.Warn("pausing the sandboxes that could not be moved", "error", err)
	err = n.eachSandbox(func(id string) (err error) {
		if t, _ := n.sandboxes.Lasting(id); t.State == api.Running || t.State == api.Frozen {
			_, _ = n.doors.shut(ctx, id) // for good, or a call would wake it
			n.doors.clear(ctx, id)
			_, err = n.sandboxes.Pause(ctx, id)
		}
		return err
	})
	if err != nil {
		slog.Error("pausing", "error", err)
	}
	_ = n.flush(ctx) // or else the next daemon does
}

// awaitCreates ends within a minute, as each create does.
func (n *Node) awaitCreates() {
	for n.creating.Load() > 0 && cluster.Sleep(n.alive, 20*time.Millisecond) {
	}
}
