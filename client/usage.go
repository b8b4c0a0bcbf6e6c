package client

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

func usageValues(query api.UsageQuery) string {
	values := url.Values{"team": {query.Team}, "sandbox": {query.Sandbox}, "by": query.By}
	for name, t := range map[string]time.Time{"since": query.Since, "until": query.Until} {
		if !t.IsZero() {
			values.Set(name, t.Format(time.RFC3339Nano))
		}
	}
	return values.Encode()
}

// Usage sums what sandboxes have used, up to this moment. Those that were removed count too.
func (c *Client) Usage(ctx context.Context, query api.UsageQuery) (report api.UsageReport, err error) {
	err = c.call(ctx, http.MethodGet, "/v1/usage?"+usageValues(query), nil, &report)
	return report, err
}

// Cost prices usage at hosted providers, beside this host at hostMonthlyUSD. For zero, the daemon's own figure counts.
func (c *Client) Cost(ctx context.Context, query api.UsageQuery, hostMonthlyUSD float64) (api.CostReport, error) {
	return c.CostWith(ctx, query, api.CostOptions{HostMonthlyUSD: hostMonthlyUSD})
}

// CostWith is Cost with all of its options.
func (c *Client) CostWith(ctx context.Context, query api.UsageQuery, options api.CostOptions) (report api.CostReport, err error) {
	err = c.call(ctx, http.MethodPost, "/v1/cost?"+usageValues(query), options, &report)
	return report, err
}

// UsageSamples returns a sandbox's latest samples from after a time, oldest first. It wakes nothing.
func (c *Client) UsageSamples(ctx context.Context, ref string, since time.Time) (samples []api.UsageSample, err error) {
	err = c.call(ctx, http.MethodGet, sandboxPath(ref, "/samples?"+url.Values{"since": {since.Format(time.RFC3339Nano)}}.Encode()), nil, &samples)
	return samples, err
}

// Availability returns the daemon's record of its own uptime.
func (c *Client) Availability(ctx context.Context) (record api.Availability, err error) {
	err = c.call(ctx, http.MethodGet, "/v1/availability", nil, &record)
	return record, err
}
