//go:build linux

package server

import (
	"cmp"
	"net/http"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
)

func (s *Server) teamRoutes() map[string]handler {
	return map[string]handler{
		"GET /v1/server": func(w http.ResponseWriter, _ *http.Request) error {
			return httpjson.Write(w, http.StatusOK, s.daemon.ServerStatus())
		},
		"GET /v1/teams": func(w http.ResponseWriter, _ *http.Request) error {
			return httpjson.Write(w, http.StatusOK, s.daemon.Teams().Teams())
		},
		"GET /v1/keys": func(w http.ResponseWriter, _ *http.Request) error {
			return httpjson.Write(w, http.StatusOK, append(s.daemon.Teams().Keys(), s.daemon.Operators().List()...))
		},
		"PUT /v1/teams/{name}":          s.setTeam,
		"POST /v1/teams/{name}/env-key": s.envKey,
		"POST /v1/keys":                 s.createKey,
		"POST /v1/keys/revoke":          s.revokeKey,
	}
}

func (s *Server) setTeam(w http.ResponseWriter, r *http.Request) error {
	var limits api.TeamLimits
	if err := readJSON(w, r, &limits); err != nil {
		return err
	}
	if before, _ := s.daemon.Teams().Team(r.PathValue("name")); limits.Budget != before.Budget {
		if err := s.sandboxes.Meter.CheckBudget(limits.Budget); err != nil {
			return err
		}
	}
	team, err := s.daemon.Teams().Set(r.Context(), r.PathValue("name"), limits)
	if err != nil {
		return err
	}
	s.sandboxes.Meter.KeepBudgets(r.Context())
	return httpjson.Write(w, http.StatusOK, team)
}

func (s *Server) envKey(w http.ResponseWriter, r *http.Request) error {
	key, err := s.daemon.Teams().EnvKey(r.Context(), r.PathValue("name"))
	if err != nil {
		return err
	}
	audit.Subject(r.Context(), cmp.Or(key.Team, "operator")+"/"+key.ID)
	return httpjson.Write(w, http.StatusOK, key)
}

func (s *Server) createKey(w http.ResponseWriter, r *http.Request) error {
	var request api.CreateKeyRequest
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	var key api.Key
	var err error
	if request.Operator {
		key, err = s.daemon.Operators().Create(r.Context(), request)
	} else {
		key, err = s.daemon.Teams().CreateKey(r.Context(), request)
	}
	if err != nil {
		return err
	}
	audit.Subject(r.Context(), cmp.Or(key.Team, "operator")+"/"+key.ID)
	return httpjson.Write(w, http.StatusCreated, key)
}

// revokeKey takes the key in the body, since paths are logged.
func (s *Server) revokeKey(w http.ResponseWriter, r *http.Request) error {
	var request api.RevokeKeyRequest
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	key, err := s.daemon.Operators().Revoke(r.Context(), request.Key)
	if api.IsKind(err, api.NotFound) {
		key, err = s.daemon.Teams().Revoke(r.Context(), request.Key)
	}
	if err != nil {
		return err
	}
	audit.Subject(r.Context(), cmp.Or(key.Team, "operator")+"/"+key.ID)
	return httpjson.Write(w, http.StatusOK, key)
}
