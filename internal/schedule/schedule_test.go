//go:build linux

package schedule

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest"
	"github.com/paddock-sandbox/paddock/internal/guest/guestclient"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
	"github.com/paddock-sandbox/paddock/internal/store"
)

// rig is a scheduler with a clock that the test sets, and one sandbox, which is a
// real agent whose commands are children of the test.
type rig struct {
	*Scheduler
	t      *testing.T
	dir    string
	clock  atomic.Int64
	paused atomic.Bool
	agent  atomic.Pointer[guestclient.Client]
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, dir: t.TempDir()}
	db, err := store.Open(t.Context(), filepath.Join(r.dir, "db"))
	r.must(err)
	r.must(db.PutSandbox(t.Context(), store.Sandbox{ID: "box", State: api.Running, Details: []byte("{}")}))
	r.clock.Store(at(t, "2026-06-01T00:30Z").Unix())
	r.boot()
	r.open(db)
	t.Cleanup(func() { r.Close(); db.Close() })
	return r
}

func (r *rig) boot() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	go func() {
		_ = guest.New(wire.Config{Token: "made-up", Gateway: "127.0.0.1", Workdir: api.Text(r.dir)}).Serve(listener)
	}()
	agent := guestclient.New(func(context.Context) (net.Conn, error) { return net.Dial("tcp", listener.Addr().String()) }, "made-up")
	r.agent.Store(agent)
	r.t.Cleanup(func() { _ = agent.Shutdown(context.Background()); listener.Close() })
}

func (r *rig) open(db *store.Store) {
	var err error
	r.Scheduler, err = open(r.t.Context(), db, r, func() time.Time { return time.Unix(r.clock.Load(), 0) })
	r.must(err)
}

func (r *rig) Inspect(string) (api.Sandbox, error) {
	if r.paused.Load() {
		return api.Sandbox{ID: "box", State: api.Paused}, nil
	}
	return api.Sandbox{ID: "box", State: api.Running}, nil
}

func (r *rig) Agent(context.Context, string) (*guestclient.Client, func(), error) {
	r.paused.Store(false)
	return r.agent.Load(), func() {}, nil
}

func (r *rig) RunningAgent(ctx context.Context, ref string) (*guestclient.Client, func(), error) {
	return r.Agent(ctx, ref)
}

func (r *rig) AwakeAgent(context.Context, string) (*guestclient.Client, func(), error) {
	if r.paused.Load() {
		return nil, nil, api.Errorf(api.Asleep, "paused")
	}
	return r.agent.Load(), func() {}, nil
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// add makes the hourly schedule "job". Each start of it adds a line to the file "starts".
func (r *rig) add(script string, missed api.MissedRule) {
	_, err := r.Add(r.t.Context(), "box", api.ScheduleRequest{
		Name: "job", Cron: "@hourly", Missed: missed, Argv: []api.Text{"sh", "-c", api.Text("echo >>starts; " + script)},
	})
	r.must(err)
}

func (r *rig) tick(clock string) {
	r.clock.Store(at(r.t, "2026-06-01T"+clock+"Z").Unix())
	r.fireDue()
}

// want waits until the history, newest first, and the number of starts are as given.
func (r *rig) want(history string, starts int) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		runs, err := r.Runs(r.t.Context(), "job")
		r.must(err)
		var got []string
		for _, run := range runs {
			got = append(got, fmt.Sprintf("%s %s+%d", run.DueAt.Format("15:04"), run.State, run.Missed))
		}
		started, _ := os.ReadFile(filepath.Join(r.dir, "starts"))
		if strings.Join(got, ", ") == history && len(started) == starts {
			return
		}
		if time.Now().After(deadline) {
			r.t.Fatalf("got %q and %d starts, want %q and %d", got, len(started), history, starts)
		}
	}
}

const untilTold = "echo before; while [ ! -e told ]; do sleep 0.01; done; echo after"

