package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/tail"
)

const (
	outputBytes = 16 << 10
	// reportGrace is how long past its timeout a guest has to report, since it may not be honest.
	reportGrace = 30 * time.Second
	// orphanGrace is how long past its timeouts the sandbox of a killed batch waits for the next run.
	orphanGrace = 15 * time.Minute
	// The ids of a task's processes. Starting one again finds the first, which is how a batch resumes.
	commandStep, checkStep = "command", "check"
)

// attempt is one try at a task, in one sandbox.
type attempt struct {
	*Batch
	task          *Task
	user, workdir string
	timeout       time.Duration
	result        Result
	// begun lists the processes that an earlier run of the batch started here.
	begun []api.Process
}

func (b *Batch) newAttempt(task *Task, survivor string, retried []string) *attempt {
	return &attempt{
		Batch: b, task: task, user: task.Settings.Get(config.User), workdir: task.Settings.Get(config.Workdir), timeout: task.Settings.Duration(config.Timeout),
		result: Result{
			Version: resultVersion, ID: task.ID, Line: task.Line, Digest: task.Digest, Metadata: task.Metadata,
			Attempts: len(retried) + 1, Retried: retried, Sandbox: survivor, StartedAt: time.Now().UTC(),
		},
	}
}

func (a *attempt) run(ctx context.Context) {
	var err error
	if a.result.Sandbox == "" {
		err = a.create(ctx)
	} else if a.begun, err = a.Client.Processes(ctx, a.result.Sandbox); len(a.begun) > 0 {
		a.result.StartedAt = a.begun[0].StartedAt.UTC()
	}
	if err == nil {
		a.result.Command, err = a.step(ctx, commandStep, a.task.Command, a.task.Files)
	}
	if err == nil && a.judge(commandStep, a.result.Command) && a.task.Check != nil {
		if a.result.Check, err = a.step(ctx, checkStep, a.task.Check, a.task.CheckFiles); err == nil {
			a.judge(checkStep, a.result.Check)
		}
	}
	if err != nil {
		a.result.Outcome, a.result.Reason = a.blame(ctx, err)
	}
	a.result.DurationMS = time.Since(a.result.StartedAt).Milliseconds()
}

// Request describes a task's sandbox.
func (t *Task) Request() api.CreateRequest {
	request := api.CreateRequest{
		Image: t.Settings.Get(config.Image), Limits: t.Settings.Limits(), Env: api.Texts(t.Settings.All(config.Env)),
		IdleMS: api.NeverIdle, Labels: map[string]string{},
		Network: api.Network{Allow: t.Settings.All(config.Allow), Deny: t.Settings.All(config.Deny), Secrets: t.Settings.Grants()},
	}
	maps.Copy(request.Labels, t.Settings.Labels())
	request.Labels[taskLabel] = t.label() // over one of the user's, or no run could take the task up
	if t.Settings.Has(config.Isolation) { // or else the daemon's default, or a snapshot's own
		request.Isolation = t.Settings.Get(config.Isolation)
	}
	if request.Limits.TimeoutMS > 0 {
		request.Limits.TimeoutMS = 2*request.Limits.TimeoutMS + orphanGrace.Milliseconds()
	}
	return request
}

func (a *attempt) create(ctx context.Context) error {
	request := a.task.Request()
	request.HostTools, request.Labels[batchLabel] = a.HostTools, a.key
	if err := a.fetchImage(ctx, request.Image); err != nil {
		return err
	}
	sandbox, err := a.Client.Create(ctx, request)
	if err == nil {
		a.result.Sandbox = sandbox.ID
	}
	return err
}

// step detaches its command, which so outlives a batch that is killed.
func (a *attempt) step(ctx context.Context, name string, argv []string, files []File) (*Step, error) {
	if !slices.ContainsFunc(a.begun, func(p api.Process) bool { return p.ID == name }) {
		if err := a.putFiles(ctx, files); err != nil {
			return nil, fmt.Errorf("writing the %s's files: %w", name, err)
		}
	}
	if a.timeout > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, a.timeout+reportGrace)
		defer cancel()
	}
	command := api.Command{ID: name, Argv: api.Texts(argv), User: a.user, Workdir: api.Text(a.workdir), TimeoutMS: a.timeout.Milliseconds(), Detach: true}
	output := &tail.Buffer{Limit: outputBytes}
	exit, err := a.Client.Exec(ctx, a.result.Sandbox, command, client.Streams{Stdout: output, Stderr: output, Dropped: output.Skip})
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		exit, err = &api.Exit{Status: api.StatusTimedOut, TimedOut: true}, nil
	}
	if err != nil {
		return nil, err
	}
	kept, omitted := output.Read()
	return &Step{Exit: *exit, Output: strings.ToValidUTF8(kept, "\uFFFD"), OmittedBytes: omitted}, nil
}

// judge reports whether the task may go on.
func (a *attempt) judge(name string, step *Step) bool {
	r := &a.result
	switch {
	case step.Status == 0:
		r.Outcome = Passed
	case api.IsHostShortage(step.Reason):
		r.Outcome, r.Reason = Errored, step.Reason
	case step.TimedOut:
		r.Outcome, r.Reason = TimedOut, fmt.Sprintf("the %s took more than %s", name, a.timeout)
	default:
		r.Outcome, r.Reason = Failed, cmp.Or(step.Reason, fmt.Sprintf("the %s ended with status %d", name, step.Status))
	}
	return r.Outcome == Passed
}

// blame says whose fault it is that a task came to no verdict.
func (a *attempt) blame(ctx context.Context, err error) (Outcome, string) {
	failure := api.AsError(err)
	if a.result.Sandbox != "" {
		switch sandbox, err := a.Client.Inspect(ctx, a.result.Sandbox); {
		case err != nil:
			return Errored, failure.Message
		case sandbox.State == api.Crashed && api.IsOverOwnLimit(sandbox.Reason):
			return Failed, sandbox.Reason
		case sandbox.State != api.Running:
			return Errored, fmt.Sprintf("the sandbox is %s: %s", sandbox.State, cmp.Or(sandbox.Reason, failure.Message))
		case failure.Kind == api.Exhausted, failure.Kind == api.Conflict: // its disk is full, or a file is in the way
			return a.unfit(failure)
		}
	}
	if slices.Contains([]api.Kind{api.Invalid, api.NotFound, api.Denied, api.Unsupported}, failure.Kind) {
		return a.unfit(failure)
	}
	return Errored, failure.Message
}

// unfit lets no command earn another try by keeping its check from being set up.
func (a *attempt) unfit(failure *api.Error) (Outcome, string) {
	if a.result.Command != nil {
		return Failed, failure.Message
	}
	return Refused, strings.TrimSpace(failure.Message + ". " + failure.Hint)
}
