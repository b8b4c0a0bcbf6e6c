package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/config"
)

const (
	resultVersion = 1
	// signalGrace is how long a command has to heed a signal. CI systems kill soon after they ask.
	signalGrace = 3 * time.Second
)

// throwawayResult is the content of result.json.
type throwawayResult struct {
	Version int `json:"version"`
	// Result is passed, failed, timed_out, interrupted, or error if Paddock refused or failed.
	Result     string           `json:"result"`
	Status     int              `json:"status"`
	Error      *api.Error       `json:"error,omitempty"`
	Sandbox    string           `json:"id,omitempty"`
	Image      string           `json:"image,omitempty"`
	Isolation  string           `json:"isolation,omitempty"`
	Untrusted  bool             `json:"untrusted"`
	StartedAt  time.Time        `json:"started_at"`
	DurationMS int64            `json:"duration_ms"`
	Changes    []api.Change     `json:"changes"`
	Blocked    []api.NetBlocked `json:"blocked"`
}

// throwaway is a run whose only trace is its output folder.
type throwaway struct {
	*job
	folder outputFolder
	result throwawayResult
}

func (j *job) runThrowaway(ctx context.Context, argv []string) error {
	if j.output == "" { // as from a variable that is not set
		return badUsage{api.Errorf(api.Invalid, "--output needs a folder")}
	}
	if j.untrusted {
		if err := checkUntrustedPath("output", j.output, j.given); err != nil {
			return err
		}
	}
	misuse := j.check(argv) // it is a result too, or an earlier run's would stand
	folder, err := prepareOutput(j.output)
	if err != nil {
		return err
	}
	if isTerminalFile(j.stdin) { // so that nothing can ask
		if j.stdin, err = os.Open(os.DevNull); err != nil {
			return err
		}
	}
	j.command.noTerminal = !j.command.terminal
	// No one would come to wake it.
	j.given = append(j.given, config.Setting{Key: config.Idle, Value: "0s"}, config.Setting{Key: config.OnTimeout, Value: api.OnTimeoutKill})
	// However many signals come, the files are written and the sandbox is removed.
	ignored := make(chan os.Signal, 1)
	signal.Notify(ignored, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer signal.Stop(ignored)

	t := &throwaway{job: j, folder: folder, result: throwawayResult{
		Version: resultVersion, Untrusted: j.untrusted, StartedAt: time.Now().UTC(), Changes: []api.Change{}, Blocked: []api.NetBlocked{},
	}}
	if t.fail(misuse); misuse == nil {
		t.execute(ctx, argv)
	}
	t.result.DurationMS = time.Since(t.result.StartedAt).Milliseconds()
	t.collect(ctx)
	t.fail(folder.write(resultFile, func(out io.Writer) error {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(t.result)
	}))
	if j.json {
		_ = json.NewEncoder(j.stderr).Encode(t.result) // stdout is the command's
	}
	return statusOrError(t.result.Status, nil)
}

// fail makes a failure of Paddock's the result, since the files may then be incomplete. The first one counts.
func (t *throwaway) fail(err error) {
	if err != nil {
		t.report(err)
		t.result.Result, t.result.Status, t.result.Error = "error", statusPaddockFailed, cmp.Or(t.result.Error, api.AsError(err))
	}
}

func (t *throwaway) execute(ctx context.Context, argv []string) {
	watched, interrupted := catchInterrupt(ctx)
	var outcome runReport
	err := t.obtain(watched, argv)
	began := time.Now()
	if err == nil {
		running, finished := context.WithCancel(ctx)
		context.AfterFunc(watched, func() {
			select {
			case <-running.Done():
			case <-time.After(signalGrace):
				_, _ = t.client.Stop(ctx, t.sandbox.ID) // collect reports what keeps it running
			}
		})
		outcome, err = t.await(ctx, t.startAgent(argv))
		finished()
	}
	t.result.Status = outcome.Status
	status, signalled := errors.AsType[exitStatus](interrupted())
	switch timeout := t.command.timeout; {
	case signalled:
		t.result.Result, t.result.Status = "interrupted", int(status)
	case err != nil:
		t.fail(err)
	case outcome.Status == 0:
		t.result.Result = "passed"
	case outcome.Status == api.StatusTimedOut && timeout > 0 && time.Since(began) >= timeout:
		t.result.Result = "timed_out"
	default:
		t.result.Result = "failed"
	}
}

// collect takes each step even if an earlier one failed.
func (t *throwaway) collect(ctx context.Context) {
	t.result.Sandbox = t.abandoned
	if s := t.sandbox; s != nil {
		t.result.Sandbox, t.result.Image, t.result.Isolation = s.ID, s.Image, s.Isolation
		// Stopping comes first, so that no stray process writes after the patch is made.
		_, err := t.client.Stop(ctx, s.ID)
		t.fail(err)
	}
	t.fail(t.folder.write(patchFile, func(out io.Writer) error { return t.writePatch(ctx, out) }))
	t.fail(t.folder.write(egressFile, func(out io.Writer) error {
		if t.result.Sandbox == "" {
			return nil
		}
		encoder := json.NewEncoder(out)
		err := t.client.NetLog(ctx, t.result.Sandbox, api.NetLogQuery{}, func(event api.NetEvent) error { return encoder.Encode(event) })
		if t.sandbox == nil && api.IsKind(err, api.NotFound) { // it went before it had a log
			return nil
		}
		return err
	}))
	if t.sandbox != nil {
		t.result.Blocked = append(t.result.Blocked, t.reportBlocked(ctx)...)
		t.fail(t.client.Remove(ctx, t.sandbox.ID, true))
	} else if t.abandoned != "" {
		if summary, err := t.client.NetSummary(ctx, t.abandoned, api.NetLogQuery{Verdict: api.NetDeny}); err == nil {
			t.result.Blocked = append(t.result.Blocked, summary.Blocked...)
		}
	}
}

func (t *throwaway) writePatch(ctx context.Context, out io.Writer) error {
	if t.sandbox == nil || t.sandbox.Workspace == nil || t.sandbox.Workspace.Base == "" {
		return nil
	}
	review, err := t.client.OpenReview(ctx, t.sandbox.ID, api.ReviewRequest{})
	if err != nil || len(review.Files) == 0 {
		return err
	}
	t.result.Changes = review.Files
	t.sayWarnings(review)
	stream, err := t.client.ReviewPatch(ctx, t.sandbox.ID, review.ID, client.PatchOptions{})
	if err != nil {
		return err
	}
	defer stream.Close()
	if _, err = io.Copy(out, stream); err == nil && review.Truncated {
		return errors.New("more files changed than a patch can hold")
	}
	return err
}
