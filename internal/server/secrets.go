//go:build linux

package server

import (
	"net/http"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
)

func (s *Server) secretRoutes() map[string]handler {
	return map[string]handler{
		"GET /v1/secrets": func(w http.ResponseWriter, _ *http.Request) error {
			return httpjson.Write(w, http.StatusOK, s.sandboxes.Secrets.List())
		},
		"PUT /v1/secrets/{name}":       s.setSecret,
		"PUT /v1/secrets/{name}/value": s.rotateSecret,
		"DELETE /v1/secrets/{name}":    s.removeSecret,
	}
}

func (s *Server) setSecret(w http.ResponseWriter, r *http.Request) error {
	var spec api.SecretSpec
	if err := readJSON(w, r, &spec); err != nil {
		return err
	}
	secret, err := s.sandboxes.Secrets.Set(r.Context(), r.PathValue("name"), spec)
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, secret)
}

func (s *Server) rotateSecret(w http.ResponseWriter, r *http.Request) error {
	var next api.SecretValue
	if err := readJSON(w, r, &next); err != nil {
		return err
	}
	secret, err := s.sandboxes.Secrets.Rotate(r.PathValue("name"), next.Value)
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, secret)
}

func (s *Server) removeSecret(w http.ResponseWriter, r *http.Request) error {
	if err := s.sandboxes.Secrets.Remove(r.PathValue("name")); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
