package console

import (
	"net/http"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
)

// usageQuery reads the part of an api.UsageQuery that the page uses.
func usageQuery(r *http.Request) (query api.UsageQuery, err error) {
	values := r.URL.Query()
	query = api.UsageQuery{By: values["by"], Sandbox: values.Get("sandbox")}
	if since := values.Get("since"); since != "" {
		if query.Since, err = time.Parse(time.RFC3339, since); err != nil {
			return query, api.Errorf(api.Invalid, "since takes a time in the form of RFC 3339")
		}
	}
	return query, nil
}

// measured serves a call that takes a usage query.
func measured[Out any](call func(*http.Request, api.UsageQuery) (Out, error)) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		query, err := usageQuery(r)
		if err != nil {
			return err
		}
		reply, err := call(r, query)
		if err != nil {
			return err
		}
		return httpjson.Write(w, http.StatusOK, reply)
	}
}

func (c *console) usage(r *http.Request, query api.UsageQuery) (api.UsageReport, error) {
	return c.client.Usage(r.Context(), query)
}

func (c *console) cost(r *http.Request, query api.UsageQuery) (api.CostReport, error) {
	return c.client.Cost(r.Context(), query, 0)
}

func (c *console) samples(r *http.Request, query api.UsageQuery) ([]api.UsageSample, error) {
	return c.client.UsageSamples(r.Context(), r.PathValue("id"), query.Since)
}
