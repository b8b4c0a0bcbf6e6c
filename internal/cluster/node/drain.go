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

// parcel is a sandbox that is to leave. Its door is shut.
type parcel struct {
	id      string
	running bool
	reopen  func()
}

// move hands a sandbox to the cluster, with its memory. After a failure it is still this node's.
func (n *Node) move(ctx context.Context, id string) error {
	// A sandbox that is archived, and whose volumes have gone, is only left over from their move.
	if t, _ := n.sandboxes.Lasting(id); !isMovable(t) && (!hasTeamVolumes(t) || t.State != api.Archived || n.holdsVolumes(t.Team)) {
		return api.Errorf(api.Unsupported, "it uses shares or volumes of this node")
	}
	p, err := n.pack(ctx, id)
	return errors.Join(err, n.handOver(ctx, p, err))
}

// pack archives a sandbox. The parcel goes to handOver, even after a failure.
func (n *Node) pack(ctx context.Context, id string) (*parcel, error) {
	t, here := n.sandboxes.Lasting(id)
	if !here {
		return nil, nil
	}
	if t.ImageDigest != "" && t.State != api.Archived {
		// This may be slow, and shows that the bucket answers, before any caller is held up.
		if _, err := n.sandboxes.PublishImage(ctx, t.ImageDigest); err != nil {
			return nil, err
		}
	}
	reopen, err := n.doors.shut(ctx, id)
	if err != nil {
		return nil, err
	}
	n.doors.clear(ctx, id)
	n.schedules.Release(id)
	if t, here = n.sandboxes.Lasting(id); !here {
		reopen()
		return nil, nil
	}
	if err = n.flush(ctx); err == nil && t.State != api.Archived { // an archived sandbox must have its row
		_, err = n.sandboxes.Archive(ctx, id)
	}
	if err == nil {
		// The next node's meter goes on from this one's last word.
		err = errors.Join(n.flush(ctx), n.Ask(ctx, n.sandboxes.Meter.StoreClosed))
	}
	return &parcel{id, t.State == api.Running || t.State == api.Starting, reopen}, err
}

// handOver gives a parcel up, or after an earlier failure has it go on here. It returns only its own failures.
func (n *Node) handOver(ctx context.Context, p *parcel, earlier error) (err error) {
	if p == nil {
		return nil
	}
	defer n.arrived.Store(true) // if it stays, so do its schedules
	defer p.reopen()
	if earlier == nil {
		if err = n.offer(ctx, p.id, true, p.running); err == nil {
			slog.Info("handed a sandbox over", "id", p.id)
			return n.sandboxes.Forget(unfenced(ctx), p.id)
		}
	}
	if p.running && !n.stopping.Load() {
		err = errors.Join(err, n.wake(ctx, p.id))
	}
	return err
}

// moveAll does nothing more once wanted reports false.
func (n *Node) moveAll(ctx context.Context, wanted func() bool) error {
	while := func(move func(context.Context, string) error) func(string) error {
		return func(name string) error {
			if !wanted() {
				return nil
			}
			return move(ctx, name)
		}
	}
	// Volumes may take all the time that there is, so the sandboxes that need none go first.
	var free, tied []string
	for _, id := range n.sandboxes.IDs() {
		if t, _ := n.sandboxes.Lasting(id); isMovable(t) {
			free = append(free, id)
		} else {
			tied = append(tied, id)
		}
	}
	return errors.Join(
		each(free, "sandbox", while(n.move)),
		each(n.homes.On(n.ID), "the volumes of team", while(n.moveVolumes)),
		each(tied, "sandbox", while(n.move)))
}

func each(names []string, kind string, do func(name string) error) error {
	failures := make([]error, len(names))
	var group errgroup.Group
	group.SetLimit(movesAtOnce)
	for i, name := range names {
		group.Go(func() error {
			if err := do(name); err != nil {
				failures[i] = fmt.Errorf("%s %s: %w", kind, name, err)
			}
			return nil
		})
	}
	return errors.Join(group.Wait(), errors.Join(failures...))
}

// drainIfCordoned leaves sandboxes running for as long as they have nowhere to go.
func (n *Node) drainIfCordoned(ctx context.Context) error {
	wanted := func() bool { return n.cordoned.Load() && !n.stopping.Load() }
	if !wanted() || n.isEmpty() {
		return nil
	}
	others, err := n.others(ctx)
	if err == nil && others.Place() == nil {
		return errors.New("no other node is ready, so the sandboxes stay")
	}
	if err == nil {
		err = n.moveAll(ctx, wanted)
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
		err = n.moveAll(ctx, func() bool { return true })
	}
	if err == nil {
		return
	}
	n.awaitCreates()
	slog.Warn("pausing the sandboxes that could not be moved", "error", err)
	err = each(n.sandboxes.IDs(), "sandbox", func(id string) (err error) {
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
