//go:build linux

package e2b

import (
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
func (s *Server) SnapshotOf(ctx context.Context, id, name string) (stored string, found bool) {
	owner := team.From(ctx).Name
	_, v, err := s.catalog.of(owner).tagged(owner, name)
	if err != nil || v.Sandbox != id {
		return "", false
	}
	return v.Source.Name, true
}

// DropOrphans deletes the team's snapshots whose names begin so, and whose sandboxes are gone.
func (s *Server) DropOrphans(ctx context.Context, prefix string) error {
	owner := team.From(ctx).Name
	hasSandbox := func(v *version) bool {
		_, err := s.Sandboxes.Tenant(v.Sandbox)
		return err == nil
	}
	orphan := func(t *template) bool {
		return t.Snapshot && strings.HasPrefix(t.Name, prefix) && !slices.ContainsFunc(t.Builds, hasSandbox)
	}
	if !slices.ContainsFunc(s.catalog.of(owner).Templates, orphan) {
		return nil
	}
	return s.changeTemplates(owner, func(h *holdings) error {
		for _, t := range h.Templates {
			if orphan(t) {
				clear(t.Tags)
			}
		}
		return nil
	})
}
