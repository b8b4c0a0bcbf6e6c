// Package team knows who may use the server, and how much: teams, their keys,
// quotas and rate limits.
package team

import (
	"context"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/store"
)

// A team's name can be part of a path, of an image's name and of a host name.
var namePattern = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,30}[a-z0-9])?$`)

// Caller is whose key a request came with.
type Caller struct {
	api.Team
	KeyID string
}

type callerKey struct{}

// With returns a context that carries the caller.
func With(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// From returns the caller of a request that passed the key check. It panics for any
// other, since a team without a name would be taken for the operator.
func From(ctx context.Context) Caller {
	caller, ok := ctx.Value(callerKey{}).(Caller)
	if !ok {
		panic("team.From: the route is not behind the key check")
	}
	return caller
}

// Registry holds all teams and keys. It is safe for concurrent use.
type Registry struct {
	store    *store.Store
	seedPath string

	// changing is held across a write to the store, so that mu never is.
	changing sync.Mutex

	mu    sync.Mutex
	teams map[string]*team
	keys  map[string]*key // by hash
}

type team struct {
	api.Team
	calls    *rate.Limiter // nil for no limit
	reserved reservations
}

// Open loads the teams and keys. The file at seedPath is made by the first call of EnvKey.
func Open(ctx context.Context, db *store.Store, seedPath string) (*Registry, error) {
	r := &Registry{store: db, seedPath: seedPath, teams: map[string]*team{}, keys: map[string]*key{}}
	return r, r.Reload(ctx)
}

// Reload takes up what other members of a cluster have changed.
func (r *Registry) Reload(ctx context.Context) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	keys, err := r.store.Keys(ctx) // first, so that each key's team is among those read
	if err != nil {
		return err
	}
	teams, err := r.store.Teams(ctx)
	if err != nil {
		return err
	}
	for _, t := range teams {
		if known, _ := r.Team(t.Name); known != t {
			r.rememberTeam(t)
		}
	}
	for _, row := range keys {
		r.rememberKey(row)
	}
	return nil
}

func (r *Registry) rememberTeam(described api.Team) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.teams[described.Name]
	if t == nil {
		t = &team{}
		r.teams[described.Name] = t
	}
	t.Team, t.calls = described, nil
	if perSecond := described.RequestsPerSecond; perSecond > 0 {
		t.calls = rate.NewLimiter(rate.Limit(perSecond), perSecond)
	}
}

// Teams describes all teams, by name.
func (r *Registry) Teams() []api.Team {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := []api.Team{}
	for _, t := range r.teams {
		all = append(all, t.Team)
	}
	slices.SortFunc(all, func(a, b api.Team) int { return strings.Compare(a.Name, b.Name) })
	return all
}

// Team describes one team.
func (r *Registry) Team(name string) (api.Team, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.teams[name]; t != nil {
		return t.Team, nil
	}
	return api.Team{}, noTeam(name)
}

func noTeam(name string) error {
	return api.Errorf(api.NotFound, "there is no team %q", name).WithHint("List them with `paddock team ls`.")
}

// Set makes a team, or replaces its limits. What it holds above a new quota stays.
func (r *Registry) Set(ctx context.Context, name string, limits api.TeamLimits) (api.Team, error) {
	r.changing.Lock()
	defer r.changing.Unlock()
	return r.set(ctx, name, limits)
}

func (r *Registry) set(ctx context.Context, name string, limits api.TeamLimits) (api.Team, error) {
	if !namePattern.MatchString(name) {
		return api.Team{}, api.Errorf(api.Invalid, "%q cannot be a team's name", name).
			WithHint("Use up to 32 lower-case letters, digits and hyphens, beginning with a letter.")
	}
	negative := func(m measure) bool { return m.of(limits.Quota) < 0 || math.IsNaN(m.of(limits.Quota)) }
	if limits.RequestsPerSecond < 0 || slices.ContainsFunc(measures, negative) {
		return api.Team{}, api.Errorf(api.Invalid, "a team's limit cannot be negative").WithHint("Use 0 for no limit.")
	}
	t, err := r.Team(name)
	if err != nil {
		t = api.Team{Name: name, CreatedAt: time.Now().UTC()}
	}
	t.TeamLimits = limits
	if err := r.store.PutTeam(context.WithoutCancel(ctx), t); err != nil {
		return api.Team{}, err
	}
	r.rememberTeam(t)
	return t, nil
}

// Pace counts one call against a team's rate limit, and fails as api.Exhausted above it.
func (r *Registry) Pace(name string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.teams[name]
	if t == nil {
		return noTeam(name)
	}
	if t.calls != nil && !t.calls.Allow() {
		return api.Errorf(api.Exhausted, "team %s is over its rate limit of %d requests a second", name, t.RequestsPerSecond).
			WithHint("Try again in a second.")
	}
	return nil
}
