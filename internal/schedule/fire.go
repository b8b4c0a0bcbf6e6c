package schedule

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/store"
)

const (
	// onTime is how late a firing may be and not count as missed.
	onTime = time.Minute
	// longestSleep bounds the trust in a timer, which notices neither a change of
	// the host's clock nor the time for which a laptop was shut.
	longestSleep = 15 * time.Second
	// maxCounted bounds the work of counting the firings of a long absence.
	maxCounted = 100_000
)

func (s *Scheduler) keepTime() {
	for {
		var due <-chan time.Time
		if wait, again := s.fireDue(); again {
			due = time.After(wait)
		}
		select {
		case <-s.alive.Done():
			return
		case <-s.changed:
		case <-due:
		}
	}
}

// fireDue fires all that is due. It says when to look again, unless there is nothing to wait for.
func (s *Scheduler) fireDue() (wait time.Duration, again bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rows, err := s.own(s.alive)
	if err != nil && s.alive.Err() == nil {
		slog.Error("reading the schedules", "error", err)
	}
	wait = longestSleep
	for _, row := range rows {
		if !row.NextAt.IsZero() && !row.NextAt.After(s.now()) {
			var failure error
			if row.NextAt, failure = s.fire(row); failure != nil {
				slog.Error("firing a schedule", "id", row.ID, "error", failure)
				continue
			}
		}
		if !row.NextAt.IsZero() {
			wait = min(wait, row.NextAt.Sub(s.now()))
		}
	}
	return wait, err != nil || len(rows) > 0
}

// fire deals with all of a schedule's firings up to now as one. It needs mu.
func (s *Scheduler) fire(row store.Schedule) (next time.Time, err error) {
	times, err := parseTimetable(row.Cron, row.TimeZone)
	if err != nil {
		return next, err
	}
	now := s.now()
	run := api.ScheduleRun{Number: row.Runs + 1, State: api.RunRunning, DueAt: row.NextAt}
	for later := times.next(run.DueAt); !later.IsZero() && !later.After(now) && run.Missed < maxCounted; later = times.next(later) {
		run.DueAt, run.Missed = later, run.Missed+1
	}
	if before := s.active[row.ID]; before != nil {
		run.State, run.Reason = api.RunSkipped, fmt.Sprintf("run %d had not ended", before.Number)
		before.nudge()
	} else if now.Sub(run.DueAt) > onTime && row.Missed == api.MissedSkip {
		run.State, run.Reason = api.RunMissed, "the daemon was not running, or the machine was asleep"
	}
	next = times.next(now)
	_, err = s.claim(row, run, next)
	return next, err
}

// RunNow starts a run by hand. The schedule's times are not affected.
func (s *Scheduler) RunNow(ctx context.Context, ref string) (api.ScheduleRun, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	row, err := s.find(ctx, ref)
	if err != nil {
		return api.ScheduleRun{}, err
	}
	if before := s.active[row.ID]; before != nil {
		return api.ScheduleRun{}, api.Errorf(api.Conflict, "run %d of schedule %s has not ended", before.Number, ref).
			WithHint("Wait for it, or end it with `paddock kill %s %s`.", row.Sandbox, before.Process)
	}
	return s.claim(row, api.ScheduleRun{Number: row.Runs + 1, State: api.RunRunning}, row.NextAt)
}

// claim records a firing, and only then starts its command, if it has one. It needs mu.
func (s *Scheduler) claim(row store.Schedule, run api.ScheduleRun, next time.Time) (api.ScheduleRun, error) {
	if run.State == api.RunRunning {
		run.StartedAt, run.Process = s.now().UTC(), fmt.Sprintf("schedule-%s-%d", row.ID, run.Number)
	}
	claimed, err := s.store.ClaimScheduleRun(s.alive, row.ID, run, next, keptRuns)
	if err != nil {
		return run, err
	}
	if !claimed {
		return run, notFound(row.ID) // its sandbox has just been removed
	}
	if run.State == api.RunRunning {
		s.supervise(row.Schedule, run, true)
	}
	return run, nil
}

func (s *Scheduler) resumeRuns(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	rows, err := s.own(ctx)
	if err != nil {
		return err
	}
	for _, row := range rows {
		runs, err := s.store.ScheduleRuns(ctx, row.ID)
		if err != nil {
			return err
		}
		for _, run := range runs {
			if before := s.active[row.ID]; run.State == api.RunRunning && (before == nil || before.Number != run.Number) {
				s.supervise(row.Schedule, run, false)
			}
		}
	}
	return nil
}
