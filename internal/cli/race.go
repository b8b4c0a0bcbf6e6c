package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/guest/stream"
	"github.com/paddock-sandbox/paddock/internal/tail"
)

const (
	defaultRacers = 4
	// raceTailBytes is how much of a step's output is in the report. Its sandbox has more.
	raceTailBytes = 4 << 10
	// raceGrace is how long past its timeout a copy has to report, since it may not be honest.
	raceGrace = 30 * time.Second
)

var keepRules = []string{"all", "passed", "best", "none"}

// race is one run of `paddock race`.
type race struct {
	*app
	fork        api.ForkRequest
	check, keep string
	flags       execFlags

	options commandOptions
	argv    []string
	// id tells this race's processes from those that a copy inherits from an earlier one.
	id string
}

func (a *app) raceCommand() *cobra.Command {
	r := &race{app: a}
	cmd := &cobra.Command{
		Use:   "race [flags] ID -- CMD...",
		Short: "Run a command in several copies of a sandbox, and rank them",
		Long: `Fork a sandbox, run CMD in each copy and then the check, and list the copies, best
first: those that passed, by the size of their diff and then by time. Each has its
number, from 1, in PADDOCK_RACE_INDEX, and the count in PADDOCK_RACE_COUNT.

The original is not changed. The status is 0 if any copy passed, and 1 if none did.
Ctrl-C removes all the copies.`,
		Example: `  paddock race dev -n 8 --check 'make test' -- claude -p 'fix the failing test'
  paddock race dev --keep best --timeout 10m -- sh -c './tune --seed $PADDOCK_RACE_INDEX'`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			switch dash := cmd.ArgsLenAtDash(); {
			case dash != 1 || len(args) == dash:
				return badUsage{api.Errorf(api.Invalid, "race needs a sandbox, then -- and a command")}
			case r.fork.Count < 1 || r.fork.Count > api.MaxForks:
				return badUsage{api.Errorf(api.Invalid, "-n must be from 1 to %d", api.MaxForks)}
			case !slices.Contains(keepRules, r.keep):
				return badUsage{api.Errorf(api.Invalid, "--keep must be one of %s, not %q", strings.Join(keepRules, ", "), r.keep)}
			}
			if r.options, err = a.execOptions(&r.flags); err != nil {
				return err
			}
			r.argv, r.id = args[1:], stream.NewID()
			return r.run(cmd.Context(), args[0])
		},
	}
	flags := cmd.Flags()
	flags.IntVarP(&r.fork.Count, "count", "n", defaultRacers, fmt.Sprintf("make `N` copies, up to %d", api.MaxForks))
	flags.StringVar(&r.check, "check", "", "a shell `command` that a copy must pass after CMD")
	flags.StringVar(&r.keep, "keep", "all", "`which` copies to keep: all, passed, best or none")
	flags.BoolVar(&r.fork.FilesOnly, "files-only", false, "give the copies no memory or processes of the original")
	r.flags.registerUnattended(cmd, "", "give each copy this `duration` for CMD and the check together")
	_ = cmd.RegisterFlagCompletionFunc("keep", cobra.FixedCompletions(keepRules, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (r *race) run(ctx context.Context, ref string) error {
	racing, stopCatching := catchInterrupt(ctx)
	progress := r.startProgress("Forking " + ref)
	// Not cut short by Ctrl-C: copies whose ids never arrived could not be removed.
	copies, err := r.client.Fork(ctx, ref, r.fork)
	progress.done()
	if err != nil {
		return errors.Join(err, stopCatching())
	}
	if slices.ContainsFunc(copies[0].Shares, func(share api.Share) bool { return share.Writable }) || len(copies[0].Volumes) > 0 {
		r.sayf("the copies have the same shares and volumes, and can see what the others write there")
	}
	entries := r.runAll(racing, copies)
	interrupted := stopCatching()
	// One Ctrl-C more should not leave copies behind.
	_, stopCatching = catchInterrupt(ctx)
	defer func() { _ = stopCatching() }()
	if interrupted != nil {
		r.keep = "none"
		if r.removeUnwanted(ctx, entries) {
			r.sayf("interrupted; the copies have been removed")
		}
		return interrupted
	}
	slices.SortStableFunc(entries, compareEntries)
	removed := r.removeUnwanted(ctx, entries)
	if err := r.printRace(entries); err != nil || removed && entries[0].Result == racePassed {
		return err
	}
	return exitStatus(statusFailed)
}

func (r *race) runAll(ctx context.Context, copies []api.Sandbox) []*raceEntry {
	entries := make([]*raceEntry, len(copies))
	finished := make(chan *raceEntry)
	for i, sandbox := range copies {
		entry := &raceEntry{Index: i + 1, Sandbox: sandbox.ID, Kept: true}
		entries[i] = entry
		go func() {
			r.runOne(ctx, entry, sandbox.Workspace != nil)
			finished <- entry
		}()
	}
	for done := range entries {
		progress := r.startProgress(fmt.Sprintf("Racing, %d of %d finished", done, len(entries)))
		entry := <-finished
		progress.done()
		if ctx.Err() == nil && !r.json {
			r.sayf("copy %d (%s): %s after %s", entry.Index, entry.Sandbox, entry.describe(), entry.elapsed())
		}
	}
	return entries
}

func (r *race) runOne(ctx context.Context, entry *raceEntry, hasWorkspace bool) {
	began := time.Now()
	err := r.runSteps(ctx, entry, began)
	entry.DurationMS = time.Since(began).Milliseconds()
	if hasWorkspace && ctx.Err() == nil {
		var failure error
		entry.Diff, failure = r.measureDiff(ctx, entry.Sandbox)
		err = errors.Join(err, failure)
	}
	if err != nil {
		entry.Result, entry.Error = raceError, api.AsError(err)
	}
}

func (r *race) runSteps(ctx context.Context, entry *raceEntry, began time.Time) (err error) {
	entry.Result = raceFailed
	entry.Command, err = r.runStep(ctx, entry, "command", r.argv, began)
	last := entry.Command
	if err == nil && last.Exit.Status == 0 && r.check != "" {
		entry.Result = raceCheckFailed
		entry.Check, err = r.runStep(ctx, entry, "check", []string{"sh", "-c", r.check}, began)
		last = entry.Check
	}
	switch {
	case err != nil:
	case last.Exit.TimedOut:
		entry.Result = raceTimedOut
	case last.Exit.Status == 0:
		entry.Result = racePassed
	}
	return err
}

// runStep detaches its command, so that the copy keeps the output for `paddock logs`.
func (r *race) runStep(ctx context.Context, entry *raceEntry, name string, argv []string, began time.Time) (*raceStep, error) {
	options := r.options
	options.env = slices.Concat(options.env, []string{"PADDOCK_RACE_INDEX=" + strconv.Itoa(entry.Index), "PADDOCK_RACE_COUNT=" + strconv.Itoa(r.fork.Count)})
	if options.timeout > 0 {
		options.timeout = max(options.timeout-time.Since(began), time.Millisecond)
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, options.timeout+raceGrace)
		defer cancel()
	}
	command := options.command(argv)
	command.ID, command.Detach = name+"-"+r.id, true
	output := &tail.Buffer{Limit: raceTailBytes}
	exit, err := r.client.Exec(ctx, entry.Sandbox, command, client.Streams{Stdout: output, Stderr: output, Dropped: output.Skip})
	if errors.Is(err, context.DeadlineExceeded) {
		exit, err = &api.Exit{Status: api.StatusTimedOut, TimedOut: true}, nil
	}
	kept, _ := output.Read()
	return &raceStep{Process: command.ID, Exit: exit, Output: api.Text(kept)}, err
}

func (r *race) measureDiff(ctx context.Context, id string) (*raceDiff, error) {
	review, err := r.client.OpenReview(ctx, id, api.ReviewRequest{})
	if err != nil {
		return nil, err
	}
	diff := &raceDiff{Files: len(review.Files)}
	for _, change := range review.Files {
		diff.LinesAdded += change.LinesAdded
		diff.LinesDeleted += change.LinesDeleted
	}
	return diff, r.client.CloseReview(ctx, id, review.ID)
}

// removeUnwanted takes entries best first, and reports whether all went well.
func (r *race) removeUnwanted(ctx context.Context, entries []*raceEntry) bool {
	progress := r.startProgress("Removing copies")
	failures := make([]error, len(entries))
	var removing sync.WaitGroup
	for i, entry := range entries {
		passed := entry.Result == racePassed
		if r.keep == "all" || r.keep == "passed" && passed || r.keep == "best" && passed && i == 0 {
			continue
		}
		removing.Go(func() {
			if err := r.client.Remove(ctx, entry.Sandbox, true); err != nil && !api.IsKind(err, api.NotFound) {
				failures[i] = fmt.Errorf("copy %s is still there: %w", entry.Sandbox, err)
			}
			entry.Kept = failures[i] != nil
		})
	}
	removing.Wait()
	progress.done()
	err := errors.Join(failures...)
	if err != nil {
		r.report(err)
	}
	return err == nil
}
