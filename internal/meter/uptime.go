package meter

import (
	"context"
	"os"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/store"
)

const (
	availabilityWindow = 30 * day
	// silence is the gap between two entries that counts as an outage, as when the machine slept.
	silence = restingEvery + 30*time.Second
)

func newUptime(serving bool, now time.Time) store.Uptime {
	host, _ := os.Hostname() // it only tells the daemons of one store apart
	return store.Uptime{Host: host, Began: now.UTC(), Seen: now.UTC(), Serving: serving}
}

func (m *Meter) serving() bool {
	m.writing.Lock()
	defer m.writing.Unlock()
	return m.uptime.Serving
}

// recordUptime leaves a gap for the time in which it was not called, or could not write.
func (m *Meter) recordUptime(ctx context.Context, closing bool) error {
	m.writing.Lock()
	defer m.writing.Unlock()
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	next, now := m.uptime, m.now().UTC()
	if now.Sub(next.Seen) > silence {
		next.Closed = true
		if err := m.store.PutUptime(ctx, next); err != nil {
			return err
		}
		next.Began = now
	}
	next.Seen, next.Closed = now, closing
	err := m.store.PutUptime(ctx, next)
	if err == nil {
		m.uptime = next
	}
	return err
}

// Availability reads the record. With several daemons on one store, any one that is up counts.
func (m *Meter) Availability(ctx context.Context) (api.Availability, error) {
	warn("recording uptime", m.recordUptime(ctx, false)) // the caller sees that the record is old
	uptimes, err := m.store.Uptimes(ctx)
	return availability(uptimes, m.serving(), m.now().UTC()), err
}

func availability(uptimes []store.Uptime, serving bool, now time.Time) api.Availability {
	out, window := api.Availability{Serving: serving}, now.Add(-availabilityWindow)
	latest := map[string]time.Time{}
	for _, u := range uptimes {
		latest[u.Host] = u.Began
	}
	var through time.Time
	for _, u := range uptimes {
		if u.Serving != serving {
			continue
		}
		if through.IsZero() {
			through = later(u.Began, window)
			out.Since = through
		}
		if u.Seen.Before(window) {
			continue
		}
		outage := max(u.Began.Sub(through), 0).Seconds()
		out.DownSeconds, out.LongestOutageSeconds = out.DownSeconds+outage, max(out.LongestOutageSeconds, outage)
		out.UpSeconds += max(u.Seen.Sub(later(through, u.Began)), 0).Seconds()
		through = later(through, u.Seen)
		out.RecordedAt = through
		if !u.Closed && (latest[u.Host].After(u.Began) || now.Sub(u.Seen) > silence) {
			out.Crashes++
		}
	}
	return out
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
