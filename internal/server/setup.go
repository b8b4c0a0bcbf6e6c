//go:build linux

package server

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// createWithEvents answers with a line for each api.CreateEvent.
func (s *Server) createWithEvents(w http.ResponseWriter, r *http.Request, request api.CreateRequest) error {
	w.Header().Set("Content-Type", "application/x-ndjson")
	control, encoder := http.NewResponseController(w), json.NewEncoder(w)
	// A caller that has gone ends the request's context, and so the create.
	send := func(event api.CreateEvent) {
		_ = control.SetWriteDeadline(time.Now().Add(stalledReader))
		_ = encoder.Encode(event)
		_ = control.Flush()
	}
	created, err := s.sandboxes.Create(sandbox.WithObserver(r.Context(), send), request)
	if err != nil {
		send(api.CreateEvent{Error: api.AsError(err)})
	} else {
		send(api.CreateEvent{ID: created.ID, Sandbox: &created})
	}
	_ = control.SetWriteDeadline(time.Time{})
	return nil
}

// stalledReader is how long a caller that has stopped reading may hold up a set-up.
const stalledReader = 10 * time.Minute
