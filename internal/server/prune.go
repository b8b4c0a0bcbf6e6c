//go:build linux

package server

import (
	"net/http"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
)

func (s *Server) pruneRoutes() map[string]handler {
	return map[string]handler{"POST /v1/prune": s.prune}
}

func (s *Server) prune(w http.ResponseWriter, r *http.Request) error {
	var request api.PruneRequest
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	result, err := s.sandboxes.Prune(r.Context(), request)
	if err == nil {
		err = s.daemon.Builder().Prune(&result)
	}
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, result)
}
