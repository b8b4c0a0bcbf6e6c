//go:build linux

package sandbox

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/paddock-sandbox/paddock/api"
)

// Tenancy says whose a sandbox is, and on what terms. Its zero value is the
// operator's. No snapshot keeps it, so no copy inherits an owner or a token.
// The map, the bytes and the lease are shared: replace them, and never change them.
type Tenancy struct {
	Team   string            `json:"team,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	// Adapter belongs to the edge that made the sandbox. The manager only keeps it.
	Adapter json.RawMessage `json:"adapter,omitempty"`
	Lease   *Lease          `json:"lease,omitempty"`
}

type tenancyKey struct{}

// WithTenancy returns a context under which Create and Fork call fresh once for
// each sandbox that they make, from any goroutine.
func WithTenancy(ctx context.Context, fresh func() Tenancy) context.Context {
	return context.WithValue(ctx, tenancyKey{}, fresh)
}

// tenancyOf gives Paddock's own work to no team, whoever's call led to it.
func tenancyOf(ctx context.Context, plan record) Tenancy {
	if fresh, ok := ctx.Value(tenancyKey{}).(func() Tenancy); ok && !plan.Scratch {
		return fresh()
	}
	return Tenancy{Labels: plan.Tenancy.Labels}
}

// Tenant describes a sandbox with its tenancy.
type Tenant struct {
	api.Sandbox
	Tenancy Tenancy
	// Ready is false until the first start has succeeded, and once removal has begun.
	Ready bool
	// Asked are the limits that it was made with, without the defaults.
	Asked api.Limits
	// User and Workdir are the image's defaults for a command.
	User, Workdir string
}

// Suspended reports whether the sandbox is out of use until it is resumed. One
// that was paused for being idle is not: any call wakes it.
func (t Tenant) Suspended() bool {
	return t.Tenancy.Lease.suspended() || !t.HasProcesses()
}

// Reachable reports whether a call would find the sandbox's processes, if need be by waking it.
func (t Tenant) Reachable() bool {
	return t.Ready && t.HasProcesses() && !t.Tenancy.Lease.barsWake()
}

func (b *box) tenant() Tenant {
	rec := b.snapshot()
	return Tenant{
		Sandbox: b.describe(), Tenancy: rec.Tenancy, Ready: rec.Created && rec.State != api.Removing,
		Asked: rec.Asked, User: rec.Image.Owner().User, Workdir: rec.Image.Workdir,
	}
}

// Tenant describes one sandbox, of any team.
func (m *Manager) Tenant(ref string) (Tenant, error) {
	b, err := m.find(ref)
	if err != nil {
		return Tenant{}, err
	}
	return b.tenant(), nil
}

// Tenants describes the sandboxes whose team is wanted, newest first, those that are still starting included.
func (m *Manager) Tenants(wanted func(team string) bool) []Tenant {
	var all []Tenant
	for _, b := range m.boxes() {
		if wanted(b.snapshot().Tenancy.Team) {
			all = append(all, b.tenant())
		}
	}
	slices.SortFunc(all, func(a, b Tenant) int { return b.CreatedAt.Compare(a.CreatedAt) })
	return all
}

func (t Tenancy) describe(out *api.Sandbox) {
	out.Team, out.Labels = t.Team, t.Labels
	if t.Lease != nil && !t.Lease.Suspended {
		out.ExpiresAt = t.Lease.Until
	}
}

// ReplaceNetwork is UpdateNetwork for a whole network, which it stores in one write with the adapter's state.
func (m *Manager) ReplaceNetwork(ctx context.Context, ref string, network api.Network, adapter json.RawMessage) error {
	_, err := m.withOp(ctx, ref, func(b *box) error {
		if _, err := m.compile(network); err != nil {
			return err
		}
		if err := m.ensureLocal(ctx, b); err != nil {
			return err
		}
		b.update(func(r *record) { r.Tenancy.Adapter = adapter })
		return m.updateNetwork(ctx, b, func(n *api.Network) error { *n = network; return nil })
	})
	return err
}

// ChangeTenancy stores what change makes of a sandbox's tenancy.
func (m *Manager) ChangeTenancy(ctx context.Context, ref string, change func(*Tenancy) error) error {
	_, err := m.withOp(ctx, ref, func(b *box) error {
		next := b.snapshot()
		if err := change(&next.Tenancy); err != nil {
			return err
		}
		return m.commit(ctx, b, next)
	})
	return err
}

// Environment returns the variables that a sandbox's commands start with. Later pairs win.
func (m *Manager) Environment(ref string) ([]api.Text, error) {
	b, err := m.find(ref)
	if err != nil {
		return nil, err
	}
	return m.agentConfig(b, b.snapshot()).Env, nil
}
