//go:build linux

package server

import (
	"net/http"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
)

func (s *Server) consoleRoutes() map[string]handler {
	return map[string]handler{
		"POST /v1/console": s.openConsole,
		"DELETE /v1/console": func(w http.ResponseWriter, _ *http.Request) error {
			s.daemon.Console().Close()
			w.WriteHeader(http.StatusNoContent)
			return nil
		},
	}
}

func (s *Server) openConsole(w http.ResponseWriter, r *http.Request) error {
	var request api.ConsoleRequest
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	login, err := s.daemon.Console().Open(request)
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, login)
}
