//go:build linux

package server

import (
	"net/http"

	"github.com/paddock-sandbox/paddock/internal/httpjson"
)

func (s *Server) memberRoutes() map[string]handler {
	return map[string]handler{
		"GET /v1/members": func(w http.ResponseWriter, r *http.Request) error {
			members, err := s.daemon.Members(r.Context())
			if err != nil {
				return err
			}
			return httpjson.Write(w, http.StatusOK, members)
		},
	}
}
