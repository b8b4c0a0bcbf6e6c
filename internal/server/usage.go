//go:build linux

package server

import (
	"fmt"
	"net/http"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/cost"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
)

func (s *Server) usageRoutes() map[string]handler {
	return map[string]handler{
		"GET /v1/usage":                  s.readUsage,
		"GET /v1/cost":                   s.readCost,
		"POST /v1/cost":                  s.askCost,
		"GET /v1/sandboxes/{id}/samples": s.readSamples,
		"GET /v1/availability":           s.readAvailability,
	}
}

func queryTime(name, text string) (t time.Time, err error) {
	if text != "" {
		if t, err = time.Parse(time.RFC3339, text); err != nil {
			return t, api.Errorf(api.Invalid, "%s takes a time in the form of RFC 3339", name)
		}
	}
	return t, nil
}

func usageQuery(r *http.Request) (query api.UsageQuery, err error) {
	values := r.URL.Query()
	query.Team, query.Sandbox = values.Get("team"), values.Get("sandbox")
	if query.Since, err = queryTime("since", values.Get("since")); err == nil {
		query.Until, err = queryTime("until", values.Get("until"))
	}
	return query, err
}

func (s *Server) readUsage(w http.ResponseWriter, r *http.Request) error {
	query, err := usageQuery(r)
	if err != nil {
		return err
	}
	if values := r.URL.Query(); values.Has("by") {
		query.By = values["by"]
	}
	report, err := s.sandboxes.Meter.Report(r.Context(), query)
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, report)
}

func (s *Server) readCost(w http.ResponseWriter, r *http.Request) (err error) {
	var options api.CostOptions
	if text := r.URL.Query().Get("host_monthly"); text != "" {
		if options.HostMonthlyUSD, err = config.Amount(text); err != nil {
			return api.Errorf(api.Invalid, "host_monthly: %w", err)
		}
	}
	return s.replyWithCost(w, r, options)
}

func (s *Server) askCost(w http.ResponseWriter, r *http.Request) error {
	var options api.CostOptions
	if err := readJSON(w, r, &options); err != nil {
		return err
	}
	if _, err := config.Amount(fmt.Sprint(options.HostMonthlyUSD)); err != nil {
		return api.Errorf(api.Invalid, "the host's monthly price: %w", err)
	}
	return s.replyWithCost(w, r, options)
}

func (s *Server) replyWithCost(w http.ResponseWriter, r *http.Request, options api.CostOptions) error {
	query, err := usageQuery(r)
	if err != nil {
		return err
	}
	var prices *cost.List
	if options.Prices == "" {
		prices, err = cost.Installed(s.sandboxes.Dirs.Config)
	} else {
		prices, err = cost.Parse("the price list", options.Prices)
	}
	if err != nil {
		return err
	}
	work, err := s.sandboxes.Meter.Work(r.Context(), query)
	if err != nil {
		return err
	}
	if options.HostMonthlyUSD <= 0 {
		options.HostMonthlyUSD = s.sandboxes.Settings.Amount(config.HostMonthly)
	}
	return httpjson.Write(w, http.StatusOK, prices.Replay(work, options))
}

func (s *Server) readSamples(w http.ResponseWriter, r *http.Request) error {
	since, err := queryTime("since", r.URL.Query().Get("since"))
	if err != nil {
		return err
	}
	found, err := s.sandboxes.Inspect(r.PathValue("id"))
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, s.sandboxes.Meter.Samples(found.ID, since))
}

func (s *Server) readAvailability(w http.ResponseWriter, r *http.Request) error {
	record, err := s.sandboxes.Meter.Availability(r.Context())
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, record)
}
