//go:build linux

package server

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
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

// streamReply reports a failure in a trailer, once it is too late for a status.
func streamReply(w http.ResponseWriter, write func(io.Writer) error) error {
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Trailer", api.ErrorTrailer)
	out := &begunWriter{Writer: w}
	err := write(out)
	if err == nil || !out.begun {
		return err
	}
	report, _ := json.Marshal(api.AsError(err)) // strings always marshal
	w.Header().Set(api.ErrorTrailer, string(report))
	return nil
}

// refuseRest keeps the answer to a failed upload from waiting for more of it.
func refuseRest(w http.ResponseWriter, err error) error {
	_ = http.NewResponseController(w).EnableFullDuplex()
	w.Header().Set("Connection", "close")
	return err
}

func (s *Server) exportSnapshot(w http.ResponseWriter, r *http.Request) error {
	return streamReply(w, func(out io.Writer) error {
		return s.sandboxes.ExportSnapshot(r.Context(), r.PathValue("name"), r.URL.Query().Get("files_only") == "true", out)
	})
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
		return refuseRest(w, err)
	}
	return httpjson.Write(w, http.StatusCreated, imported)
}
