//go:build linux

package node

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/cluster"
	"github.com/paddock-sandbox/paddock/internal/saved"
	"github.com/paddock-sandbox/paddock/internal/team"
)

const (
	// reservationTerm outlasts any create. It frees what a node that died had reserved.
	reservationTerm = 2 * time.Minute
	// longestBackoff parts two nodes that each wait for the other's reservation.
	longestBackoff = 200 * time.Millisecond
)

// Reserve admits something new under a team's quota, over all nodes. In an outage it admits nothing.
func (n *Node) Reserve(ctx context.Context, t api.Team, want api.Resources, held func() api.Resources) (release func(), err error) {
	if !team.Limited(t, want) {
		return func() {}, n.Ask(ctx, func(context.Context) error { return nil })
	}
	id := saved.NewID()
	for {
		inDoubt, err := n.tryToReserve(ctx, id, t, want, held)
		if err != nil {
			return nil, err
		}
		if !inDoubt {
			return sync.OnceFunc(func() {
				if n.flush(ctx) == nil { // it counts one way or the other at every moment
					n.unreserve(ctx, id, t)
				}
			}), nil
		}
		if !cluster.Sleep(ctx, rand.N(longestBackoff)) {
			return nil, ctx.Err()
		}
	}
}

// tryToReserve reads the reservations before the holdings, so that it misses nothing that goes from one to the other.
func (n *Node) tryToReserve(ctx context.Context, id string, t api.Team, want api.Resources, held func() api.Resources) (inDoubt bool, err error) {
	n.reserving.Lock()
	defer n.reserving.Unlock()
	var pending []api.Resources
	var have api.Resources
	err = n.Ask(ctx, func(ctx context.Context) (err error) {
		if pending, err = n.Store.Reserve(ctx, id, t.Name, want, reservationTerm); err == nil {
			have, err = n.Store.SandboxesHeld(ctx, t.Name)
		}
		return err
	})
	if err == nil {
		err = n.CatchUp(ctx)
	}
	if err == nil {
		rest := held()
		have.Snapshots, have.Templates, have.Volumes, have.Secrets = rest.Snapshots, rest.Templates, rest.Volumes, rest.Secrets
		inDoubt, err = team.Admit(t, want, func() api.Resources { return have }, pending)
	}
	if err != nil || inDoubt {
		n.unreserve(ctx, id, t)
	}
	return inDoubt, err
}

func (n *Node) unreserve(ctx context.Context, id string, t api.Team) {
	_ = n.Ask(ctx, func(ctx context.Context) error { return n.Store.Unreserve(ctx, id, t.Name) }) // or else it expires
}
