//go:build linux

package server

import (
	"net/http"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
)

func (s *Server) coldRoutes() map[string]handler {
	return map[string]handler{
		"POST /v1/sandboxes/{ref}/cold": sandboxRoute(s.sandboxes.Archive),
		"GET /v1/archives":              s.listArchives,
		"POST /v1/archives/{ref}/adopt": s.adoptArchive,
		"DELETE /v1/archives/{ref}":     s.deleteArchive,
	}
}

func (s *Server) listArchives(w http.ResponseWriter, r *http.Request) error {
	archives, err := s.sandboxes.Archives(r.Context())
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, archives)
}

func (s *Server) adoptArchive(w http.ResponseWriter, r *http.Request) error {
	var request api.AdoptRequest
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	sandbox, err := s.sandboxes.Adopt(r.Context(), r.PathValue("ref"), request)
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, sandbox)
}

func (s *Server) deleteArchive(w http.ResponseWriter, r *http.Request) error {
	if err := s.sandboxes.DeleteArchive(r.Context(), r.PathValue("ref")); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