func (r *rig) tell() { r.must(os.WriteFile(filepath.Join(r.dir, "told"), nil, 0o600)) }

func TestAFiringRunsOnce(t *testing.T) {
	r := newRig(t)
	r.add("true", "")
	r.tick("00:59")
	r.want("", 0)
	r.tick("01:00")
	r.want("01:00 succeeded+0", 1)
	r.tick("01:00")
	r.Close()
	r.open(r.store)
	r.tick("00:10") // the clock is set back
	r.tick("01:00")
	r.want("01:00 succeeded+0", 1)
	r.tick("02:00")
	r.want("02:00 succeeded+0, 01:00 succeeded+0", 2)
}

func TestMissedFirings(t *testing.T) {
	once := newRig(t)
	once.add("exit 3", api.MissedOnce)
	once.tick("05:20")
	once.want("05:00 failed+4", 1)

	skip := newRig(t)
	skip.add("true", api.MissedSkip)
	skip.tick("05:20")
	skip.want("05:00 missed+4", 0)
	skip.tick("08:01")
	skip.want("08:00 succeeded+2, 05:00 missed+4", 1)
}

func TestARunOutlivesTheDaemonAndIsNotOverlapped(t *testing.T) {
	r := newRig(t)
	r.add(untilTold, "")
	r.tick("01:00")
	r.want("01:00 running+0", 1)
	r.Close()
	r.open(r.store)
	r.tick("02:00")
	if _, err := r.RunNow(t.Context(), "job"); !api.IsKind(err, api.Conflict) {
		t.Errorf("a run by hand beside another: %v", err)
	}
	r.tell()
	r.want("02:00 skipped+0, 01:00 succeeded+0", 1)
	if log, err := r.Log(t.Context(), "job", 1); err != nil || log.Output != "before\nafter\n" {
		t.Errorf("got %+v, %v", log, err)
	}
}

func TestTheNextFiringWakesAPausedRun(t *testing.T) {
	r := newRig(t)
	r.add(untilTold, "")
	r.tick("01:00")
	r.want("01:00 running+0", 1)
	r.Close()
	r.paused.Store(true)
	r.open(r.store)
	r.tell()
	r.tick("02:00")
	r.want("02:00 skipped+0, 01:00 succeeded+0", 1)
}

func TestALostRunIsNotStartedAgain(t *testing.T) {
	r := newRig(t)
	r.add(untilTold, "")
	r.tick("01:00")
	r.want("01:00 running+0", 1)
	r.Close()
	r.boot()
	r.open(r.store)
	r.tick("01:00")
	r.want("01:00 error+0", 1)
}

func TestHistoryIsBounded(t *testing.T) {
	r := newRig(t)
	r.add(untilTold+"; head -c 3000000 /dev/zero; echo end", "")
	for range keptRuns + 10 {
		r.clock.Add(3600)
		r.fireDue()
	}
	r.tell()
	var log api.ScheduleLog
	for deadline := time.Now().Add(time.Minute); log.Exit == nil && time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		var err error
		log, err = r.Log(t.Context(), "job", 1)
		r.must(err)
	}
	if len(log.Output) != keptOutputBytes || !strings.HasSuffix(string(log.Output), "end\n") || log.DroppedBytes != 3000017-keptOutputBytes {
		t.Errorf("kept %d bytes and dropped %d", len(log.Output), log.DroppedBytes)
	}
	r.clock.Add(3600)
	r.fireDue()
	if runs, err := r.Runs(t.Context(), "job"); err != nil || len(runs) != keptRuns+2 || runs[len(runs)-1].Number != 1 {
		t.Errorf("want both runs and %d skips, got %d rows, %v", keptRuns, len(runs), err)
	}
}

func TestTheDaemonKeepsTimeByItself(t *testing.T) {
	r := newRig(t)
	r.add("true", "")
	r.clock.Add(1800)
	r.workers.Go(r.keepTime)
	r.want("01:00 succeeded+0", 1)
}
