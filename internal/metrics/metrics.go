// Package metrics describes the daemon to Prometheus.
package metrics

import (
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/edge"
	"github.com/paddock-sandbox/paddock/internal/version"
)

// Metrics names every team, so it is for the operator alone.
type Metrics struct{ registry *prometheus.Registry }

// New measures the process, and the sandboxes that list returns.
func New(list func() []api.Sandbox) *Metrics {
	m := &Metrics{prometheus.NewRegistry()}
	build := prometheus.GaugeOpts{Name: "paddock_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": version.Version}}
	m.registry.MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.NewGaugeFunc(build, func() float64 { return 1 }), sandboxes(list),
	)
	return m
}

// Handler serves a scrape.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// CountRequests adds the measures of the TCP port, and returns what feeds them. No label is a client's to choose.
func (m *Metrics) CountRequests(connections func() int) func(edge.Exchange) {
	requests := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "paddock_http_requests_total", Help: "Requests that were answered.",
	}, []string{"plane", "team", "code"})
	waits := prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "paddock_http_response_seconds", Help: "Time until a reply began.", Buckets: prometheus.ExponentialBuckets(0.001, 3, 11),
	}, []string{"plane"})
	open := prometheus.GaugeOpts{Name: "paddock_http_connections", Help: "Open connections."}
	m.registry.MustRegister(requests, waits, prometheus.NewGaugeFunc(open, func() float64 { return float64(connections()) }))
	return func(e edge.Exchange) {
		requests.WithLabelValues(e.Plane, e.Team, strconv.Itoa(e.Status)).Inc()
		waits.WithLabelValues(e.Plane).Observe(e.Wait.Seconds())
	}
}

var sandboxGauges = map[*prometheus.Desc]func(api.Limits) float64{
	byTeamAndState("paddock_sandboxes", "Sandboxes."):                                       func(api.Limits) float64 { return 1 },
	byTeamAndState("paddock_sandbox_cpu_limit", "Their limits on CPUs, summed."):            func(l api.Limits) float64 { return l.CPUs },
	byTeamAndState("paddock_sandbox_memory_limit_bytes", "Their limits on memory, summed."): func(l api.Limits) float64 { return float64(l.MemoryBytes) },
	byTeamAndState("paddock_sandbox_disk_limit_bytes", "Their limits on disk, summed."):     func(l api.Limits) float64 { return float64(l.DiskBytes) },
}

func byTeamAndState(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, []string{"team", "state"}, nil)
}

type sandboxes func() []api.Sandbox

func (sandboxes) Describe(out chan<- *prometheus.Desc) {
	for gauge := range sandboxGauges {
		out <- gauge
	}
}

func (list sandboxes) Collect(out chan<- prometheus.Metric) {
	all := list()
	for gauge, measure := range sandboxGauges {
		sums := map[[2]string]float64{{"", string(api.Running)}: 0} // so that the gauge is never absent
		for _, sandbox := range all {
			sums[[2]string{sandbox.Team, string(sandbox.State)}] += measure(sandbox.Limits)
		}
		for labels, sum := range sums {
			out <- prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, sum, labels[:]...)
		}
	}
}
