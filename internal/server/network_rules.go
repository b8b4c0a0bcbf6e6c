//go:build linux

package server

import (
	"net/http"
	"net/netip"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

func (s *Server) changeNetwork(w http.ResponseWriter, r *http.Request) error {
	var change api.NetworkChange
	if err := readJSON(w, r, &change); err != nil {
		return err
	}
	sandbox, err := s.sandboxes.UpdateNetwork(r.Context(), r.PathValue("ref"), func(network *api.Network) error {
		return policy.Edit(network, change)
	})
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, sandbox)
}

func (s *Server) explainNetwork(w http.ResponseWriter, r *http.Request) error {
	var question api.NetQuestion
	if err := readJSON(w, r, &question); err != nil {
		return err
	}
	rules, err := s.sandboxes.Policy(r.PathValue("ref"))
	if err != nil {
		return err
	}
	host := s.sandboxes.HostNetwork()
	answer, err := rules.Explain(question, host.Reach, func(name string) ([]netip.Addr, error) { return host.Resolve(r.Context(), name) })
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, answer)
}
