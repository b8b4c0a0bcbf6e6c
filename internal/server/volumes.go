//go:build linux

package server

import (
	"net/http"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
)

func (s *Server) volumeRoutes() map[string]handler {
	volumes := s.sandboxes.Volumes
	return map[string]handler{
		"GET /v1/volumes": func(w http.ResponseWriter, _ *http.Request) error {
			all, err := volumes.List()
			if err != nil {
				return err
			}
			return httpjson.Write(w, http.StatusOK, all)
		},
		"POST /v1/volumes": func(w http.ResponseWriter, r *http.Request) error {
			var request api.CreateVolumeRequest
			if err := readJSON(w, r, &request); err != nil {
				return err
			}
			volume, err := volumes.Create(request)
			if err != nil {
				return err
			}
			return httpjson.Write(w, http.StatusCreated, volume)
		},
		"DELETE /v1/volumes/{ref}": removalRoute(volumes.Remove),
	}
}
