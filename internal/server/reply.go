//go:build linux

// Package server is the edge of the native API. It translates; it decides nothing.
package server

import (
	"log/slog"
	"net/http"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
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
	_ = httpjson.Write(w, failure.Kind.HTTPStatus(), failure)
}

// saysDiskIsFull goes by the words, which are all that SQLite or a sandbox's kernel passes on.
func saysDiskIsFull(message string) bool {
	return strings.Contains(message, "no space left on device") || strings.Contains(message, "database or disk is full")
}

func readJSON(w http.ResponseWriter, r *http.Request, into any) error {
	return httpjson.Read(w, r, maxRequestBytes, "If Paddock was upgraded, run `paddock daemon stop`; sandboxes go on.", into)
}
