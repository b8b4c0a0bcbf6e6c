//go:build linux

package server

import (
	"context"
	"net/http"

	"github.com/paddock-sandbox/paddock/internal/httpjson"
)

func (s *Server) snapshotRoutes() map[string]handler {
	return map[string]handler{
		"POST /v1/sandboxes/{ref}/pause":     sandboxRoute(s.sandboxes.Pause),
		"POST /v1/sandboxes/{ref}/resume":    sandboxRoute(s.sandboxes.Start),
		"POST /v1/sandboxes/{ref}/fork":      requestRoute(http.StatusCreated, s.sandboxes.Fork),
		"POST /v1/sandboxes/{ref}/snapshots": requestRoute(http.StatusCreated, s.sandboxes.Snapshot),
		"POST /v1/sandboxes/{ref}/rollback":  requestRoute(http.StatusOK, s.sandboxes.Rollback),
		"GET /v1/snapshots": func(w http.ResponseWriter, _ *http.Request) error {
			return httpjson.Write(w, http.StatusOK, s.sandboxes.Snapshots())
		},
		"GET /v1/snapshots/{name}": func(w http.ResponseWriter, r *http.Request) error {
			snapshot, err := s.sandboxes.InspectSnapshot(r.PathValue("name"))
			if err != nil {
				return err
			}
			return httpjson.Write(w, http.StatusOK, snapshot)
		},
		"DELETE /v1/snapshots/{name}": func(w http.ResponseWriter, r *http.Request) error {
			if err := s.sandboxes.RemoveSnapshot(r.Context(), r.PathValue("name")); err != nil {
				return err
			}
			w.WriteHeader(http.StatusNoContent)
			return nil
		},
	}
}

// requestRoute serves a call that takes a sandbox and a JSON request.
func requestRoute[In, Out any](status int, call func(ctx context.Context, ref string, request In) (Out, error)) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		var request In
		if err := readJSON(w, r, &request); err != nil {
			return err
		}
		reply, err := call(r.Context(), r.PathValue("ref"), request)
		if err != nil {
			return err
		}
		return httpjson.Write(w, status, reply)
	}
}
