//go:build linux

package e2b

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/build"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
	"github.com/paddock-sandbox/paddock/internal/team"
)

const (
	// maxUnfinished bounds the builds of a team that wait or run.
	maxUnfinished = 20
	buildTimeout  = 2 * time.Hour
	// teamLabel makes the same build by two teams two images, so that they share no saved memory.
	teamLabel = "paddock.team"
)

func (s *Server) buildRoutes() map[string]handler {
	return map[string]handler{
		"POST /v3/templates":                              s.requestBuild,
		"GET /templates/{template}/files/{hash}":          s.offerUpload,
		"POST /v2/templates/{template}/builds/{build}":    s.startBuild,
		"GET /templates/{template}/builds/{build}/status": s.buildStatus,
	}
}

type buildRequest struct {
	Name          string   `json:"name"`
	Alias         string   `json:"alias"`
	Tags          []string `json:"tags"`
	CPUCount      uint16   `json:"cpuCount"`
	MemoryMB      uint32   `json:"memoryMB"`
	MinFreeDiskMB uint32   `json:"minFreeDiskMb"`
}

// limitsFor takes a new sandbox's disk to be all free, since its image does not count against it.
func (s *Server) limitsFor(request buildRequest) (api.Limits, error) {
	asked := api.Limits{CPUs: float64(request.CPUCount), MemoryBytes: int64(request.MemoryMB) * mebibyte}
	usual, _, err := s.Sandboxes.Limits.Plan(asked)
	if free := int64(request.MinFreeDiskMB) * mebibyte; err == nil && free > usual.DiskBytes {
		asked.DiskBytes = free
		_, _, err = s.Sandboxes.Limits.Plan(asked)
	}
	return asked, err
}

// addBuild counts a build as the sandbox in which its steps run.
func (s *Server) addBuild(to *api.Resources, v *version) {
	limits, _, err := s.Sandboxes.Limits.Plan(v.Limits)
	if err != nil {
		limits = v.Limits
	}
	addSandboxes(to, 1, limits)
}

func (s *Server) reserveBuild(ctx context.Context, v *version, want api.Resources) (release func(), err error) {
	if err := s.Sandboxes.Meter.Allow(team.From(ctx).Name); err != nil {
		return nil, err
	}
	s.addBuild(&want, v)
	return s.reserve(ctx, want)
}

func (h *holdings) unfinished() (count int) {
	for _, t := range h.Templates {
		for _, v := range t.Builds {
			if v.Status == building || v.Status == waiting && time.Since(v.CreatedAt) < time.Hour {
				count++
			}
		}
	}
	return count
}

func (s *Server) requestBuild(w http.ResponseWriter, r *http.Request) error {
	var request buildRequest
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	team := teamOf(r)
	name, tag := splitName(team, cmp.Or(request.Name, request.Alias))
	if tag != "" || len(request.Tags) == 0 {
		request.Tags = append(request.Tags, cmp.Or(tag, defaultTag))
	}
	v := newVersion(waiting, slices.Compact(slices.Sorted(slices.Values(request.Tags))))
	v.Source.Name = imagePrefix + team + "/" + v.ID
	var err error
	if v.Limits, err = s.limitsFor(request); cmp.Or(err, checkNames(name, v.Tags)) != nil {
		return cmp.Or(err, checkNames(name, v.Tags))
	}
	if err := s.failAbandoned(team); err != nil {
		return err
	}
	var want api.Resources
	if _, err := s.catalog.of(team).template(team, name); err != nil {
		want.Templates = 1
	}
	release, err := s.reserveBuild(r.Context(), v, want) // so that a refusal leaves no build waiting
	if err != nil {
		return err
	}
	defer release()
	var t *template
	err = s.changeTemplates(team, func(h *holdings) (err error) {
		if h.unfinished() >= maxUnfinished {
			return api.Errorf(api.Exhausted, "a team has at most %d builds under way", maxUnfinished).WithHint("Wait for one to end, or delete its template.")
		}
		t, err = h.addVersion(team, name, v)
		return err
	})
	if err != nil {
		return err
	}
	audit.Subject(r.Context(), t.ID)
	return httpjson.Write(w, http.StatusAccepted, map[string]any{
		"templateID": t.ID, "buildID": v.ID, "tags": v.Tags, "public": false, "aliases": t.names("", ""), "names": t.names(team+"/", ""),
	})
}

func (h *holdings) buildIn(r *http.Request) (*template, *version, error) {
	t, err := h.template(teamOf(r), r.PathValue("template"))
	if err != nil {
		return nil, nil, err
	}
	if v := t.build(r.PathValue("build")); v != nil {
		return t, v, nil
	}
	return nil, nil, api.Errorf(api.NotFound, "build %.100q was not found", r.PathValue("build"))
}

