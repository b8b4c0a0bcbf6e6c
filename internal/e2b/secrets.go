//go:build linux

package e2b

import (
	"cmp"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
	"github.com/paddock-sandbox/paddock/internal/saved"
	"github.com/paddock-sandbox/paddock/internal/secret"
)

const secretIDPrefix = "sec_"

var namePattern = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,128}$`)

// secretInfo is all of a secret but its value, which package secret keeps.
type secretInfo struct {
	ID        string            `json:"secretID"`
	Name      string            `json:"name"`
	Version   int               `json:"currentVersion"`
	Metadata  map[string]string `json:"metadata"`
	CreatedAt time.Time         `json:"createdAt"`
	UpdatedAt time.Time         `json:"updatedAt"`
	// newValue is set during a change that a cluster is to take to every node.
	newValue string
}

type secretVersion struct {
	Value    string            `json:"value"`
	Metadata map[string]string `json:"metadata"`
}

func (s *Server) secretRoutes() map[string]handler {
	return map[string]handler{
		"POST /secrets":            s.createSecret,
		"GET /secrets":             s.listSecrets,
		"GET /secrets/{secret}":    s.inspectSecret,
		"POST /secrets/{secret}":   s.updateSecret,
		"DELETE /secrets/{secret}": s.removeSecret,
	}
}

func (h *holdings) secret(ref string) (*secretInfo, error) {
	if found := first(h.Secrets, func(s *secretInfo) bool { return s.ID == ref || s.Name == strings.ToLower(ref) }); found != nil {
		return found, nil
	}
	return nil, api.Errorf(api.NotFound, "the secret was not found")
}

func (s *Server) createSecret(w http.ResponseWriter, r *http.Request) error {
	var request struct {
		Name string `json:"name"`
		secretVersion
	}
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	made := &secretInfo{ID: secretIDPrefix + saved.NewID(), Name: strings.ToLower(request.Name), Metadata: map[string]string{}, CreatedAt: time.Now().UTC()}
	if !namePattern.MatchString(request.Name) || strings.HasPrefix(made.Name, secretIDPrefix) {
		return api.Errorf(api.Invalid, "a secret's name has up to 128 letters, digits, dashes and underscores, and does not begin with %s", secretIDPrefix)
	}
	release, err := s.reserve(r.Context(), api.Resources{Secrets: 1})
	if err != nil {
		return err
	}
	defer release()
	err = s.catalog.change(teamOf(r), func(h *holdings) error {
		if _, err := h.secret(made.Name); err == nil {
			return api.Errorf(api.Conflict, "there is already a secret named %s", made.Name)
		}
		h.Secrets = append(h.Secrets, made)
		return s.setSecret(teamOf(r), made, request.secretVersion)
	})
	if err != nil {
		return err
	}
	audit.Subject(r.Context(), made.Name)
	audit.Subject(r.Context(), made.ID)
	return httpjson.Write(w, http.StatusCreated, made)
}

func (s *Server) setSecret(team string, info *secretInfo, next secretVersion) error {
	if err := checkMetadata(next.Metadata); err != nil {
		return err
	}
	if next.Metadata != nil {
		info.Metadata = next.Metadata
	}
	info.Version, info.UpdatedAt = info.Version+1, time.Now().UTC()
	if s.Cluster != nil {
		info.newValue = next.Value
		return secret.CheckTeamValue(next.Value)
	}
	return s.Sandboxes.Secrets.SetForTeam(team, info.Name, next.Value)
}

func (s *Server) listSecrets(w http.ResponseWriter, r *http.Request) error {
	var all []placed[*secretInfo]
	for _, info := range s.catalog.of(teamOf(r)).Secrets {
		all = append(all, place(info.CreatedAt, info.ID, info))
	}
	return writePage(w, readQuery(r, "limit", "nextToken"), all)
}

func (s *Server) inspectSecret(w http.ResponseWriter, r *http.Request) error {
	info, err := s.catalog.of(teamOf(r)).secret(r.PathValue("secret"))
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, info)
}

func (s *Server) updateSecret(w http.ResponseWriter, r *http.Request) error {
	var request secretVersion
	var info *secretInfo
	bad := readJSON(w, r, &request)
	err := s.catalog.change(teamOf(r), func(h *holdings) (err error) {
		if info, err = h.secret(r.PathValue("secret")); cmp.Or(err, bad) != nil {
			return cmp.Or(err, bad)
		}
		return s.setSecret(teamOf(r), info, request)
	})
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, info)
}

func (s *Server) removeSecret(w http.ResponseWriter, r *http.Request) error {
	return noContent(w, s.catalog.change(teamOf(r), func(h *holdings) error {
		info, err := h.secret(r.PathValue("secret"))
		if err != nil {
			return err
		}
		h.Secrets = without(h.Secrets, info)
		return s.Sandboxes.Secrets.RemoveForTeam(teamOf(r), info.Name)
	}))
}
