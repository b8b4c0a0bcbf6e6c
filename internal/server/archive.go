//go:build linux

package server

import (
	"encoding/json"
	"io"
	"net/http"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
)

func (s *Server) archiveRoutes() map[string]handler {
	return map[string]handler{
		"GET /v1/sandboxes/{ref}/archive": s.readArchive,
		"PUT /v1/sandboxes/{ref}/archive": s.writeArchive,
		"GET /v1/sandboxes/{ref}/folder":  s.listFolder,
	}
}

func archiveRequest(r *http.Request) api.ArchiveRequest {
	query := r.URL.Query()
	return api.ArchiveRequest{Path: api.Text(query.Get("path")), Top: api.Text(query.Get("top")), User: query.Get("user")}
}

func (s *Server) readArchive(w http.ResponseWriter, r *http.Request) error {
	agent, release, err := s.sandboxes.FileAgent(r.Context(), r.PathValue("ref"))
	if err != nil {
		return err
	}
	defer release()
	archive, err := agent.ReadTar(r.Context(), archiveRequest(r))
	if err != nil {
		return adviseOnCopy(r, err)
	}
	defer archive.Close()
	w.Header().Set("Content-Type", "application/x-tar")
	w.Header().Set("Trailer", api.ErrorTrailer)
	n, err := io.CopyBuffer(struct{ io.Writer }{w}, archive, make([]byte, wire.ChunkSize))
	if err == nil || n == 0 {
		return adviseOnCopy(r, err)
	}
	report, _ := json.Marshal(api.AsError(adviseOnCopy(r, err))) // strings always marshal
	w.Header().Set(api.ErrorTrailer, string(report))
	return nil
}

func (s *Server) writeArchive(w http.ResponseWriter, r *http.Request) error {
	agent, release, err := s.sandboxes.FileAgent(r.Context(), r.PathValue("ref"))
	if err != nil {
		return err
	}
	defer release()
	result, err := agent.WriteTar(r.Context(), archiveRequest(r), r.Body)
	if err != nil {
		// Otherwise the answer would wait for more of a body that may be slow to come.
		_ = http.NewResponseController(w).EnableFullDuplex()
		w.Header().Set("Connection", "close")
		return adviseOnCopy(r, err)
	}
	return httpjson.Write(w, http.StatusOK, result)
}

// adviseOnCopy says which side a path is on, and what to do next.
func adviseOnCopy(r *http.Request, err error) error {
	if err == nil {
		return nil
	}
	ref, cause := r.PathValue("ref"), api.AsError(err)
	if cause.Kind == api.Unavailable || cause.Kind == api.Internal {
		return err
	}
	failure := api.Errorf(cause.Kind, "in sandbox %s: %w", ref, err)
	switch {
	case cause.Kind == api.Denied && archiveRequest(r).User == "":
		return failure.WithHint("The copy has the rights of the default user; `--user root` gives it root's.")
	case cause.Kind == api.Exhausted:
		return failure.WithHint("Remove files in the sandbox, or create one with a larger `--disk`.")
	}
	return failure
}
