// Package schedule runs commands in sandboxes at set times.
//
// The store is the only record. A firing is claimed there before its command is
// started, so it runs at most once whatever becomes of the daemon. The command
// belongs to the sandbox's agent, and the next daemon collects its result.
package schedule

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/guestclient"
	"github.com/paddock-sandbox/paddock/internal/guest/stream"
	"github.com/paddock-sandbox/paddock/internal/store"
)

const (
	maxPerSandbox   = 100
	maxCommandBytes = 128 << 10
	keptRuns        = 50
	keptOutputBytes = 64 << 10
)

var validName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]{0,62}$`)

// Sandboxes is the part of sandbox.Manager that schedules need.
type Sandboxes interface {
	Inspect(ref string) (api.Sandbox, error)
	Agent(ctx context.Context, ref string) (*guestclient.Client, func(), error)
	RunningAgent(ctx context.Context, ref string) (*guestclient.Client, func(), error)
	AwakeAgent(ctx context.Context, ref string) (*guestclient.Client, func(), error)
}

// Scheduler owns all schedules of one installation.
type Scheduler struct {
	store     *store.Store
	sandboxes Sandboxes
	now       func() time.Time
	node      Node // nil on one host

	// alive ends at Close, and workers counts the goroutines that then return.
	alive   context.Context
	end     context.CancelFunc
	workers sync.WaitGroup
	changed chan struct{}

	// mu is held across calls to the store, and never to a guest.
	mu     sync.Mutex
	active map[string]*activeRun // by schedule id
}

// Open takes up the runs that an earlier daemon left, and keeps time until Close.
func Open(ctx context.Context, db *store.Store, sandboxes Sandboxes) (*Scheduler, error) {
	s, err := open(ctx, db, sandboxes, time.Now)
	if err == nil {
		s.workers.Go(s.keepTime)
	}
	return s, err
}

func open(ctx context.Context, db *store.Store, sandboxes Sandboxes, now func() time.Time) (*Scheduler, error) {
	s := &Scheduler{store: db, sandboxes: sandboxes, now: now, changed: make(chan struct{}, 1), active: map[string]*activeRun{}}
	s.node, _ = sandboxes.(Node)
	s.alive, s.end = context.WithCancel(context.WithoutCancel(ctx))
	if err := s.resumeRuns(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close stops firing. Commands that are running go on.
func (s *Scheduler) Close() {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.workers.Wait()
}

// Add makes a schedule for a sandbox, in any state.
func (s *Scheduler) Add(ctx context.Context, ref string, request api.ScheduleRequest) (api.Schedule, error) {
	sandbox, err := s.sandboxes.Inspect(ref)
	if err != nil {
		return api.Schedule{}, err
	}
	request.TimeZone, request.Missed = cmp.Or(request.TimeZone, "UTC"), cmp.Or(request.Missed, api.MissedOnce)
	times, err := parseTimetable(request.Cron, request.TimeZone)
	if err = cmp.Or(err, check(request)); err != nil {
		return api.Schedule{}, err
	}
	added := api.Schedule{ID: stream.NewID(), Sandbox: sandbox.ID, ScheduleRequest: request, CreatedAt: s.now().UTC()}
	if added.NextAt = times.next(added.CreatedAt); added.NextAt.IsZero() {
		return api.Schedule{}, api.Errorf(api.Invalid, "%q names a day that never comes", request.Cron).WithHint(cronHint)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.checkRoom(ctx, added); err != nil {
		return api.Schedule{}, err
	}
	if err := s.store.AddSchedule(ctx, added); err != nil {
		return api.Schedule{}, err
	}
	s.lookAgain()
	added.Env = nil
	return added, nil
}

func (s *Scheduler) lookAgain() {
	select {
	case s.changed <- struct{}{}:
	default: // it has been told already
	}
}

func check(request api.ScheduleRequest) error {
	text := strings.Join(api.Strings(slices.Concat(request.Argv, request.Env)), " ") + request.Cron + request.User + string(request.Workdir)
	switch {
	case request.Name != "" && !validName.MatchString(request.Name):
		return api.Errorf(api.Invalid, "%q cannot name a schedule", request.Name).
			WithHint("Use up to 63 letters, digits, dots, dashes and underscores, starting with a letter or a digit.")
	case request.Missed != api.MissedOnce && request.Missed != api.MissedSkip:
		return api.Errorf(api.Invalid, "the rule for missed runs must be once or skip, not %q", request.Missed)
	case len(request.Argv) == 0 || request.Argv[0] == "":
		return api.Errorf(api.Invalid, "a schedule needs a command")
	case request.TimeoutMS < 0:
		return api.Errorf(api.Invalid, "a timeout cannot be negative")
	case len(text) > maxCommandBytes:
		return api.Errorf(api.Invalid, "the command is longer than %d KiB", maxCommandBytes>>10).WithHint("Put it in a script in the sandbox.")
	case strings.Contains(text, "\x00"):
		return api.Errorf(api.Invalid, "a command cannot hold a NUL byte")
	case slices.ContainsFunc(request.Env, func(pair api.Text) bool { return strings.Index(string(pair), "=") < 1 }):
		return api.Errorf(api.Invalid, "a variable must have the form NAME=value")
	}
	return nil
}

func (s *Scheduler) checkRoom(ctx context.Context, added api.Schedule) error {
	rows, err := s.store.Schedules(ctx)
	siblings := 0
	for _, row := range rows {
		if added.Name != "" && (row.Name == added.Name || row.ID == added.Name) {
			return api.Errorf(api.Conflict, "there is already a schedule named %q", added.Name).
				WithHint("Choose another name, or free this one with `paddock schedule rm %s`.", added.Name)
		}
		if row.Sandbox == added.Sandbox {
			siblings++
		}
	}
	if siblings >= maxPerSandbox {
		return api.Errorf(api.Exhausted, "a sandbox can have %d schedules", maxPerSandbox).WithHint("Remove one with `paddock schedule rm`.")
	}
	return err
}

// List describes a sandbox's schedules, oldest first; or all, if ref is empty.
func (s *Scheduler) List(ctx context.Context, ref string) ([]api.Schedule, error) {
	var only api.Sandbox
	if ref != "" {
		var err error
		if only, err = s.sandboxes.Inspect(ref); err != nil {
			return nil, err
		}
	}
	rows, err := s.store.Schedules(ctx)
	schedules := []api.Schedule{}
	for _, row := range rows {
		if ref == "" || row.Sandbox == only.ID {
			row.Env = nil
			schedules = append(schedules, row.Schedule)
		}
	}
	return schedules, err
}

// find resolves a schedule's id or name.
func (s *Scheduler) find(ctx context.Context, ref string) (store.Schedule, error) {
	rows, err := s.store.Schedules(ctx)
	for _, row := range rows {
		if ref != "" && (row.ID == ref || row.Name == ref) {
			return row, nil
		}
	}
	return store.Schedule{}, cmp.Or(err, notFound(ref))
}

func notFound(ref string) error {
	return api.Errorf(api.NotFound, "there is no schedule %q", ref).WithHint("List them with `paddock schedule ls`.")
}

// Remove deletes a schedule and its results. A command that is running goes on.
func (s *Scheduler) Remove(ctx context.Context, ref string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	row, err := s.find(ctx, ref)
	if err == nil {
		err = s.store.DeleteSchedule(ctx, row.ID)
	}
	if run := s.active[row.ID]; run != nil && err == nil {
		run.abandon()
	}
	return err
}

// Runs lists a schedule's runs, newest first.
func (s *Scheduler) Runs(ctx context.Context, ref string) ([]api.ScheduleRun, error) {
	row, err := s.find(ctx, ref)
	if err != nil {
		return nil, err
	}
	return s.store.ScheduleRuns(ctx, row.ID)
}

// Log returns a run with its output so far.
func (s *Scheduler) Log(ctx context.Context, ref string, number int64) (api.ScheduleLog, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	row, err := s.find(ctx, ref)
	if err != nil {
		return api.ScheduleLog{}, err
	}
	if run := s.active[row.ID]; run != nil && run.Number == number {
		return run.log(), nil
	}
	log, err := s.store.ScheduleLog(ctx, row.ID, number)
	if err != nil {
		return api.ScheduleLog{}, err
	}
	if log == nil {
		return api.ScheduleLog{}, api.Errorf(api.NotFound, "schedule %s has no run %d", ref, number).
			WithHint("The latest %d are kept. List them with `paddock schedule results %s`.", keptRuns, ref)
	}
	return *log, nil
}
