//go:build linux

package server

import (
	"context"
	"net/http"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
)

func (s *Server) sandboxRoutes() map[string]handler {
	return map[string]handler{
		"POST /v1/sandboxes": s.createSandbox,
		"GET /v1/sandboxes": func(w http.ResponseWriter, _ *http.Request) error {
			return httpjson.Write(w, http.StatusOK, s.sandboxes.List())
		},
		"GET /v1/sandboxes/{ref}": sandboxRoute(func(_ context.Context, ref string) (api.Sandbox, error) {
			return s.sandboxes.Inspect(ref)
		}),
		"POST /v1/sandboxes/{ref}/start": sandboxRoute(s.sandboxes.Start),
		"POST /v1/sandboxes/{ref}/stop":  sandboxRoute(s.sandboxes.Stop),
		"DELETE /v1/sandboxes/{ref}":     s.removeSandbox,

		"POST /v1/sandboxes/{ref}/save-agent-state": sandboxRoute(s.sandboxes.SaveAgentState),
	}
}

// sandboxRoute serves a call that takes only a sandbox, and describes it afterwards.
func sandboxRoute(call func(ctx context.Context, ref string) (api.Sandbox, error)) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		sandbox, err := call(r.Context(), r.PathValue("ref"))
		if err != nil {
			return err
		}
		return httpjson.Write(w, http.StatusOK, sandbox)
	}
}

func (s *Server) createSandbox(w http.ResponseWriter, r *http.Request) error {
	var request api.CreateRequest
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	if r.URL.Query().Get("events") == "true" {
		return s.createWithEvents(w, r, request)
	}
	sandbox, err := s.sandboxes.Create(r.Context(), request)
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusCreated, sandbox)
}

func (s *Server) removeSandbox(w http.ResponseWriter, r *http.Request) error {
	if err := s.sandboxes.Remove(r.Context(), r.PathValue("ref"), r.URL.Query().Get("force") == "true"); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
