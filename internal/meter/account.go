package meter

import (
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/store"
)

const gib = 1 << 30

// account is one sandbox's usage that may not be stored yet.
type account struct {
	rates Rates

	mu     sync.Mutex
	status Status
	// All up to at is in a span. The gauge then showed last.
	at     time.Time
	last   Reading
	open   store.Span
	closed []store.Span
	ended  bool
	disk   diskUse
	plot   plot
}

// resume is what a stored span tells the next daemon. Fields may be added, never changed.
type resume struct {
	Run  string        `json:"run,omitempty"`
	CPU  time.Duration `json:"cpu_ns,omitempty"`
	Disk int64         `json:"disk,omitempty"`
}

func awake(state api.State) bool { return state == api.Running || state == api.Frozen }

// openAccount goes on from the last span of an earlier daemon, if there is one. The
// time since is given to the states that the sandbox must have been in.
func openAccount(status Status, last *store.Span, rates Rates, now time.Time) *account {
	a := &account{rates: rates, at: now, status: status, disk: diskUse{stale: true}}
	run, began := "", now
	if status.Gauge != nil {
		run, began = status.Gauge.Run()
	}
	var noted resume
	if last == nil || json.Unmarshal([]byte(last.Resume), &noted) != nil {
		if began.Before(now) {
			a.at = began
		}
		a.begin(a.at)
		return a
	}
	a.at, a.open.Began, a.disk.bytes = last.Ended, last.Began, noted.Disk
	if run != "" && run == noted.Run {
		a.last.CPU, a.status.State = noted.CPU, last.State
		a.begin(a.at)
		return a
	}
	a.status.Gauge, a.status.State = nil, last.State
	if awake(last.State) || last.State == api.Starting { // that run ended, and no one saw when
		if a.status.State = status.State; status.Gauge != nil {
			a.status.State = api.Stopped
		}
	}
	a.begin(a.at)
	if status.Gauge != nil && began.Before(now) {
		a.advance(later(began, a.at))
		a.change(status)
	}
	return a
}

// blindAccount counts nothing from before now.
func blindAccount(status Status, rates Rates, now time.Time) *account {
	a := &account{rates: rates, at: now, status: status, disk: diskUse{stale: true}}
	if status.Gauge != nil {
		a.last = status.Gauge.Read()
	}
	a.begin(now)
	return a
}

// begin opens a span. Its start is its key, so it is later than the last even if the clock was set back.
func (a *account) begin(at time.Time) {
	if at = at.UTC(); !at.After(a.open.Began) {
		at = a.open.Began.Add(time.Nanosecond)
	}
	a.open = store.Span{Metered: a.status.Metered, Size: a.status.Size, State: a.status.State, Began: at, Ended: at}
}

// enter counts all up to now under the old status, and goes on under the new.
func (a *account) enter(next Status, now time.Time) {
	if a.status.State == next.State && a.status.Gauge == next.Gauge && a.status.Size == next.Size {
		a.status = next
		return
	}
	a.advance(now)
	a.change(next)
}

func (a *account) change(next Status) {
	a.open.QuietSeconds = min(next.Quiet.Seconds(), a.open.Seconds)
	a.closed = append(a.closed, a.open)
	if next.Gauge != a.status.Gauge {
		a.last = Reading{}
	}
	a.status, a.disk.stale = next, true
	a.begin(a.at)
}

func (a *account) end(now time.Time) {
	a.advance(now)
	a.open.Resume = ""
	a.closed, a.ended = append(a.closed, a.open), true
}

// advance spreads what was used since the last reading evenly over the time since, day by day.
func (a *account) advance(now time.Time) {
	if a.ended {
		return
	}
	var reading Reading
	if a.status.Gauge != nil {
		reading = a.status.Gauge.Read()
	}
	reading.CPU = max(reading.CPU, a.last.CPU)
	cpu, sent, received := reading.CPU-a.last.CPU, reading.Sent-a.last.Sent, reading.Received-a.last.Received
	a.plot.count(cpu, sent, received)
	left := max(now.Sub(a.at), 0) // by the steady clock, unless a.at is an earlier daemon's
	for from := now.UTC().Add(-left); ; {
		if from.Truncate(day).After(a.open.Began) {
			a.closed = append(a.closed, a.open)
			a.begin(from)
		}
		part, share := min(left, from.Truncate(day).Add(day).Sub(from)), 1.0
		if part < left {
			share = float64(part) / float64(left)
		}
		from, left = from.Add(part), left-part
		a.add(part, from, reading, take(&cpu, share), take(&sent, share), take(&received, share))
		if left == 0 {
			break
		}
	}
	a.at, a.last = now, reading
	a.plot.add(a, now)
}

// take moves a share out of what is left, so that the parts add up exactly.
func take[N ~int64](left *N, share float64) N {
	part := *left
	if share < 1 {
		part = N(float64(part) * share)
	}
	*left -= part
	return part
}

func (a *account) add(elapsed time.Duration, until time.Time, reading Reading, cpu time.Duration, sent, received int64) {
	s := &a.open
	s.Ended = until
	s.Seconds += elapsed.Seconds()
	s.CPUSeconds += cpu.Seconds()
	s.MemoryGiBHours += float64(reading.MeanMemory) / gib * elapsed.Hours()
	s.DiskGiBHours += float64(a.disk.bytes) / gib * elapsed.Hours()
	s.PeakMemoryBytes, s.PeakDiskBytes = max(s.PeakMemoryBytes, reading.PeakMemory), max(s.PeakDiskBytes, a.disk.bytes)
	s.SentBytes, s.ReceivedBytes = s.SentBytes+sent, s.ReceivedBytes+received
	s.Charge = a.rates.charge(usageOf(*s))
	noted := resume{CPU: reading.CPU, Disk: a.disk.bytes}
	if a.status.Gauge != nil {
		noted.Run, _ = a.status.Gauge.Run()
	}
	text, _ := json.Marshal(noted) // which cannot fail
	s.Resume = string(text)
}

func (a *account) unstored() []store.Span {
	if a.ended {
		return a.closed
	}
	return append(slices.Clip(a.closed), a.open)
}
