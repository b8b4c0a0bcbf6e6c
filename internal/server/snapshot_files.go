//go:build linux

package server

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
)

func (s *Server) snapshotFileRoutes() map[string]handler {
	return map[string]handler{
		"GET /v1/snapshots/{name}/export": s.exportSnapshot,
		"POST /v1/snapshots":              s.importSnapshot,
	}
}

// begunWriter notes whether it is too late for an error reply.
type begunWriter struct {
	io.Writer
	begun bool
}

func (w *begunWriter) Write(data []byte) (int, error) {
	w.begun = true
	return w.Writer.Write(data)
}

func (s *Server) exportSnapshot(w http.ResponseWriter, r *http.Request) error {
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Trailer", api.ErrorTrailer)
	out := &begunWriter{Writer: w}
	err := s.sandboxes.ExportSnapshot(r.Context(), r.PathValue("name"), r.URL.Query().Get("files_only") == "true", out)
	if err == nil || !out.begun {
		return err
	}
	report, _ := json.Marshal(api.AsError(err)) // strings always marshal
	w.Header().Set(api.ErrorTrailer, string(report))
	return nil
}

// importSnapshot has its request in the query, since the body is the file.
func (s *Server) importSnapshot(w http.ResponseWriter, r *http.Request) error {
	var request api.ImportSnapshotRequest
	decoder := json.NewDecoder(strings.NewReader(cmp.Or(r.URL.Query().Get("request"), "{}")))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&request); err != nil {
		return api.Errorf(api.Invalid, "bad request: %w", err)
	}
	imported, err := s.sandboxes.ImportSnapshot(r.Context(), request, r.Body)
	if err != nil {
		// Otherwise the answer would wait for more of the file.
		_ = http.NewResponseController(w).EnableFullDuplex()
		w.Header().Set("Connection", "close")
		return err
	}
	return writeJSON(w, http.StatusCreated, imported)
}
