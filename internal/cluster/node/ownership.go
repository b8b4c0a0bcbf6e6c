//go:build linux

package node

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/cluster"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
)

const (
	saveVersion = 1
	// offerPatience is the wait for a sandbox that is busy. The next round comes back to it.
	offerPatience = 100 * time.Millisecond
	unownedSample = 32
	takenPerRound = 8
	// A sandbox without an owner waits so long for a node with its image, and then so long for one with room.
	waitForImage = 2 * cluster.Tick
	waitForRoom  = 10 * cluster.Tick
)

// save is what a node needs to take over a sandbox that is at rest.
type save struct {
	Version int           `json:"version"`
	Row     store.Sandbox `json:"row"`
	// Running is set if it was paused only to be moved.
	Running bool `json:"running,omitempty"`
}

// isMovable reports whether a sandbox can go to another node by itself.
func isMovable(t sandbox.Tenant) bool { return len(t.Shares)+len(t.Volumes) == 0 }

type unfencedKey struct{}

// unfenced is for the changes that follow what the cluster's store has just said.
func unfenced(ctx context.Context) context.Context {
	return context.WithValue(ctx, unfencedKey{}, true)
}

// Hold is the fence.
func (n *Node) Hold(ctx context.Context, id string) error {
	if ctx.Value(unfencedKey{}) != nil {
		return nil
	}
	if t, _ := n.sandboxes.Lasting(id); hasTeamVolumes(t) && t.State == api.Archived {
		if held, err := n.takeVolumes(ctx, t.Team); !held {
			return cmp.Or[error](err, api.Errorf(api.Unavailable, "the volumes of sandbox %s have gone to another node", id).WithHint("Try again."))
		}
	}
	n.noteRest(id, false)
	defer n.Changed(id) // to be offered again, if it stays at rest
	held, err := cluster.Get(ctx, n.Member, func(ctx context.Context) (bool, error) { return n.Store.Hold(ctx, n.ID, id) })
	if err == nil && !held {
		n.settleSoon(id)
		return api.Errorf(api.Unavailable, "sandbox %s has gone to another node", id).WithHint("Try again.")
	}
	return err
}

func (n *Node) noteRest(id string, atRest bool) {
	r := &n.reports
	r.mu.Lock()
	defer r.mu.Unlock()
	if !atRest {
		delete(r.offered, id)
	} else if !r.offered[id] {
		r.offered[id] = false
	}
}

