package meter

import (
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	keptSamples = 360
	sampleGap   = time.Second
)

// plot is a sandbox's latest samples, and what it has used since the last of them.
type plot struct {
	samples        []api.UsageSample
	at             time.Time
	cpu            time.Duration
	sent, received int64
}

func (p *plot) count(cpu time.Duration, sent, received int64) {
	p.cpu, p.sent, p.received = p.cpu+cpu, p.sent+sent, p.received+received
}

// add takes a sample if one is due. A sandbox without a guest gets one, so that its lines come down to zero.
func (p *plot) add(a *account, now time.Time) {
	if p.at.IsZero() {
		*p = plot{at: now} // what came before this daemon has no rate
	}
	elapsed := now.Sub(p.at)
	if elapsed < sampleGap {
		return
	}
	last := len(p.samples) - 1
	if a.status.Gauge != nil || last < 0 || p.samples[last].State != a.status.State || p.samples[last].CPUs > 0 {
		if len(p.samples) == keptSamples {
			p.samples = slices.Delete(p.samples, 0, 1)
		}
		seconds := elapsed.Seconds()
		p.samples = append(p.samples, api.UsageSample{
			Time: now.UTC(), State: a.status.State, CPUs: p.cpu.Seconds() / seconds, MemoryBytes: a.last.Memory, DiskBytes: a.disk.bytes,
			SentBytesPerSecond: float64(p.sent) / seconds, ReceivedBytesPerSecond: float64(p.received) / seconds,
		})
	}
	*p = plot{samples: p.samples, at: now}
}

// Samples returns those of a sandbox from after a time, with a fresh one if that is due. It wakes nothing.
func (m *Meter) Samples(id string, after time.Time) []api.UsageSample {
	samples := []api.UsageSample{}
	a := m.account(id)
	if a == nil {
		return samples
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.advance(m.now())
	for _, sample := range a.plot.samples {
		if sample.Time.After(after) {
			samples = append(samples, sample)
		}
	}
	return samples
}
