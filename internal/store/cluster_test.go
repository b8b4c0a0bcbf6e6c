//go:build linux

package store

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

// rig is an empty store whose calls must succeed.
type rig struct {
	*Store
	t   *testing.T
	ctx context.Context
}

func newRig(t *testing.T) rig { return rig{open(t, filepath.Join(t.TempDir(), "db")), t, t.Context()} }

func (r rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// want checks a call's two results, as in r.want(true)(r.Hold(...)).
func (r rig) want(wanted any) func(any, error) {
	return func(got any, err error) {
		r.t.Helper()
		if err != nil || fmt.Sprintf("%s", got) != fmt.Sprintf("%s", wanted) {
			r.t.Fatalf("got %s, %v; want %s", got, err, wanted)
		}
	}
}

func running(id string, second int64, marks ...string) Report {
	return Report{
		Placement: Placement{ID: id, Team: "red", State: api.Running, CreatedAt: time.Unix(second, 0), Details: []byte("{}")},
		Phase:     "running", Limits: api.Limits{CPUs: 0.5, MemoryBytes: 1 << 33, DiskBytes: 1 << 40}, Marks: marks,
	}
}

func (r rig) report(node string, reports ...Report) ([]string, error) {
	return r.Report(r.ctx, node, reports)
}

var (
	none    []string
	nothing json.RawMessage
)

func TestASandboxChangesHandsOnlyAtRest(t *testing.T) {
	r, save := newRig(t), []byte(`{"v":1}`)
	r.want(none)(r.report("a", running("box", 1)))
	r.want([]string{"box"})(r.report("b", running("box", 1)))
	r.want(nothing)(r.Take(r.ctx, "b", "box"))
	r.want(false)(r.Offer(r.ctx, "b", "box", save, true))

	r.want(true)(r.Offer(r.ctx, "a", "box", save, true))
	r.want(false)(r.Hold(r.ctx, "a", "box"))
	var winners []string
	var mu sync.Mutex
	var takers sync.WaitGroup
	for _, node := range []string{"b", "c", "d", "e"} {
		takers.Go(func() {
			if got, _ := r.Take(r.ctx, node, "box"); got != nil {
				mu.Lock()
				defer mu.Unlock()
				winners = append(winners, node)
			}
		})
	}
	if takers.Wait(); len(winners) != 1 {
		t.Fatalf("it was taken by %v", winners)
	}
	gone := Report{Placement: Placement{ID: "box"}, Gone: true}
	r.want(none)(r.report("a", gone))
	r.want(true)(r.Hold(r.ctx, winners[0], "box"))
	r.want(none)(r.report(winners[0], gone))

	stale := running("box", 1)
	stale.Archived = true
	r.want([]string{"box"})(r.report("a", stale))
}

func TestALostNodeGivesUpOnlyWhatIsAtRest(t *testing.T) {
	r, save := newRig(t), []byte(`{}`)
	a, b := api.Member{ID: "a", State: api.MemberReady}, api.Member{ID: "b", State: api.MemberReady}
	r.must(r.Join(r.ctx, a, time.Hour))
	r.must(r.Join(r.ctx, b, time.Hour))
	r.want(none)(r.report("a", running("resting", 1), running("woken", 2), running("unwanted", 3)))
	r.want(true)(r.Offer(r.ctx, "a", "resting", save, false))
	r.want(true)(r.Offer(r.ctx, "a", "woken", save, false))
	r.want(true)(r.Hold(r.ctx, "a", "woken"))
	r.want(none)(r.DeclareLost(r.ctx))
	r.want(nothing)(r.Take(r.ctx, "b", "resting"))
	r.want(false)(r.KillLost(r.ctx, "unwanted"))

	r.want(true)(r.Renew(r.ctx, a, -time.Second))
	r.want([]string{"a"})(r.DeclareLost(r.ctx))
	r.want(false)(r.Renew(r.ctx, a, time.Hour))
	r.want(api.Resources{Sandboxes: 1, CPUs: 0.5, MemoryBytes: 1 << 33, DiskBytes: 1 << 40})(r.SandboxesHeld(r.ctx, "red"))
	r.want(json.RawMessage(save))(r.Take(r.ctx, "b", "resting"))
	r.want(nothing)(r.Take(r.ctx, "b", "woken"))
	r.want(true)(r.KillLost(r.ctx, "unwanted"))
	r.must(r.ForgetLost(r.ctx))

	r.must(r.Join(r.ctx, a, time.Hour))
	r.want(false)(r.Hold(r.ctx, "a", "resting"))
	r.want([]string{"resting", "unwanted"})(r.report("a", running("resting", 1), running("woken", 2), running("unwanted", 3)))

	r.want(true)(r.Renew(r.ctx, a, -keepLost-time.Hour))
	r.want([]string{"a"})(r.DeclareLost(r.ctx))
	r.must(r.ForgetLost(r.ctx))
	r.want([]api.Member{b})(r.Members(r.ctx, true))
}

func TestListsAreFilteredAndPaged(t *testing.T) {
	r := newRig(t)
	paused, others, unlisted := running("c", 2, "x"), running("e", 4, "x"), running("f", 5, "x")
	paused.Phase, others.Team, unlisted.Phase = "paused", "blue", ""
	many := []string{"y"}
	for i := range 2 * marksPerInsert {
		many = append(many, fmt.Sprint(i))
	}
	r.want(none)(r.report("n", running("a", 1, "x", "y"), running("b", 2), paused, running("d", 3, many...), others, unlisted))
	second := time.Unix(2, 0)
	for want, l := range map[string]Listing{
		"dcba": {}, "abcd": {Ascending: true}, "dc": {Limit: 2}, "dba": {Phase: "running"}, "dcb": {Since: second},
		"ba": {AfterTime: second, AfterID: "c"}, "cd": {AfterTime: second, AfterID: "b", Ascending: true},
		"ca": {Marks: []string{"x"}}, "a": {Marks: []string{"x", "y"}}, "d": {Marks: []string{"1999"}, AfterTime: second, AfterID: "c", Ascending: true},
	} {
		if l.Team = "red"; l.Limit == 0 {
			l.Limit = 10
		}
		rows, err := r.List(r.ctx, l)
		var got strings.Builder
		for _, row := range rows {
			got.WriteString(row.ID)
		}
		r.want(want)(got.String(), err)
	}
}

func TestSharedValuesLoseNoChange(t *testing.T) {
	r := newRig(t)
	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() {
			if err := r.ChangeShared(r.ctx, "v", func(old []byte) ([]byte, bool, error) { return append(old, 0), true, nil }); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	r.must(r.PutTeam(r.ctx, api.Team{Name: "red"}))
	r.want([]Shared{{"v", 8, make([]byte, 8)}, {SharedTeams, 9, nil}})(r.SharedSince(r.ctx, 0))
	r.must(r.PutKey(r.ctx, Key{Key: api.Key{ID: "k", Team: "red"}, SHA256: "00"}))
	r.want([]Shared{{SharedTeams, 10, nil}})(r.SharedSince(r.ctx, 9))
	r.want([]Key{{Key: api.Key{ID: "k", Team: "red"}, SHA256: "00"}})(r.Keys(r.ctx))
}

func TestReservationsSeeEachOtherUntilTheyExpire(t *testing.T) {
	r, one := newRig(t), api.Resources{Sandboxes: 1}
	r.want([]api.Resources{})(r.Reserve(r.ctx, "expired", "red", one, -time.Second))
	r.want([]api.Resources{})(r.Reserve(r.ctx, "first", "red", one, time.Hour))
	r.want([]api.Resources{})(r.Reserve(r.ctx, "other", "blue", one, time.Hour))
	r.want([]api.Resources{one})(r.Reserve(r.ctx, "second", "red", one, time.Hour))
	r.must(r.Unreserve(r.ctx, "first", "red"))
	r.want([]api.Resources{one})(r.Reserve(r.ctx, "third", "red", one, time.Hour))
}

func TestOneOfManyClaimsAFiring(t *testing.T) {
	r := newRig(t)
	r.want(none)(r.report("a", running("box", 1)))
	r.must(r.AddSchedule(r.ctx, api.Schedule{ID: "s", Sandbox: "box"}))
	for number := int64(1); number <= 3; number++ {
		run := api.ScheduleRun{Number: number, State: api.RunRunning}
		var claims atomic.Int64
		var nodes sync.WaitGroup
		for range 4 {
			nodes.Go(func() {
				if claimed, err := r.ClaimScheduleRun(r.ctx, "s", run, time.Unix(number, 0), 2); err != nil {
					t.Error(err)
				} else if claimed {
					claims.Add(1)
				}
			})
		}
		if nodes.Wait(); claims.Load() != 1 {
			t.Fatalf("run %d was claimed %d times", number, claims.Load())
		}
		run.State = api.RunSucceeded
		log := api.ScheduleLog{ScheduleRun: run, Output: "\x00\xff"}
		r.must(r.FinishScheduleRun(r.ctx, "s", log))
		if got, err := r.ScheduleLog(r.ctx, "s", number); err != nil || !reflect.DeepEqual(*got, log) {
			t.Fatalf("got %+v, %v", got, err)
		}
	}
	runs, err := r.ScheduleRuns(r.ctx, "s")
	r.want(2)(len(runs), err)
	for node, count := range map[string]int{"a": 1, "b": 0} {
		schedules, err := r.SchedulesOn(r.ctx, node)
		r.want(count)(len(schedules), err)
	}
}

func TestMembersMigrateOneDatabaseTogether(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	members := 4
	if open(t, path+"-kind").Hosts() == nil {
		members = 1 // a lock file gives SQLite one daemon
	}
	failures := make([]error, members)
	var starts sync.WaitGroup
	for i := range failures {
		starts.Go(func() {
			var s *Store
			if s, failures[i] = openAt(t.Context(), path); s != nil {
				s.Close()
			}
		})
	}
	if starts.Wait(); slices.ContainsFunc(failures, func(err error) bool { return err != nil }) {
		t.Error(failures)
	}
}
