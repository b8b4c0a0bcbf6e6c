//go:build linux

package e2b

import (
	"context"
	"math"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/httpjson"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	sampleEvery = 5 * time.Second
	keptSamples = 720
	// measureDiskEvery spaces out the walks of a sandbox's files, unless its metrics are asked for.
	measureDiskEvery = time.Minute
)

type sample struct {
	Timestamp     time.Time `json:"timestamp"`
	TimestampUnix int64     `json:"timestampUnix"`
	CPUCount      int       `json:"cpuCount"`
	CPUUsedPct    float64   `json:"cpuUsedPct"`
	MemUsed       int64     `json:"memUsed"`
	MemTotal      int64     `json:"memTotal"`
	MemCache      int64     `json:"memCache"` // the host caches a guest's files, and charges nothing for it
	DiskUsed      int64     `json:"diskUsed"`
	DiskTotal     int64     `json:"diskTotal"`
}

// metrics holds a *series for each sandbox, by its id.
type metrics struct{ sync.Map }

type series struct {
	mu       sync.Mutex
	samples  []sample
	cpuTime  time.Duration // as of the last sample
	diskUsed int64
	diskAt   time.Time
}

// sample returns the series, with the present added if the sandbox is computing.
func (s *Server) sample(ctx context.Context, t sandbox.Tenant, diskAge time.Duration) []sample {
	stored, _ := s.metrics.LoadOrStore(t.ID, &series{})
	kept := stored.(*series)
	kept.mu.Lock()
	defer kept.mu.Unlock()
	now, before := time.Now().UTC(), t.CreatedAt
	if len(kept.samples) > 0 {
		if before = kept.samples[len(kept.samples)-1].Timestamp; now.Sub(before) < time.Second {
			return kept.samples
		}
	}
	usage, ok := s.Sandboxes.Usage(ctx, t.ID)
	if !ok {
		return kept.samples
	}
	if now.Sub(kept.diskAt) > diskAge {
		kept.diskUsed, kept.diskAt = s.Sandboxes.DiskUsed(t.ID), now
	}
	share := float64(usage.CPUTime-kept.cpuTime) / float64(now.Sub(before)) / t.Limits.CPUs
	kept.cpuTime = usage.CPUTime
	kept.samples = append(kept.samples[max(len(kept.samples)+1-keptSamples, 0):], sample{
		Timestamp: now, TimestampUnix: now.Unix(), CPUCount: sizeOf(t.Limits).CPUCount, CPUUsedPct: math.Round(min(max(share, 0), 1)*1e4) / 100,
		MemUsed: usage.MemoryBytes, MemTotal: t.Limits.MemoryBytes, DiskUsed: kept.diskUsed, DiskTotal: t.Limits.DiskBytes,
	})
	return kept.samples
}

func (s *Server) sampleMetrics() {
	for {
		select {
		case <-s.alive.Done():
			return
		case <-time.After(sampleEvery):
		}
		for _, t := range s.Sandboxes.Tenants(func(team string) bool { return team != "" }) {
			s.sample(s.alive, t, measureDiskEvery)
		}
		for id := range s.metrics.Range {
			if _, err := s.Sandboxes.Inspect(id.(string)); err != nil {
				s.metrics.Delete(id)
			}
		}
	}
}

func (s *Server) listMetrics(w http.ResponseWriter, r *http.Request, o owned) error {
	q := readQuery(r, "start", "end")
	start, end := q.number("start", 0, math.MaxInt64), q.number("end", math.MaxInt64, math.MaxInt64)
	if q.err != nil {
		return q.err
	}
	samples := slices.DeleteFunc(slices.Clone(s.sample(r.Context(), o.Tenant, sampleEvery)), func(m sample) bool {
		return m.TimestampUnix < start || m.TimestampUnix > end
	})
	return httpjson.Write(w, http.StatusOK, orEmpty(samples))
}
