//go:build linux

package server

import (
	"net/http"
	"strconv"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
)

func (s *Server) scheduleRoutes() map[string]handler {
	return map[string]handler{
		"POST /v1/sandboxes/{ref}/schedules":         s.addSchedule,
		"GET /v1/sandboxes/{ref}/schedules":          s.listSchedules,
		"GET /v1/schedules":                          s.listSchedules,
		"DELETE /v1/schedules/{schedule}":            s.removeSchedule,
		"POST /v1/schedules/{schedule}/runs":         s.runSchedule,
		"GET /v1/schedules/{schedule}/runs":          s.listScheduleRuns,
		"GET /v1/schedules/{schedule}/runs/{number}": s.scheduleLog,
	}
}

func (s *Server) addSchedule(w http.ResponseWriter, r *http.Request) error {
	var request api.ScheduleRequest
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	added, err := s.daemon.Schedules().Add(r.Context(), r.PathValue("ref"), request)
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusCreated, added)
}

func (s *Server) listSchedules(w http.ResponseWriter, r *http.Request) error {
	schedules, err := s.daemon.Schedules().List(r.Context(), r.PathValue("ref"))
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, schedules)
}

func (s *Server) removeSchedule(w http.ResponseWriter, r *http.Request) error {
	if err := s.daemon.Schedules().Remove(r.Context(), r.PathValue("schedule")); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (s *Server) runSchedule(w http.ResponseWriter, r *http.Request) error {
	run, err := s.daemon.Schedules().RunNow(r.Context(), r.PathValue("schedule"))
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusCreated, run)
}

func (s *Server) listScheduleRuns(w http.ResponseWriter, r *http.Request) error {
	runs, err := s.daemon.Schedules().Runs(r.Context(), r.PathValue("schedule"))
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, runs)
}

func (s *Server) scheduleLog(w http.ResponseWriter, r *http.Request) error {
	number, err := strconv.ParseInt(r.PathValue("number"), 10, 64)
	if err != nil {
		return api.Errorf(api.Invalid, "%q is not the number of a run", r.PathValue("number"))
	}
	log, err := s.daemon.Schedules().Log(r.Context(), r.PathValue("schedule"), number)
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, log)
}
