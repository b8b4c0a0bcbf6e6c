// Package edge is the server's one TCP port. It bounds what comes in, and hands
// each request to the API or to a sandbox, which never share an origin.
package edge

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/observed"
	"github.com/paddock-sandbox/paddock/internal/team"
)

const (
	planeAPI     = "api"
	planeService = "service"
	planePort    = "port"
)

// Server routes requests. Mount everything before it serves.
type Server struct {
	// Status says where the server is reached.
	Status api.ServerStatus
	// Observe is told of each request.
	Observe func(Exchange)
	// Relay, if set, takes every request for a sandbox. A cluster's replica has none of its own.
	Relay http.Handler

	teams    *team.Registry
	audit    *audit.Log
	api      *http.ServeMux
	services map[int]http.Handler
	ports    *Ports
}

// New returns a server with nothing mounted but the sandboxes' own ports.
func New(status api.ServerStatus, teams *team.Registry, changes *audit.Log, ports *Ports) *Server {
	return &Server{
		Status: status, Observe: func(Exchange) {},
		teams: teams, audit: changes, api: http.NewServeMux(), services: map[int]http.Handler{}, ports: ports,
	}
}

// Handle mounts routes of the API, by a pattern of http.ServeMux. They are reached only
// with a key, in X-API-Key or as a bearer token, and team.From tells them whose it is.
func (s *Server) Handle(pattern string, handler http.Handler) {
	s.api.Handle(pattern, s.withKey(handler))
}

// HandleKeyless mounts routes of the API that check a token or a signature of their own.
// They must bound their bodies.
func (s *Server) HandleKeyless(pattern string, handler http.Handler) {
	s.api.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		s.audit.Serve(w, r, handler, api.AuditEvent{Remote: r.RemoteAddr})
	})
}

// HandleService has handler answer for one port of every sandbox, whether a request names
// it in its host or in its headers. TargetOf gives the sandbox. The handler checks the token.
func (s *Server) HandleService(port int, handler http.Handler) { s.services[port] = handler }

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	began := time.Now()
	target, err := s.target(r)
	plane, handler := s.route(target, err)
	if plane != planePort {
		// A signed URL serves a guest's file from the API's origin. No browser may run it there.
		w.Header().Set("Content-Security-Policy", "sandbox; default-src 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
	}
	exchange := &Exchange{Plane: plane}
	r = withTarget(r.WithContext(context.WithValue(r.Context(), exchangeKey{}, exchange)), target)
	observed.Serve(w, r, handler, func(status int) {
		exchange.Status, exchange.Wait = status, time.Since(began)
		logExchange(r, target, exchange)
		s.Observe(*exchange)
	})
}

func (s *Server) route(target Target, err error) (plane string, _ http.Handler) {
	switch {
	case err != nil:
		return planePort, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { Fail(w, err) })
	case target == Target{}:
		return planeAPI, s.api
	case s.Relay != nil:
		return planePort, s.Relay
	case s.services[target.Port] != nil:
		return planeService, s.services[target.Port]
	}
	return planePort, s.ports
}

func (s *Server) withKey(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, done, err := s.teams.Authenticate(r.Context(), keyOf(r))
		if err != nil {
			w.Header().Set("WWW-Authenticate", "Bearer")
			w.Header().Set("Connection", "close")
			failWith(w, http.StatusUnauthorized, err)
			return
		}
		defer done()
		caller := team.From(ctx)
		exchangeOf(ctx).Team = caller.Name
		if err := s.teams.Pace(caller.Name); err != nil {
			w.Header().Set("Retry-After", "1")
			Fail(w, err)
			return
		}
		if r.ContentLength > maxKeyedBodyBytes {
			failWith(w, http.StatusRequestEntityTooLarge, api.Errorf(api.Invalid, "a request's body may have at most %d MiB", maxKeyedBodyBytes>>20))
			return
		}
		r = r.WithContext(ctx)
		r.Body = revocableBody{http.MaxBytesReader(w, r.Body, maxKeyedBodyBytes), func() error { return context.Cause(ctx) }}
		s.audit.Serve(w, r, next, api.AuditEvent{Team: caller.Name, Key: caller.KeyID, Remote: r.RemoteAddr})
	})
}

func keyOf(r *http.Request) string {
	if key := r.Header.Get("X-Api-Key"); key != "" {
		return key
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	return ""
}
