package schedule

import (
	"context"
	"log/slog"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/guestclient"
	"github.com/paddock-sandbox/paddock/internal/guest/stream"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
	"github.com/paddock-sandbox/paddock/internal/tail"
)

// pausedPoll is how often a run that was paused looks whether its sandbox has woken.
const pausedPoll = time.Second

// activeRun is a run whose end this daemon is waiting for.
type activeRun struct {
	api.ScheduleRun
	sandboxes Sandboxes
	sandbox   string
	output    tail.Buffer
	abandon   context.CancelFunc
	nudged    chan struct{}
}

func (r *activeRun) log() api.ScheduleLog {
	output, dropped := r.output.Read()
	return api.ScheduleLog{ScheduleRun: r.ScheduleRun, Output: api.Text(output), DroppedBytes: dropped}
}

// nudge wakes the sandbox if the run is paused with it.
func (r *activeRun) nudge() {
	if sandbox, err := r.sandboxes.Inspect(r.sandbox); err != nil || sandbox.State != api.Paused && sandbox.State != api.Archived {
		return
	}
	select {
	case r.nudged <- struct{}{}:
	default:
	}
}

// supervise follows a run to its end, after starting it if it is new. It needs mu.
func (s *Scheduler) supervise(schedule api.Schedule, run api.ScheduleRun, isNew bool) {
	ctx, abandon := context.WithCancel(s.alive)
	r := &activeRun{
		ScheduleRun: run, sandboxes: s.sandboxes, sandbox: schedule.Sandbox, output: tail.Buffer{Limit: keptOutputBytes},
		abandon: abandon, nudged: make(chan struct{}, 1),
	}
	s.active[schedule.ID] = r
	s.workers.Go(func() {
		defer abandon()
		var exit *api.Exit
		var err error
		if isNew {
			err = r.start(ctx, schedule)
		}
		if err == nil {
			exit, err = r.await(ctx)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.active[schedule.ID] == r {
			delete(s.active, schedule.ID)
		}
		if ctx.Err() != nil {
			return // the schedule is gone, or the next daemon goes on from here
		}
		if err := s.store.FinishScheduleRun(ctx, schedule.ID, conclude(r.log(), exit, err, s.now().UTC())); err != nil {
			slog.Error("recording a scheduled run", "id", schedule.ID, "error", err)
		}
	})
}

func conclude(log api.ScheduleLog, exit *api.Exit, err error, now time.Time) api.ScheduleLog {
	log.Exit, log.EndedAt = exit, now
	switch {
	case err != nil:
		log.State, log.Reason = api.RunError, err.Error()
	case exit.TimedOut:
		log.State = api.RunTimedOut
	case exit.Status != 0:
		log.State, log.Reason = api.RunFailed, exit.Reason
	default:
		log.State = api.RunSucceeded
	}
	return log
}

func (r *activeRun) start(ctx context.Context, schedule api.Schedule) error {
	agent, release, err := r.sandboxes.Agent(ctx, r.sandbox)
	if err != nil {
		return err
	}
	defer release()
	_, err = agent.Start(ctx, api.Command{
		ID: r.Process, Argv: schedule.Argv, Env: schedule.Env, User: schedule.User, Workdir: schedule.Workdir, TimeoutMS: schedule.TimeoutMS,
	})
	if api.IsKind(err, api.Unavailable) {
		return nil // only the answer may have been lost; await finds out
	}
	return err
}

func (r *activeRun) await(ctx context.Context) (*api.Exit, error) {
	streams := guestclient.Streams{Stdout: &r.output, Stderr: &r.output, Dropped: r.output.Skip}
	exit, err := stream.Attach(ctx, follower{run: r}, r.Process, api.AttachRequest{Mode: api.Follow}, streams)
	if api.IsKind(err, api.NotFound) {
		err = api.Errorf(api.NotFound, "the sandbox no longer knows the command, which is not run again")
	}
	return exit, err
}

// follower attaches to a run through whichever guest the sandbox has now. It starts nothing.
type follower struct {
	stream.Transport
	run *activeRun
}

func (f follower) Attach(ctx context.Context, id string, request api.AttachRequest) (*wire.Conn, api.Attachment, error) {
	agent, release, err := f.run.awaitAgent(ctx)
	if err != nil {
		return nil, api.Attachment{}, err
	}
	defer release()
	return agent.Transport().Attach(ctx, id, request)
}

// awaitAgent keeps a run from undoing a pause that the user asked for, until the next firing.
func (r *activeRun) awaitAgent(ctx context.Context) (*guestclient.Client, func(), error) {
	for {
		agent, release, err := r.sandboxes.AwakeAgent(ctx, r.sandbox)
		if !api.IsKind(err, api.Asleep) {
			return agent, release, err
		}
		select {
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		case <-r.nudged:
			return r.sandboxes.RunningAgent(ctx, r.sandbox)
		case <-time.After(pausedPoll):
		}
	}
}
