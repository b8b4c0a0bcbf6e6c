//go:build linux

package server

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
	"github.com/paddock-sandbox/paddock/internal/netlog"
)

// followInterval is how often a followed log is looked at for new entries.
const followInterval = 100 * time.Millisecond

func (s *Server) networkRoutes() map[string]handler {
	return map[string]handler{
		"GET /v1/sandboxes/{ref}/network/log":      s.netLog,
		"GET /v1/sandboxes/{ref}/network/summary":  s.netSummary,
		"POST /v1/sandboxes/{ref}/network/explain": s.explainNetwork,
		"PATCH /v1/sandboxes/{ref}/network":        s.changeNetwork,
	}
}

func (s *Server) netLog(w http.ResponseWriter, r *http.Request) error {
	id, query, err := s.findNetLog(r)
	if err != nil {
		return err
	}
	reader := netlog.NewReader(netlog.Dir(s.sandboxes.Dirs.Data), id, query)
	w.Header().Set("Content-Type", "application/x-ndjson")
	encoder, begun := json.NewEncoder(w), false
	for {
		_, removed := s.sandboxes.Inspect(id) // before reading, or its last entries could be missed
		err := reader.Read(func(event api.NetEvent) error {
			begun = true
			return encoder.Encode(event)
		})
		if err != nil && begun {
			if r.Context().Err() == nil {
				slog.Error("cannot send the network log", "sandbox", id, "error", err)
			}
			panic(http.ErrAbortHandler) // so that the caller does not take a part for the whole
		}
		if err != nil || removed != nil || !query.Follow {
			return err
		}
		_ = http.NewResponseController(w).Flush() // if the caller has gone, the context ends
		begun = true
		select {
		case <-r.Context().Done():
			panic(http.ErrAbortHandler)
		case <-time.After(followInterval):
		}
	}
}

func (s *Server) netSummary(w http.ResponseWriter, r *http.Request) error {
	id, query, err := s.findNetLog(r)
	if err != nil {
		return err
	}
	summary, err := netlog.Summarize(netlog.NewReader(netlog.Dir(s.sandboxes.Dirs.Data), id, query))
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, summary)
}

// findNetLog prefers a sandbox that exists to a removed one of the same name.
func (s *Server) findNetLog(r *http.Request) (id string, query api.NetLogQuery, err error) {
	values := r.URL.Query()
	query = api.NetLogQuery{Verdict: api.NetVerdict(values.Get("verdict")), Follow: values.Get("follow") == "true"}
	if query.Verdict != "" && query.Verdict != api.NetAllow && query.Verdict != api.NetDeny {
		return "", query, api.Errorf(api.Invalid, "a verdict is allow or deny, not %.60q", query.Verdict)
	}
	if since := values.Get("since"); since != "" {
		if query.Since, err = time.Parse(time.RFC3339, since); err != nil {
			return "", query, api.Errorf(api.Invalid, "since takes a time in the form of RFC 3339")
		}
	}
	ref := r.PathValue("ref")
	if sandbox, err := s.sandboxes.Inspect(ref); err == nil {
		s.sandboxes.FlushNetLog(sandbox.ID)
		return sandbox.ID, query, nil
	}
	if id, found := netlog.Find(netlog.Dir(s.sandboxes.Dirs.Data), ref); found {
		return id, query, nil
	}
	return "", query, api.Errorf(api.NotFound, "there is no sandbox %q, and no log of a removed one", ref).WithHint("List them with `paddock ls`.")
}
