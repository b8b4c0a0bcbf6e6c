//go:build linux

package sandbox

import (
	"context"
	"encoding/json"
	"net/netip"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/store"
)

// Cluster is what the manager needs of the cluster that it is a node of. Its own
// store stays its journal, so that nothing that runs depends on the cluster's.
type Cluster interface {
	// Changed is told when a sandbox has changed or gone. It must not wait.
	Changed(id string)
	// Hold fails unless no other node has an archived sandbox, or can now come to have it.
	Hold(ctx context.Context, id string) error
	// HasAddress reports whether an address is that of a member, or of what members depend on.
	HasAddress(netip.Addr) bool
}

// fence comes before every change to a sandbox, its removal included. The caller holds op.
func (m *Manager) fence(ctx context.Context, b *box) error {
	if m.Cluster == nil || b.snapshot().State != api.Archived {
		return nil
	}
	return m.Cluster.Hold(ctx, b.id)
}

func (m *Manager) tellCluster(b *box) {
	if m.Cluster != nil {
		m.Cluster.Changed(b.id)
	}
}

// closeClusterAddresses has the gateways take the whole cluster for the host itself.
func (m *Manager) closeClusterAddresses() {
	if reach := &m.networks.host.Network.Reach; m.Cluster != nil {
		own := reach.Own
		reach.Own = func(addr netip.Addr) bool { return own(addr) || m.Cluster.HasAddress(addr) }
	}
}

// Lasting describes a sandbox that has been given to someone. It reports false for any other id.
func (m *Manager) Lasting(id string) (Tenant, bool) {
	b, err := m.find(id)
	if err != nil || b.id != id || b.snapshot().Scratch {
		return Tenant{}, false
	}
	t := b.tenant()
	return t, t.Ready
}

// WhileArchived gives use the row of an archived sandbox, which cannot change meanwhile.
// For a sandbox in another state it fails as api.Conflict.
func (m *Manager) WhileArchived(ctx context.Context, id string, use func(store.Sandbox) error) error {
	_, err := m.withOp(ctx, id, func(b *box) error {
		rec := b.snapshot()
		if rec.State != api.Archived {
			return api.Errorf(api.Conflict, "sandbox %s is %s", b.ref(), rec.State)
		}
		details, err := json.Marshal(rec)
		if err != nil {
			return err
		}
		return use(store.Sandbox{ID: b.id, Name: b.name, State: rec.State, CreatedAt: b.createdAt, Details: details})
	})
	return err
}
