//go:build linux

package server

import "net/http"

func (s *Server) memberRoutes() map[string]handler {
	return map[string]handler{
		"GET /v1/members": func(w http.ResponseWriter, r *http.Request) error {
			members, err := s.daemon.Members(r.Context())
			if err != nil {
				return err
			}
			return writeJSON(w, http.StatusOK, members)
		},
	}
}