func (s *Server) startBuild(w http.ResponseWriter, r *http.Request) error {
	var plan buildPlan
	t, v, err := s.catalog.of(teamOf(r)).buildIn(r)
	if err := cmp.Or(err, readJSON(w, r, &plan)); err != nil {
		return err
	}
	team := teamOf(r)
	release, err := s.reserveBuild(r.Context(), v, api.Resources{})
	if err != nil {
		return err
	}
	defer release()
	err = s.changeTemplates(team, func(h *holdings) error {
		_, v, err := h.buildIn(r)
		if err == nil && v.Status != waiting {
			err = api.Errorf(api.Conflict, "build %s has already been started", v.ID)
		} else if err == nil {
			v.Status, v.Node = building, s.self()
		}
		return err
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(s.alive, buildTimeout)
	log := &buildLog{step: baseStep, cancel: cancel}
	s.buildLogs.Store(v.ID, log)
	go func() {
		defer cancel()
		failure := s.share(ctx, v.Source, "", s.runBuild(ctx, team, v, plan, log))
		if s.alive.Err() != nil {
			return // the next daemon marks it as failed
		}
		err := s.changeTemplates(team, func(h *holdings) error {
			h.finish(team, t.ID, v, log.currentStep(), failure)
			h.Garbage = append(h.Garbage, source{Name: pulledName(v)})
			return nil
		})
		if s.forgetBuilds(); err != nil {
			slog.Error("recording a build", "team", team, "build", v.ID, "error", err)
		}
	}()
	w.WriteHeader(http.StatusAccepted)
	return nil
}

func (s *Server) runBuild(ctx context.Context, team string, v *version, plan buildPlan, log *buildLog) error {
	request := build.Request{CacheScope: team, BuildRequest: api.BuildRequest{Names: []string{v.Source.Name}, NoCache: plan.Force, Limits: v.Limits}}
	var err error
	if request.Network, err = s.networkFor(team, egress{}, nil); err != nil {
		return err
	}
	if request.From, err = s.startOf(ctx, team, v, plan); err != nil {
		return err
	}
	start, err := s.Sandboxes.Images.Inspect(request.From)
	if err != nil {
		return err
	}
	if err := s.addSteps(&request, team, plan, start); err != nil {
		return err
	}
	job, err := s.Builder.Start(ctx, request)
	if err != nil {
		return err
	}
	for page := job.Log(0); ; page = job.Log(page.Next) {
		for _, event := range page.Events {
			log.take(event)
		}
		if page.Ended {
			break
		}
		<-page.More
	}
	if _, failure := job.Result(); failure != nil {
		return api.Errorf(api.Invalid, "%s", strings.ReplaceAll(failure.Message, s.Sandboxes.Dirs.Data, ""))
	}
	return nil
}

// forgetBuilds ends the builds that are no longer on record, and drops their logs.
func (s *Server) forgetBuilds() {
	for id, log := range s.buildLogs.Range {
		has := func(t *template) bool { return t.build(fmt.Sprint(id)) != nil }
		if !slices.ContainsFunc(s.catalog.teams(), func(team string) bool { return first(s.catalog.of(team).Templates, has) != nil }) {
			log.(*buildLog).cancel()
			s.buildLogs.Delete(id)
		}
	}
}

func (s *Server) buildStatus(w http.ResponseWriter, r *http.Request) error {
	q := readQuery(r, "logsOffset", "limit")
	offset, limit := q.number("logsOffset", 0, math.MaxInt32), q.number("limit", maxPage, maxPage)
	_ = s.failAbandoned(teamOf(r)) // or else at the next call
	t, v, err := s.catalog.of(teamOf(r)).buildIn(r)
	if err := cmp.Or(err, q.err); err != nil {
		return err
	}
	entries, lines := []buildLogEntry{}, []string{}
	if log, ok := s.buildLogs.Load(v.ID); ok {
		entries = log.(*buildLog).page(int(offset), int(limit))
	}
	for _, entry := range entries {
		lines = append(lines, entry.Message)
	}
	status := map[string]any{"templateID": t.ID, "buildID": v.ID, "status": v.Status, "logEntries": orEmpty(entries), "logs": lines}
	if v.Status == failed {
		status["reason"] = map[string]any{"message": v.Reason, "step": cmp.Or(v.Step, baseStep)}
	}
	return httpjson.Write(w, http.StatusOK, status)
}
