package meter

import (
	"context"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/store"
)

// world is a store, a clock, and the daemons that come and go on them.
type world struct {
	*testing.T
	*Meter
	clock time.Time
	teams []api.Team
	held  []string
}

func newWorld(t *testing.T, start string) *world {
	db, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	w := &world{T: t, Meter: &Meter{store: db}}
	w.clock, _ = time.Parse(time.DateTime, start)
	w.restart()
	return w
}

// restart drops all that the last daemon had not stored.
func (w *world) restart() {
	w.Meter = New(w.store, Rates{CPUHour: 3600})
	w.now = func() time.Time { return w.clock }
	w.budgets.teams = Teams{List: func() []api.Team { return w.teams }, Hold: func(team string) { w.held = append(w.held, team) }}
}

// busyGauge shows a guest that holds a GiB, and has kept half a CPU busy since it began.
type busyGauge struct {
	w     *world
	began time.Time
}

func (g *busyGauge) Run() (string, time.Time) { return g.began.String(), g.began }

func (g *busyGauge) Read() Reading {
	return Reading{CPU: g.w.clock.Sub(g.began) / 2, Memory: gib, MeanMemory: gib, PeakMemory: gib}
}

func (w *world) pass(d time.Duration) { w.clock = w.clock.Add(d) }

func (w *world) status(state api.State, gauge Gauge) Status {
	return Status{
		Metered: store.Metered{ID: "a", Name: "dev", Team: "red"}, Size: store.Size{CPUs: 2, MemoryBytes: 4 * gib},
		State: state, Gauge: gauge, Disk: func() int64 { return gib },
	}
}

func (w *world) save() {
	w.Helper()
	if err := w.flush(w.Context(), everyone); err != nil {
		w.Fatal(err)
	}
}

func (w *world) report(query api.UsageQuery) api.UsageReport {
	w.Helper()
	report, err := w.Report(w.Context(), query)
	if err != nil {
		w.Fatal(err)
	}
	return report
}

func (w *world) want(what string, got, want float64) {
	w.Helper()
	if math.Abs(got-want) > 1e-6 {
		w.Errorf("%s: got %g, want %g", what, got, want)
	}
}

func TestUsageIsSplitByStateAndDay(t *testing.T) {
	w := newWorld(t, "2026-03-01 23:00:00")
	gauge := &busyGauge{w, w.clock}
	w.Note(w.status(api.Running, gauge))
	w.report(api.UsageQuery{}) // which measures the disk
	w.pass(3 * time.Hour)
	w.Note(w.status(api.Paused, nil))
	w.pass(24 * time.Hour)
	w.End("a")
	w.pass(time.Hour)

	days := w.report(api.UsageQuery{By: []string{api.ByDay}}).Rows
	if len(days) != 3 || days[0].Day != "2026-03-01" {
		t.Fatalf("got %+v", days)
	}
	for i, want := range []struct{ running, paused float64 }{{1, 0}, {2, 22}, {0, 2}} {
		w.want("running", days[i].RunningSeconds, want.running*3600)
		w.want("paused", days[i].PausedSeconds, want.paused*3600)
		w.want("CPU", days[i].CPUSeconds, want.running*1800)
		w.want("charge", days[i].Charge, want.running*1800)
		w.want("memory", days[i].MemoryGiBHours, want.running)
		w.want("allocated memory", days[i].AllocatedMemoryGiBHours, 4*want.running)
		w.want("disk", days[i].DiskGiBHours, want.running+want.paused)
	}
	noon := time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)
	w.want("one day, by name", w.report(api.UsageQuery{Since: noon, Until: noon, Sandbox: "dev"}).Total.PausedSeconds, 22*3600)
	w.want("another team", float64(len(w.report(api.UsageQuery{Team: "blue"}).Rows)), 0)
}

func TestACrashCountsNothingTwiceAndLosesOneIntervalAtMost(t *testing.T) {
	for name, c := range map[string]struct {
		crash                         func(w *world, first Gauge) Status
		running, paused, stopped, cpu float64
	}{
		"the guest goes on": {
			func(w *world, first Gauge) Status { return w.status(api.Running, first) },
			1105, 0, 0, 552.5,
		},
		"the guest has ended too": {
			func(w *world, _ Gauge) Status { return w.status(api.Crashed, nil) },
			100, 0, 1005, 50,
		},
		"it was woken after the last write": {
			func(w *world, _ Gauge) Status {
				w.Note(w.status(api.Paused, nil))
				w.save()
				w.pass(50 * time.Second)
				woken := w.status(api.Running, &busyGauge{w, w.clock})
				w.Note(woken)
				return woken
			},
			1105, 50, 0, 552.5,
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "2026-03-01 12:00:00")
			first := &busyGauge{w, w.clock}
			w.Note(w.status(api.Running, first))
			w.pass(100 * time.Second)
			w.save()
			w.save()
			w.pass(5 * time.Second)
			w.Read("a")
			found := c.crash(w, first)
			w.pass(1000 * time.Second)
			for range 2 {
				w.restart()
				w.Note(found)
				total := w.report(api.UsageQuery{}).Total
				w.want("running", total.RunningSeconds, c.running)
				w.want("paused", total.PausedSeconds, c.paused)
				w.want("stopped", total.StoppedSeconds, c.stopped)
				w.want("CPU", total.CPUSeconds, c.cpu)
			}
		})
	}
}

