//go:build linux

// Package interpreter passes the calls of E2B's code interpreter SDKs to the
// server that the template code-interpreter-v1 runs in a sandbox.
package interpreter

import (
	"encoding/base64"
	"errors"
	"net/http"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/e2b"
	"github.com/paddock-sandbox/paddock/internal/edge"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// environmentHeader tells a server that was started in a template, or before a fork,
// which variables its sandbox has now: NAME=value pairs between NULs, in base64.
const environmentHeader = "Paddock-Environment"

// passedOn are the only headers of a caller's that go further.
var passedOn = []string{"Content-Type", "E2b-Traffic-Access-Token"}

type service struct {
	manager *sandbox.Manager
	ports   http.Handler
}

// Mount serves the interpreter's port of every sandbox. Ports is the way to a sandbox's servers.
func Mount(front *edge.Server, manager *sandbox.Manager, ports http.Handler) {
	s := service{manager, ports}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /execute", s.execute)
	// The SDKs send no access token to these, none of which runs a caller's code or shows any output.
	for _, route := range []string{"GET /health", "GET /contexts", "POST /contexts", "DELETE /contexts/{id}", "POST /contexts/{id}/restart"} {
		mux.HandleFunc(route, s.pass)
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		edge.Fail(w, api.Errorf(api.NotFound, "the code interpreter has no route %s %s", r.Method, r.URL.EscapedPath()))
	})
	front.HandleService(edge.InterpreterPort, mux)
}

func (s service) execute(w http.ResponseWriter, r *http.Request) {
	switch _, err := e2b.Authorize(s.manager, edge.TargetOf(r.Context()).SandboxID, r.Header.Get("X-Access-Token")); {
	case errors.Is(err, e2b.ErrBadToken):
		http.Error(w, err.Error(), http.StatusUnauthorized)
	case err != nil:
		http.Error(w, err.Error(), http.StatusBadGateway)
	default:
		s.pass(w, r)
	}
}

func (s service) pass(w http.ResponseWriter, r *http.Request) {
	inner := r.Clone(r.Context())
	inner.Header, inner.URL.RawQuery = http.Header{}, ""
	for _, name := range passedOn {
		inner.Header[name] = r.Header[name]
	}
	pairs, _ := s.manager.Environment(edge.TargetOf(r.Context()).SandboxID) // Ports answers for a sandbox that is gone
	inner.Header.Set(environmentHeader, base64.StdEncoding.EncodeToString([]byte(strings.Join(api.Strings(pairs), "\x00"))))
	w.Header().Set("Content-Type", "application/json")
	s.ports.ServeHTTP(&bareReply{w: w, dropped: http.Header{}}, inner)
}

// bareReply passes on a guest's status and body alone. They come from the API's
// origin, where a guest must set no cookie, and must not send an SDK elsewhere with its token.
type bareReply struct {
	w       http.ResponseWriter
	dropped http.Header
}

func (b *bareReply) Header() http.Header            { return b.dropped }
func (b *bareReply) Write(data []byte) (int, error) { return b.w.Write(data) }
func (b *bareReply) FlushError() error              { return http.NewResponseController(b.w).Flush() }

func (b *bareReply) WriteHeader(status int) {
	if status >= http.StatusOK {
		b.w.WriteHeader(status)
	}
}
