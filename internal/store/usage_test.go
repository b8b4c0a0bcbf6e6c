//go:build linux

package store

import (
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

func TestUsageIsStoredOnceAndSummed(t *testing.T) {
	r, began := newRig(t), time.Unix(1<<31, 0).UTC()
	span := Span{
		Metered: Metered{ID: "a", Name: "first", Team: "red", Labels: map[string]string{"k": "\x00"}},
		Size:    Size{CPUs: 0.5, MemoryBytes: 1 << 33}, Began: began, Ended: began.Add(time.Second), State: api.Running, Charge: 1,
	}
	other := span
	other.ID, other.Name = "b", "second"
	r.must(r.PutSpans(r.ctx, []Span{span, other}))
	span.Charge = 2.5
	r.must(r.PutSpans(r.ctx, []Span{span}))
	r.want(3.5)(r.Charged(r.ctx, "red", began))
	r.want(&span)(r.LastSpan(r.ctx, "a"))
	for query, count := range map[*api.UsageQuery]int{{}: 2, {Team: "blue"}: 0, {Sandbox: "first"}: 1, {Until: began}: 0} {
		found := 0
		r.must(r.EachSpan(r.ctx, *query, func(Span) { found++ }))
		r.want(count)(found, nil)
	}
	up := Uptime{Host: "h", Began: began, Seen: began, Serving: true}
	r.must(r.PutUptime(r.ctx, up))
	r.want([]Uptime{up})(r.Uptimes(r.ctx))
	r.must(r.PruneUsage(r.ctx, began.Add(time.Hour)))
	r.want(0.0)(r.Charged(r.ctx, "red", began))
}
