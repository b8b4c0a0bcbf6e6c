//go:build linux

package node

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/cluster"
	"github.com/paddock-sandbox/paddock/internal/e2b"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
)

const (
	reportsPerWrite = 200
	// gatherTime lets the steps of one change become one report. No request waits for it.
	gatherTime = 50 * time.Millisecond
)

// reports is how far the cluster's rows are behind this node's sandboxes.
type reports struct {
	changed chan struct{}
	// writing is held across a write. Callers that queue for it share the next one.
	writing sync.Mutex
	// sent has a digest of the last report of each sandbox that has a row. Writing guards it.
	sent map[string][sha256.Size]byte

	mu    sync.Mutex
	dirty map[string]struct{}
	// offered is false for an archived sandbox that other nodes cannot take yet.
	offered map[string]bool
}

func newReports() reports {
	return reports{changed: make(chan struct{}, 1), sent: map[string][sha256.Size]byte{}, dirty: map[string]struct{}{}, offered: map[string]bool{}}
}

// Changed has a sandbox reported soon.
func (n *Node) Changed(id string) {
	r := &n.reports
	r.mu.Lock()
	r.dirty[id] = struct{}{}
	r.mu.Unlock()
	select {
	case r.changed <- struct{}{}:
	default: // it has been told already
	}
}

// doubt has sandboxes reported even if they seem not to have changed, and their rows removed if they are not here.
func (n *Node) doubt(ids ...string) {
	n.reports.writing.Lock()
	defer n.reports.writing.Unlock()
	for _, id := range ids {
		n.reports.sent[id] = [sha256.Size]byte{}
		n.Changed(id)
	}
}

func (n *Node) keepReporting() {
	for failing := false; ; {
		select {
		case <-n.alive.Done():
			return
		case <-n.reports.changed:
			cluster.Sleep(n.alive, gatherTime)
		}
		if failing {
			failing = !cluster.Sleep(n.alive, cluster.Tick) || n.flush(n.alive) != nil
		} else {
			failing = !n.attempt("reporting sandboxes", n.flush)
		}
	}
}

// flush returns once all changes before the call are in the cluster's store. After a failure they are tried again.
func (n *Node) flush(ctx context.Context) error {
	r := &n.reports
	r.writing.Lock()
	defer r.writing.Unlock()
	r.mu.Lock()
	ids := slices.Sorted(maps.Keys(r.dirty))
	clear(r.dirty)
	r.mu.Unlock()
	var failure error
	for some := range slices.Chunk(ids, reportsPerWrite) {
		if err := n.write(ctx, some); err != nil {
			failure = err
			for _, id := range some {
				r.sent[id] = [sha256.Size]byte{} // it may have been written all the same
				n.Changed(id)
			}
		}
	}
	return failure
}

func (n *Node) write(ctx context.Context, ids []string) error {
	r := &n.reports
	var batch []store.Report
	for _, id := range ids {
		t, here := n.sandboxes.Lasting(id)
		n.noteRest(id, here && t.State == api.Archived && isMovable(t))
		last, known := r.sent[id]
		if !here {
			if delete(r.sent, id); known {
				batch = append(batch, store.Report{Placement: store.Placement{ID: id}, Gone: true})
			}
			continue
		}
		if t.State == api.Frozen {
			t.State = api.Running // a thaw is not reported, so that it stays quick
		}
		plain, err := json.Marshal(t)
		if r.sent[id] = sha256.Sum256(plain); r.sent[id] == last {
			continue
		}
		report, packing := Describe(n.Secret, t)
		if err := errors.Join(err, packing); err != nil {
			return err
		}
		if last != ([sha256.Size]byte{}) {
			report.Marks = nil
		}
		batch = append(batch, report)
	}
	if len(batch) == 0 {
		return nil
	}
	refused, err := cluster.Get(ctx, n.Member, func(ctx context.Context) ([]string, error) { return n.Store.Report(ctx, n.ID, batch) })
	for _, id := range refused {
		n.settleSoon(id)
	}
	return err
}

// Describe returns the report of a sandbox.
func Describe(secret cluster.Secret, t sandbox.Tenant) (report store.Report, err error) {
	report = store.Report{
		Placement: store.Placement{ID: t.ID, Team: t.Team, State: t.State, CreatedAt: t.CreatedAt},
		Limits:    t.Limits, Archived: t.State == api.Archived,
	}
	report.Phase, report.Marks = e2b.Index(t)
	report.Details, err = secret.Pack(t.ID, t)
	return report, err
}

// compareAll follows a start or an outage, during which the cluster may have decided anything.
func (n *Node) compareAll(ctx context.Context) error {
	owned, err := cluster.Get(ctx, n.Member, func(ctx context.Context) ([]string, error) { return n.Store.OwnedBy(ctx, n.ID) })
	if err != nil {
		return err
	}
	for _, id := range owned {
		if _, here := n.sandboxes.Lasting(id); !here {
			n.settleSoon(id)
		}
	}
	n.doubt(n.sandboxes.IDs()...)
	n.arrived.Store(true)
	return n.flush(ctx)
}

// List returns a page of a team's sandboxes, on all nodes.
func (n *Node) List(ctx context.Context, listing store.Listing) ([]sandbox.Tenant, error) {
	rows, err := cluster.Get(ctx, n.Member, func(ctx context.Context) ([]store.Placement, error) { return n.Store.List(ctx, listing) })
	return n.tenantsOf(rows, err)
}

// Marked returns the sandboxes, on all nodes, that have a mark and are not lost.
func (n *Node) Marked(ctx context.Context, mark string) ([]sandbox.Tenant, error) {
	rows, err := cluster.Get(ctx, n.Member, func(ctx context.Context) ([]store.Placement, error) { return n.Store.Marked(ctx, mark) })
	return n.tenantsOf(slices.DeleteFunc(rows, func(row store.Placement) bool { return row.State == api.Lost }), err)
}

// Tenant describes a sandbox on any node, as that last did.
func (n *Node) Tenant(ctx context.Context, id string) (t sandbox.Tenant, found bool, _ error) {
	if !cluster.IsID(id) {
		return t, false, nil
	}
	row, err := n.Placement(ctx, id)
	if row == nil || row.State == store.Killed {
		return t, false, err
	}
	err = n.Secret.Unpack(id, row.Details, &t)
	return t, true, err
}

// ClaimName lets go of a name only once its sandbox has a row.
func (n *Node) ClaimName(ctx context.Context, mark, name string) (release func(), _ error) {
	unclaim, err := n.Member.ClaimName(ctx, mark, name)
	return func() {
		if n.flush(ctx) == nil {
			unclaim()
		}
	}, err
}

func (n *Node) tenantsOf(rows []store.Placement, err error) ([]sandbox.Tenant, error) {
	tenants := make([]sandbox.Tenant, len(rows))
	for i, row := range rows {
		err = errors.Join(err, n.Secret.Unpack(row.ID, row.Details, &tenants[i]))
	}
	return tenants, err
}
