//go:build linux

package server

import (
	"encoding/json"
	"net/http"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/build"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
)

func (s *Server) buildRoutes() map[string]handler {
	return map[string]handler{
		"POST /v1/builds":      s.build,
		"POST /v1/builds/plan": s.planBuild,
	}
}

func (s *Server) planBuild(w http.ResponseWriter, r *http.Request) error {
	var request api.BuildRequest
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	plan, err := s.daemon.Builder().Plan(build.Request{BuildRequest: request})
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, plan)
}

// build replies with a line for each api.BuildEvent. A caller that leaves ends the build.
func (s *Server) build(w http.ResponseWriter, r *http.Request) error {
	var request api.BuildRequest
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	job, err := s.daemon.Builder().Start(r.Context(), build.Request{BuildRequest: request})
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/x-ndjson")
	for offset, encoder := 0, json.NewEncoder(w); ; {
		page := job.Log(offset)
		for _, event := range page.Events {
			_ = encoder.Encode(event) // if the caller has gone, the context ends
		}
		if offset = page.Next; page.Ended {
			return nil
		}
		_ = http.NewResponseController(w).Flush()
		<-page.More
	}
}
