//go:build linux

// Package server is the edge of the native API. It translates; it decides nothing.
package server

import (
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
)

// maxRequestBytes bounds a JSON request. Files and streams are not JSON.
const maxRequestBytes = 16 << 20

// handler is a route. An error that it returns becomes the reply, so a route
// that has begun to stream must report a failure within its stream.
type handler func(w http.ResponseWriter, r *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := h(w, withNotices(w, r))
	if err == nil {
		return
	}
	failure := api.AsError(err)
	if failure.Kind == api.Internal && r.Context().Err() == nil {
		slog.Error("request failed", "route", r.Pattern, "error", err)
	}
	if failure.Kind == api.Internal && saysDiskIsFull(failure.Message) {
		failure.Kind = api.Exhausted
		failure.Hint = strings.TrimSpace("The disk that holds Paddock's state is full. `paddock prune` and `paddock rm` free some. " + failure.Hint)
	}
	_ = writeJSON(w, failure.Kind.HTTPStatus(), failure)
}

// saysDiskIsFull goes by the words, which are all that SQLite or a sandbox's kernel passes on.
func saysDiskIsFull(message string) bool {
	return strings.Contains(message, "no space left on device") || strings.Contains(message, "database or disk is full")
}

// readJSON refuses unknown fields, so that nothing asked for is silently dropped.
func readJSON(w http.ResponseWriter, r *http.Request, into any) error {
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if large, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return api.Errorf(api.Invalid, "the request is larger than %d MiB", large.Limit>>20).WithHint("Send large data as a file.")
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return api.Errorf(api.Invalid, "bad request body: %w", err).
			WithHint("If Paddock was upgraded, run `paddock daemon stop`; sandboxes go on.")
	}
	return nil
}

func writeJSON(w http.ResponseWriter, status int, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(data, '\n')) // a caller that has gone needs no reply
	return nil
}
