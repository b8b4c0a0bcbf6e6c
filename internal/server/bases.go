//go:build linux

package server

import (
	"encoding/json"
	"net/http"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/filestamp"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
)

// maxManifestBytes leaves room for api.MaxManifestEntries with long names.
const maxManifestBytes = 1 << 30

func (s *Server) baseRoutes() map[string]handler {
	return map[string]handler{
		"POST /v1/bases":                             s.beginBase,
		"PUT /v1/bases/{id}/content":                 s.completeBase,
		"POST /v1/bases/latest/renew":                s.renewBase,
		"GET /v1/bases/latest/repositories":          s.latestRepositories,
		"GET /v1/sandboxes/{ref}/workspace/commits":  s.commits,
		"POST /v1/sandboxes/{ref}/workspace/commits": s.commits,
	}
}

func (s *Server) beginBase(w http.ResponseWriter, r *http.Request) error {
	manifest := &api.Manifest{}
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxManifestBytes)).Decode(manifest); err != nil {
		return api.Errorf(api.Invalid, "bad manifest: %w", err)
	}
	begin := s.bases.Begin
	if boot := r.URL.Query().Get("boot"); boot != "" && boot == filestamp.Boot() {
		begin = s.bases.BeginLocal
	}
	upload, err := begin(manifest)
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, upload)
}

func (s *Server) renewBase(w http.ResponseWriter, r *http.Request) error {
	var request api.RenewBaseRequest
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	id, err := s.bases.Renew(request)
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, api.BaseUpload{ID: id})
}

func (s *Server) completeBase(w http.ResponseWriter, r *http.Request) error {
	if err := s.bases.Complete(r.PathValue("id"), r.Body); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (s *Server) latestRepositories(w http.ResponseWriter, r *http.Request) error {
	repositories := s.bases.LatestRepositories(api.Text(r.URL.Query().Get("folder")))
	return httpjson.Write(w, http.StatusOK, append([]api.Repository{}, repositories...))
}

// commits answers a POST as it does a GET, once it has added to the record.
func (s *Server) commits(w http.ResponseWriter, r *http.Request) error {
	var added api.CommitRecord
	if err := readJSON(w, r, &added); err != nil {
		return err
	}
	workspace, release, err := s.sandboxes.Workspace(r.Context(), r.PathValue("ref"))
	if err != nil {
		return err
	}
	defer release()
	if r.Method == http.MethodPost {
		if err := workspace.RecordCommits(added); err != nil {
			return err
		}
	}
	commits, err := workspace.Commits()
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, commits)
}