func TestASandboxThatComesBackIsNotCountedTwice(t *testing.T) {
	w := newWorld(t, "2026-03-01 12:00:00")
	w.started.Store(true)
	for range 2 {
		w.Note(w.status(api.Paused, nil))
		w.save()
		w.pass(time.Minute)
		w.End("a")
		w.pass(time.Second)
	}
	w.want("paused", w.report(api.UsageQuery{}).Total.PausedSeconds, 120)
}

func TestAFailedWriteIsMadeGoodAndASetBackClockLosesNothing(t *testing.T) {
	w := newWorld(t, "2026-03-01 12:00:00")
	for range 2 {
		w.Note(w.status(api.Stopped, nil))
		w.pass(time.Minute)
		w.Note(w.status(api.Paused, nil))
		w.pass(-time.Minute)
	}
	w.End("a")
	failing, cancel := context.WithCancel(t.Context())
	cancel()
	if w.flush(failing, everyone) == nil {
		t.Fatal("the write did not fail")
	}
	w.want("stopped", w.report(api.UsageQuery{}).Total.StoppedSeconds, 120)
}

func TestLongReportsMissNoRow(t *testing.T) {
	const count = 2500 // more than a page, all begun at one instant
	w := newWorld(t, "2026-03-01 12:00:00")
	for i := range count {
		status := w.status(api.Stopped, nil)
		status.ID, status.Labels = fmt.Sprint(i), map[string]string{"odd": fmt.Sprint(i%2 == 1)}
		w.Note(status)
	}
	w.pass(time.Second)
	rows := w.report(api.UsageQuery{By: []string{api.ByTeam, "label:odd"}}).Rows
	if len(rows) != 2 || rows[1].Labels["odd"] != "true" || rows[1].Team != "red" || rows[0].Sandboxes != count/2 || rows[1].StoppedSeconds != count/2 {
		t.Errorf("got %+v", rows)
	}
	if err := w.store.PruneUsage(t.Context(), w.clock); err != nil {
		t.Fatal(err)
	}
	w.restart()
	w.want("after pruning", float64(len(w.report(api.UsageQuery{}).Rows)), 0)
}

func TestAChecksSandboxesAreNotPricedAsWork(t *testing.T) {
	w := newWorld(t, "2026-03-01 12:00:00")
	own, checks := w.status(api.Running, nil), w.status(api.Running, nil)
	checks.Metered = store.Metered{ID: "b", Labels: map[string]string{api.CheckLabel: "7"}}
	w.Note(own)
	w.Note(checks)
	w.pass(time.Second)
	for _, sandbox := range []string{"", "b"} {
		if work, err := w.Work(t.Context(), api.UsageQuery{Sandbox: sandbox}); err != nil || len(work) != 1 {
			t.Errorf("%q: got %+v, %v", sandbox, work, err)
		}
	}
	w.want("in the usage", float64(w.report(api.UsageQuery{}).Total.Sandboxes), 2)
}

func TestABudgetLastsACalendarMonth(t *testing.T) {
	w := newWorld(t, "2026-03-31 23:00:00")
	w.teams = []api.Team{{Name: "red", TeamLimits: api.TeamLimits{Budget: 100}}, {Name: "blue", TeamLimits: api.TeamLimits{Budget: 1}}}
	w.Note(w.status(api.Running, &busyGauge{w, w.clock}))
	allowedAfter := func(d time.Duration) bool {
		w.pass(d)
		w.save()
		w.KeepBudgets(t.Context())
		return w.Allow("red") == nil
	}
	if !allowedAfter(199*time.Second) || allowedAfter(time.Second) || w.Allow("blue") != nil || !slices.Equal(w.held, []string{"red"}) {
		t.Errorf("held %q, with %+v", w.held, w.allBudgets())
	}
	w.Note(w.status(api.Paused, nil))
	if !allowedAfter(time.Hour) {
		t.Error("the budget is still spent in the next month")
	}
}

func TestAvailabilityCountsCrashesAndSleep(t *testing.T) {
	w := newWorld(t, "2026-03-01 12:00:00")
	serve := func(minutes int) {
		for range minutes {
			w.pass(time.Minute)
			if err := w.recordUptime(t.Context(), false); err != nil {
				t.Fatal(err)
			}
		}
	}
	w.uptime = newUptime(true, w.clock)
	serve(10)
	w.pass(30 * time.Second) // it crashed
	w.uptime = newUptime(true, w.clock)
	serve(5)
	w.pass(9 * time.Minute) // the machine slept
	serve(3)
	got, err := w.Availability(t.Context())
	if err != nil || got.UpSeconds != 17*60 || got.DownSeconds != 630 || got.LongestOutageSeconds != 600 || got.Crashes != 1 || !got.RecordedAt.Equal(w.clock) {
		t.Errorf("got %+v, %v", got, err)
	}
}
