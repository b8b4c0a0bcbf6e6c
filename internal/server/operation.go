//go:build linux

package server

import (
	"net/http"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/api/openapi"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
)

// changesNothing holds the last words of the routes that are no GET, and yet only read.
var changesNothing = []string{"attach", "connect", "explain", "content", "reviews", "renew", "admission", "cost"}

func (s *Server) operationRoutes() map[string]handler {
	return map[string]handler{
		"GET /v1/audit":        s.readAuditLog,
		"GET /v1/metrics":      s.readMetrics,
		"GET /v1/openapi.json": readSchema,
	}
}

// audited records the operator's changes.
func (s *Server) audited(pattern string, route http.Handler) http.Handler {
	if slices.Contains(changesNothing, path.Base(pattern)) {
		return route
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.daemon.Audit().Serve(w, r, route, audit.Caller(r.Context()))
	})
}

func (s *Server) readAuditLog(w http.ResponseWriter, r *http.Request) (err error) {
	values := r.URL.Query()
	query := api.AuditQuery{Team: values.Get("team")}
	if since := values.Get("since"); since != "" {
		if query.Since, err = time.Parse(time.RFC3339, since); err != nil {
			return api.Errorf(api.Invalid, "since takes a time in the form of RFC 3339")
		}
	}
	if limit := values.Get("limit"); limit != "" {
		if query.Limit, err = strconv.Atoi(limit); err != nil || query.Limit < 0 {
			return api.Errorf(api.Invalid, "the limit is a number of entries, or 0 for all")
		}
	}
	if query.Team != "" {
		if _, err := s.daemon.Teams().Team(query.Team); err != nil {
			return err
		}
	}
	events, err := s.daemon.Audit().Read(query)
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, events)
}

func (s *Server) readMetrics(w http.ResponseWriter, r *http.Request) error {
	w.Header().Set("Content-Type", "text/plain")
	s.daemon.Metrics().ServeHTTP(w, r)
	return nil
}

func readSchema(w http.ResponseWriter, _ *http.Request) error {
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(openapi.Document) // a caller that has gone needs no reply
	return nil
}
