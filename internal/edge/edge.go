// Package edge is the server's one TCP port. It bounds what comes in, and hands
// each request to the API or to a sandbox, which never share an origin.
package edge

import (
	"net/http"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/team"
)

// Server routes requests. Mount everything before it serves.
type Server struct {
	// Status says where the server is reached.
	Status api.ServerStatus

	teams    *team.Registry
	api      *http.ServeMux
	services map[int]http.Handler
}

// New returns a server with nothing mounted.
func New(status api.ServerStatus, teams *team.Registry) *Server {
	return &Server{Status: status, teams: teams, api: http.NewServeMux(), services: map[int]http.Handler{}}
}

// Handle mounts routes of the API, by a pattern of http.ServeMux. They are reached only
// with a key, in X-API-Key or as a bearer token, and team.From tells them whose it is.
func (s *Server) Handle(pattern string, handler http.Handler) {
	s.api.Handle(pattern, s.withKey(handler))
}

// HandleKeyless mounts routes of the API that check a token or a signature of their own.
func (s *Server) HandleKeyless(pattern string, handler http.Handler) {
	s.api.Handle(pattern, handler)
}

// HandleService has handler answer for one port of every sandbox, whether a request names
// it in its host or in its headers. TargetOf gives the sandbox. The handler checks the token.
func (s *Server) HandleService(port int, handler http.Handler) { s.services[port] = handler }

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	target, err := s.target(r)
	switch {
	case err != nil:
		Fail(w, err)
	case target == Target{}:
		s.api.ServeHTTP(w, r)
	case s.services[target.Port] != nil:
		s.services[target.Port].ServeHTTP(w, withTarget(r, target))
	default:
		Fail(w, api.Errorf(api.NotFound, "nothing is served at port %d", target.Port))
	}
}

func (s *Server) withKey(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, done, err := s.teams.Authenticate(r.Context(), keyOf(r))
		if err != nil {
			w.Header().Set("WWW-Authenticate", "Bearer")
			failWith(w, http.StatusUnauthorized, err)
			return
		}
		defer done()
		if err := s.teams.Pace(team.From(ctx).Name); err != nil {
			w.Header().Set("Retry-After", "1")
			Fail(w, err)
			return
		}
		next.ServeHTTP(w, r.WithContext(ctx))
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
