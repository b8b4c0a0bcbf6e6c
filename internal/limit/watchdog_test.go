//go:build linux

package limit

import (
	"context"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

const testLimit = 256 * mib

// model is a guest on synctest's clock. Its processes grow, and drain once killed.
type model struct {
	processes []*process
	deaf      bool // its agent never answers

	looks, kills atomic.Int64
	ended        string
}

type process struct {
	start, rate, most int64 // bytes, bytes a second, bytes
	born              time.Time
	killed            atomic.Pointer[time.Time]
}

func (p *process) size() int64 {
	grown := func(at time.Time) int64 {
		return min(p.start+int64(at.Sub(p.born).Seconds()*float64(p.rate)), max(p.most, p.start))
	}
	if killed := p.killed.Load(); killed != nil {
		const exitDelay, drainRate = 30 * time.Millisecond, 200 * mib
		return max(0, grown(*killed)-int64(max(0, time.Since(*killed)-exitDelay).Seconds()*drainRate))
	}
	return grown(time.Now())
}

func (m *model) PID() int { return 0 }

func (m *model) MemoryUsed() (total int64, _ error) {
	m.looks.Add(1)
	for _, p := range m.processes {
		total += p.size()
	}
	return total, nil
}

func (m *model) killLargest(ctx context.Context, _ string) error {
	if m.deaf {
		<-ctx.Done()
		return ctx.Err()
	}
	largest := &process{}
	for _, p := range m.processes {
		if p.killed.Load() == nil && p.size() > largest.size() {
			largest = p
		}
	}
	largest.killed.Store(new(time.Now()))
	m.kills.Add(1)
	return nil
}

func (m *model) watchForAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, p := range m.processes {
			p.born = time.Now()
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		group := Group{Limits: api.Limits{MemoryBytes: testLimit}}
		group.WatchMemory(ctx, m, m.killLargest, func(reason string) { m.ended = reason })
	})
}

func TestHogsDieAlone(t *testing.T) {
	for name, hogs := range map[string][]*process{
		"none":     nil,
		"fast":     {{rate: 2 * gib, most: gib}},
		"slow":     {{rate: 10 * mib, most: gib}},
		"two":      {{rate: gib, most: gib}, {rate: gib, most: gib}},
		"barely":   {{start: testLimit - 19*mib}},
		"one late": {{rate: gib, most: gib}, {rate: 20 * mib, most: gib}},
	} {
		t.Run(name, func(t *testing.T) {
			m := &model{processes: append([]*process{{start: 20 * mib}}, hogs...)}
			m.watchForAMinute(t)
			if kills := m.kills.Load(); kills != int64(len(hogs)) || m.ended != "" || m.processes[0].killed.Load() != nil {
				t.Errorf("%d kills for %d hogs; ended: %q", kills, len(hogs), m.ended)
			}
		})
	}
}

func TestAGuestThatIgnoresTheKillIsEnded(t *testing.T) {
	for name, hog := range map[string]*process{"growing": {rate: gib, most: 4 * gib}, "just over": {start: testLimit + mib}} {
		m := &model{processes: []*process{hog}, deaf: true}
		if m.watchForAMinute(t); !strings.Contains(m.ended, "256 MiB") {
			t.Errorf("%s: ended with %q", name, m.ended)
		}
	}
}

func TestIdleGuestsAreSeldomMeasured(t *testing.T) {
	for used, most := range map[int64]int64{10 * mib: 510, testLimit - 1: 1700} {
		m := &model{processes: []*process{{start: used}}}
		if m.watchForAMinute(t); m.looks.Load() > most {
			t.Errorf("with %d bytes in use, %d looks a minute", used, m.looks.Load())
		}
	}
}

func TestKernelHeapIsBoundedWithoutACgroup(t *testing.T) {
	if heap := privateMemory(os.Getpid()); heap < mib/4 || heap > gib {
		t.Errorf("this process's heap is said to be %d bytes", heap)
	}
	dog := watchdog{limit: 100, ceiling: 200}
	if action, _ := dog.observe(time.Now(), 50, 150); action != keepWatching {
		t.Errorf("at the ceiling: action %d", action)
	}
	if action, _ := dog.observe(time.Now(), 50, 151); action != endSandbox {
		t.Errorf("over the ceiling: action %d", action)
	}
}