// offerArchived lets the cluster give archived sandboxes to others, should this node be lost.
func (n *Node) offerArchived(ctx context.Context) (err error) {
	var due []string
	n.reports.mu.Lock()
	for id, done := range n.reports.offered {
		if !done {
			due = append(due, id)
		}
	}
	n.reports.mu.Unlock()
	for _, id := range due {
		brief, cancel := context.WithTimeout(ctx, offerPatience)
		failure := n.offer(brief, id, false, false)
		if cancel(); !errors.Is(failure, context.DeadlineExceeded) && !api.IsKind(failure, api.Conflict) && !api.IsKind(failure, api.NotFound) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

// offer holds the sandbox's lock, as Hold's caller does, so the two never cross.
func (n *Node) offer(ctx context.Context, id string, release, running bool) error {
	return n.sandboxes.WhileArchived(ctx, id, func(row store.Sandbox) error {
		packed, err := n.Secret.Pack(id, save{saveVersion, row, running})
		if err == nil {
			err = n.writeOffer(ctx, id, packed, release)
		}
		if err == nil {
			n.reports.mu.Lock()
			defer n.reports.mu.Unlock()
			n.reports.offered[id] = true
		}
		return err
	})
}

func (n *Node) writeOffer(ctx context.Context, id string, packed json.RawMessage, release bool) error {
	made, err := cluster.Get(ctx, n.Member, func(ctx context.Context) (bool, error) { return n.Store.Offer(ctx, n.ID, id, packed, release) })
	if err == nil && !made {
		n.settleSoon(id)
		return api.Errorf(api.Conflict, "sandbox %s is no longer this node's", id)
	}
	return err
}

// Settled reports whether a sandbox is here, and not about to leave.
func (n *Node) Settled(id string) bool {
	_, here := n.sandboxes.Lasting(id)
	return here && !n.doors.isShut(id)
}

func (n *Node) settleSoon(id string) {
	go n.attempt("following the cluster's record of a sandbox", func(ctx context.Context) error {
		<-n.started
		_, err := n.settle(ctx, id, false)
		if err != nil {
			n.behind.Store(true)
		}
		return err
	})
}

// settle makes this node agree with a sandbox's row, and reports whether the
// sandbox is then here. With take, it takes one that waits for an owner.
func (n *Node) settle(ctx context.Context, id string, take bool) (here bool, err error) {
	reopen, err := n.doors.shut(ctx, id)
	if err != nil {
		return false, err
	}
	defer n.arrived.Store(true) // a firing may have found the door shut
	defer reopen()
	ctx = unfenced(n.alive) // no caller's leaving may cut this short
	t, here := n.sandboxes.Lasting(id)
	row, err := n.Placement(ctx, id)
	if err != nil {
		return false, err
	}
	mine := row != nil && row.Node == n.ID
	switch {
	case here && mine && row.State == store.Killed:
		slog.Info("removing a sandbox that was killed while this node was lost", "id", id)
		n.doubt(id)
		defer n.dropDestroyed(ctx, t)
		return false, n.sandboxes.Remove(ctx, id, true)
	case here && (mine || row == nil && t.State != api.Archived):
		return true, nil
	case here:
		slog.Info("forgetting a sandbox that has gone to another node", "id", id)
		n.schedules.Release(id)
		if err := n.sandboxes.Forget(ctx, id); err != nil {
			return false, err
		}
	case mine && row.Save == nil:
		n.doubt(id)
	}
	if row == nil || row.Save == nil || !mine && (row.Node != "" || !take || n.isDraining()) {
		return false, nil
	}
	if err := n.Secret.Unpack(id, row.Details, &t); err != nil || !hasTeamVolumes(t) {
		return n.take(ctx, id)
	}
	leave, err := n.admitToVolumes(ctx, t.Team, &call{cut: func(error) {}})
	if leave == nil {
		return false, err
	}
	defer leave()
	if here, err = n.take(ctx, id); here {
		err = errors.Join(err, n.Hold(n.alive, id)) // no other node could wake it, should this one be lost
	}
	return here, err
}

// take comes only once any older copy here is gone, which could otherwise pass the fence.
func (n *Node) take(ctx context.Context, id string) (bool, error) {
	packed, err := cluster.Get(ctx, n.Member, func(ctx context.Context) (json.RawMessage, error) { return n.Store.Take(ctx, n.ID, id) })
	if packed == nil {
		return false, err
	}
	var s save
	if err = n.Secret.Unpack(id, packed, &s); err == nil && s.Version != saveVersion {
		err = api.Errorf(api.Unsupported, "sandbox %s was saved by a newer Paddock", id)
	}
	if err == nil {
		_, err = n.sandboxes.AdoptRow(ctx, s.Row)
	}
	if err != nil {
		return false, errors.Join(err, n.writeOffer(ctx, id, packed, true))
	}
	slog.Info("took over a sandbox", "id", id)
	if n.doubt(id); s.Running {
		go n.attempt("waking a sandbox that has moved here", func(ctx context.Context) error { return n.wake(ctx, id) })
	}
	return true, nil
}

// wake does what any call would, and so undoes no pause that the sandbox's holder has asked for since.
func (n *Node) wake(ctx context.Context, id string) error {
	if t, here := n.sandboxes.Lasting(id); !here || t.Suspended() {
		return nil
	}
	_, release, err := n.sandboxes.RunningAgent(ctx, id)
	if err == nil {
		release()
	}
	return err
}

// takeUnowned shares out, with no one in charge, what drained and lost nodes have left.
func (n *Node) takeUnowned(ctx context.Context) error {
	if n.isDraining() {
		return nil
	}
	rows, err := cluster.Get(ctx, n.Member, func(ctx context.Context) ([]store.Placement, error) { return n.Store.Unowned(ctx, unownedSample) })
	seen, taken := map[string]time.Time{}, 0
	for _, row := range rows {
		if seen[row.ID] = n.unownedSince[row.ID]; seen[row.ID].IsZero() {
			seen[row.ID] = time.Now()
		}
		var t sandbox.Tenant
		_ = n.Secret.Unpack(row.ID, row.Details, &t) // taking it says what is wrong
		switch {
		case taken >= takenPerRound || time.Since(seen[row.ID]) < n.reluctance(t):
		case hasTeamVolumes(t) && !n.holdsVolumes(t.Team):
			n.fetchVolumesSoon(t.Team)
		default:
			here, failure := n.settle(ctx, row.ID, true)
			if err = errors.Join(err, failure); here {
				taken++
			}
		}
	}
	n.unownedSince = seen
	return err
}

// reluctance is how long this node leaves a sandbox to better ones.
func (n *Node) reluctance(t sandbox.Tenant) time.Duration {
	switch {
	case !cluster.HasRoom(n.load()):
		return waitForRoom
	case !n.sandboxes.Images.Has(t.ImageDigest):
		return waitForImage
	}
	return 0
}
