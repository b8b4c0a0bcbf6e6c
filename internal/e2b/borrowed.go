//go:build linux

package e2b

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/team"
)

// The methods here let another edge make a team's sandboxes, under the same quotas and
// limits as the routes. The team is that of the context's key.

// Terms describe such a sandbox.
type Terms struct {
	Template string
	// Allow lists the hosts that it may reach, as allowOut does. Without any, it has the server's default.
	Allow  []string
	Labels map[string]string
	// Term is the time after which it is removed.
	Term time.Duration
}

func (t Terms) request() createRequest {
	request := createRequest{TemplateID: t.Template, Metadata: t.Labels}
	if len(t.Allow) > 0 {
		request.Network.AllowOut, request.Network.DenyOut = t.Allow, []string{allTraffic.String()}
	}
	return request
}

// Find returns one of the team's sandboxes.
func (s *Server) Find(ctx context.Context, id string) (sandbox.Tenant, Access, error) {
	o, err := s.find(team.From(ctx).Name, id)
	if err != nil {
		return sandbox.Tenant{}, Access{}, err
	}
	access, _ := accessOf(o.Tenant) // find has checked it
	if o.state.Alias != "" {
		o.Image = o.state.Alias
	}
	return o.Tenant, access, nil
}

// Labelled returns the team's sandboxes that were made with a label, newest first.
func (s *Server) Labelled(ctx context.Context, name, value string) ([]sandbox.Tenant, error) {
	owner := team.From(ctx).Name
	all, err := s.marked(ctx, owner, labelMark(owner, name, value))
	return slices.DeleteFunc(all, func(t sandbox.Tenant) bool { return !t.Ready || t.Labels[name] != value }), err
}

// Describe is Find for a sandbox on any node.
func (s *Server) Describe(ctx context.Context, id string) (api.Sandbox, error) {
	t, _, err := s.Find(ctx, id)
	if err == nil || s.Cluster == nil {
		return t.Sandbox, err
	}
	t, found, failure := s.Cluster.Tenant(ctx, id)
	kept, ok := stateOf(t)
	if !found || !ok || t.Team != team.From(ctx).Name {
		return api.Sandbox{}, cmp.Or(failure, err)
	}
	t.Image = cmp.Or(kept.Alias, t.Image)
	return t.Sandbox, nil
}

// CreateOn starts a sandbox, and returns its id.
func (s *Server) CreateOn(ctx context.Context, terms Terms) (id string, _ error) {
	err := patiently(ctx, func(ctx context.Context) error {
		made, err := s.create(ctx, team.From(ctx).Name, terms.request(), terms.Term, state{})
		id = made.ID
		return err
	})
	return id, err
}

// ForkOn copies a sandbox. Of the terms, only the labels and the term apply.
func (s *Server) ForkOn(ctx context.Context, id string, count int, terms Terms) (forks []api.Sandbox, _ error) {
	o, err := s.find(team.From(ctx).Name, id)
	if err != nil {
		return nil, err
	}
	o.Tenancy.Labels, o.Tenancy.Lease = terms.Labels, &sandbox.Lease{OnEnd: sandbox.LeaseRemove}
	err = patiently(ctx, func(ctx context.Context) (err error) {
		forks, err = s.makeForks(ctx, o, count, terms.Term)
		return err
	})
	return forks, err
}

// SnapshotAs keeps a sandbox's state as one of the team's snapshots.
func (s *Server) SnapshotAs(ctx context.Context, id, name string) error {
	o, err := s.find(team.From(ctx).Name, id)
	if err == nil {
		_, err = s.makeSnapshot(ctx, o, name, false)
	}
	return err
}

// SnapshotOf returns the daemon's name for a snapshot that the team took of that sandbox.
func (s *Server) SnapshotOf(ctx context.Context, id, name string) (stored string, found bool, _ error) {
	owner := team.From(ctx).Name
	_, v, err := s.catalog.of(owner).tagged(owner, name)
	if err != nil || v.Sandbox != id {
		return "", false, nil //nolint:nilerr // it is only not found
	}
	return v.Source.Name, true, s.provide(ctx, v.Source)
}

// DropOrphans deletes the team's snapshots whose names begin so, and whose sandboxes are gone.
func (s *Server) DropOrphans(ctx context.Context, prefix string) error {
	owner := team.From(ctx).Name
	orphans := map[string]bool{}
	for _, t := range s.catalog.of(owner).Templates {
		if t.Snapshot && strings.HasPrefix(t.Name, prefix) && !slices.ContainsFunc(t.Builds, func(v *version) bool { return s.exists(ctx, v.Sandbox) }) {
			orphans[t.ID] = true
		}
	}
	if len(orphans) == 0 {
		return nil
	}
	return s.changeTemplates(owner, func(h *holdings) error {
		for _, t := range h.Templates {
			if orphans[t.ID] {
				clear(t.Tags)
			}
		}
		return nil
	})
}
