//go:build linux

package server

import (
	"net/http"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
)

func (s *Server) tierRoutes() map[string]handler {
	return map[string]handler{"GET /v1/tiers": s.listTiers, "GET /v1/tiers/{name}": s.inspectTier}
}

// listTiers probes every tier of this build again, weakest first.
func (s *Server) listTiers(w http.ResponseWriter, _ *http.Request) error {
	tiers := []api.Tier{}
	for _, name := range api.Tiers {
		if tier, err := s.sandboxes.Tier(name, true); err == nil {
			tiers = append(tiers, tier)
		}
	}
	return httpjson.Write(w, http.StatusOK, tiers)
}

func (s *Server) inspectTier(w http.ResponseWriter, r *http.Request) error {
	tier, err := s.sandboxes.Tier(r.PathValue("name"), false)
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, tier)
}
