//go:build linux

package e2b

import (
	"context"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/build"
	"github.com/paddock-sandbox/paddock/internal/edge"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/team"
)

// Config is what the control plane works with.
type Config struct {
	Sandboxes *sandbox.Manager
	Teams     *team.Registry
	Builder   *build.Builder
	Status    api.ServerStatus
	// Cluster is nil on one host.
	Cluster Cluster
}

// Server is the control plane.
type Server struct {
	Config
	// alive ends when the daemon stops.
	alive   context.Context
	dir     string
	catalog *catalog
	metrics metrics
	// creating has a channel for each idempotency key in use, closed when its create ends.
	creating sync.Map
	// making has a *making for each built-in image that is being made.
	making sync.Map
	// buildLogs has a *buildLog for each build of this daemon's, by its id.
	buildLogs sync.Map
	// uploadKey signs the URLs of uploads. Uploading is held while one is admitted.
	uploadKey string
	uploading sync.Mutex
}

// New loads what the teams hold. Its background work ends with ctx.
func New(ctx context.Context, config Config) (*Server, error) {
	s := &Server{Config: config, alive: ctx, uploadKey: newToken(), dir: filepath.Join(config.Sandboxes.Dirs.Data, "e2b")}
	var err error
	if s.catalog, err = openCatalog(s.dir); err != nil {
		return nil, err
	}
	if s.Cluster != nil {
		s.catalog.join(ctx, s.Cluster, s.Sandboxes.Secrets)
	}
	for _, name := range s.catalog.teams() {
		if err := s.failInterrupted(name); err != nil {
			return nil, err
		}
	}
	go s.sampleMetrics()
	return s, nil
}

// keyedRoutes are reached only with a team's key.
func (s *Server) keyedRoutes() map[string]handler {
	all := map[string]handler{"GET /teams": s.listTeams}
	for _, routes := range []map[string]handler{s.sandboxRoutes(), s.templateRoutes(), s.buildRoutes(), s.secretRoutes(), s.volumeRoutes()} {
		maps.Copy(all, routes)
	}
	return all
}

// tokenRoutes check a token or a signature of their own.
func (s *Server) tokenRoutes() map[string]handler {
	routes := s.volumeContentRoutes()
	routes["PUT /uploads/{team}/{hash}"] = s.upload
	return routes
}

// Routes lists the pattern of every route, for the test that keeps teams apart.
func Routes() []string {
	var s Server
	return slices.Concat(slices.Sorted(maps.Keys(s.keyedRoutes())), slices.Sorted(maps.Keys(s.tokenRoutes())))
}

// withQuery has the keyed routes that call readQuery.
var withQuery = []string{
	"GET /sandboxes", "GET /v2/sandboxes", "GET /sandboxes/{sandbox}/metrics", "GET /sandboxes/{sandbox}/logs", "GET /v2/sandboxes/{sandbox}/logs",
	"GET /secrets", "GET /snapshots", "GET /templates", "GET /templates/{template}/builds/{build}/status",
}

// refuseQuery keeps any other route from ignoring a parameter.
func refuseQuery(pattern string, route handler) handler {
	if slices.Contains(withQuery, pattern) {
		return route
	}
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := readQuery(r).err; err != nil {
			return err
		}
		return route(w, r)
	}
}

// Mount puts the routes on the server's port.
func (s *Server) Mount(front *edge.Server) {
	for pattern, route := range s.keyedRoutes() {
		front.Handle(pattern, refuseQuery(pattern, route))
	}
	for pattern, route := range s.tokenRoutes() {
		front.HandleKeyless(pattern, route)
	}
}

func teamOf(r *http.Request) string { return team.From(r.Context()).Name }

// listTeams shows the caller's team alone, and gives back the key that it came with.
func (s *Server) listTeams(w http.ResponseWriter, r *http.Request) error {
	key := r.Header.Get("X-Api-Key")
	if key == "" {
		_, key, _ = strings.Cut(r.Header.Get("Authorization"), " ")
	}
	return httpjson.Write(w, http.StatusOK, []map[string]any{{"teamID": teamOf(r), "name": teamOf(r), "apiKey": key, "isDefault": true}})
}

// Held returns what a team holds, for its quota.
func (s *Server) Held(name string) api.Resources {
	h := s.catalog.of(name)
	held := api.Resources{Volumes: len(h.Volumes), Secrets: len(h.Secrets)}
	for _, t := range h.Templates {
		if t.Snapshot {
			held.Snapshots += len(t.Builds)
			continue
		}
		held.Templates++
		for _, v := range t.Builds {
			if v.Status == building {
				s.addBuild(&held, v)
			}
		}
	}
	for _, t := range s.tenants(name) {
		if t.Ready {
			addSandboxes(&held, 1, t.Limits)
		}
	}
	return held
}

func addSandboxes(to *api.Resources, count int, each api.Limits) {
	to.Sandboxes += count
	to.CPUs += float64(count) * each.CPUs
	to.MemoryBytes += int64(count) * each.MemoryBytes
	to.DiskBytes += int64(count) * each.DiskBytes
}

func (s *Server) reserve(ctx context.Context, want api.Resources) (release func(), err error) {
	name := team.From(ctx).Name
	if s.Cluster != nil {
		return s.Cluster.Reserve(ctx, team.From(ctx).Team, want, func() api.Resources { return s.Held(name) })
	}
	return s.Teams.Reserve(ctx, name, want, func() api.Resources { return s.Held(name) })
}

func (s *Server) tenants(name string) []sandbox.Tenant {
	return s.Sandboxes.Tenants(func(owner string) bool { return owner == name })
}
