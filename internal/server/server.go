//go:build linux

package server

import (
	"context"
	"net/http"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/build"
	"github.com/paddock-sandbox/paddock/internal/console"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
	"github.com/paddock-sandbox/paddock/internal/operator"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/schedule"
	"github.com/paddock-sandbox/paddock/internal/team"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

// Daemon is the process that the server is part of.
type Daemon interface {
	Status() api.DaemonStatus
	// Stop begins to shut down, and returns at once.
	Stop()
	Schedules() *schedule.Scheduler
	Console() *console.Host
	Teams() *team.Registry
	Operators() *operator.Keys
	Audit() *audit.Log
	Metrics() http.Handler
	ServerStatus() api.ServerStatus
	Builder() *build.Builder
	Members(ctx context.Context) ([]api.Member, error)
}

// Server serves the native API to callers that may do everything.
type Server struct {
	daemon    Daemon
	sandboxes *sandbox.Manager
	bases     *workspace.Bases
}

// New returns the API's handler.
func New(daemon Daemon, sandboxes *sandbox.Manager) http.Handler {
	s := &Server{daemon: daemon, sandboxes: sandboxes, bases: sandboxes.Bases}
	mux := http.NewServeMux()
	for _, routes := range []map[string]handler{
		s.daemonRoutes(),
		s.sandboxRoutes(),
		s.snapshotRoutes(),
		s.snapshotFileRoutes(),
		s.coldRoutes(),
		s.moveRoutes(),
		s.pruneRoutes(),
		s.tierRoutes(),
		s.baseRoutes(),
		s.imageRoutes(),
		s.buildRoutes(),
		s.volumeRoutes(),
		s.processRoutes(),
		s.portRoutes(),
		s.scheduleRoutes(),
		s.archiveRoutes(),
		s.changeRoutes(),
		s.consoleRoutes(),
		s.networkRoutes(),
		s.secretRoutes(),
		s.teamRoutes(),
		s.memberRoutes(),
		s.usageRoutes(),
		s.operationRoutes(),
	} {
		for pattern, route := range routes {
			mux.Handle(pattern, s.audited(pattern, route))
		}
	}
	mux.Handle("/", handler(func(_ http.ResponseWriter, r *http.Request) error {
		return api.Errorf(api.NotFound, "the daemon has no route %s %s", r.Method, r.URL.EscapedPath()).
			WithHint("If Paddock was upgraded, run `paddock daemon stop`; sandboxes go on.")
	}))
	return mux
}

func (s *Server) daemonRoutes() map[string]handler {
	return map[string]handler{
		"GET /v1/daemon": func(w http.ResponseWriter, _ *http.Request) error {
			return httpjson.Write(w, http.StatusOK, s.daemon.Status())
		},
		"POST /v1/daemon/stop": func(w http.ResponseWriter, _ *http.Request) error {
			s.daemon.Stop()
			w.WriteHeader(http.StatusAccepted)
			return nil
		},
	}
}
