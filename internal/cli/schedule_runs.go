package cli

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/patch"
	"github.com/paddock-sandbox/paddock/internal/termsafe"
)

const longestRunPoll = 500 * time.Millisecond

func (a *app) scheduleResultsCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "results SCHEDULE",
		SuggestFor:        []string{"history", "runs"},
		Short:             "List a schedule's latest runs, newest first",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeSchedules,
		RunE: func(cmd *cobra.Command, args []string) error {
			runs, err := a.client.ScheduleRuns(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(runs)
			}
			rows := [][]string{{"RUN", "DUE", "RESULT", "TIME", "NOTE"}}
			for _, run := range runs {
				rows = append(rows, runRow(run))
			}
			return a.printColumns(rows)
		},
	}
}

func runRow(run api.ScheduleRun) []string {
	due, took := run.DueAt, "-"
	var notes []string
	if due.IsZero() {
		due, notes = run.StartedAt, append(notes, "by hand")
	}
	if run.Missed > 0 {
		notes = append(notes, "after "+patch.Count(run.Missed, "missed firing"))
	}
	if run.Reason != "" {
		notes = append(notes, run.Reason)
	}
	if !run.EndedAt.IsZero() {
		took = formatElapsed(run.EndedAt.Sub(run.StartedAt))
	}
	return []string{strconv.FormatInt(run.Number, 10), due.Local().Format(scheduleTimeLayout), runResult(run), took, strings.Join(notes, "; ")}
}

func formatElapsed(elapsed time.Duration) string {
	if elapsed < time.Minute {
		return fmt.Sprintf("%.1fs", elapsed.Seconds())
	}
	return elapsed.Round(time.Second).String()
}

func runResult(run api.ScheduleRun) string {
	if run.State == api.RunFailed && run.Exit != nil {
		return fmt.Sprintf("failed (%d)", run.Exit.Status)
	}
	return strings.ReplaceAll(string(run.State), "_", " ")
}

func (a *app) scheduleLogsCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "logs SCHEDULE [RUN]",
		Short:             "Print the output of a run",
		Long:              "Print the last 64 KiB of a run's output. Without RUN, that of the latest. The sandbox is not woken.",
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: completeSchedules,
		RunE: func(cmd *cobra.Command, args []string) error {
			number, err := a.chooseRun(cmd.Context(), args)
			if err != nil {
				return err
			}
			log, err := a.client.ScheduleLog(cmd.Context(), args[0], number)
			if err != nil {
				return err
			}
			return a.printScheduleLog(log)
		},
	}
}

// chooseRun takes SCHEDULE [RUN].
func (a *app) chooseRun(ctx context.Context, args []string) (int64, error) {
	if len(args) > 1 {
		number, err := strconv.ParseInt(args[1], 10, 64)
		if err != nil {
			return 0, badUsage{api.Errorf(api.Invalid, "%q is not the number of a run", args[1])}
		}
		return number, nil
	}
	runs, err := a.client.ScheduleRuns(ctx, args[0])
	if err != nil {
		return 0, err
	}
	for _, run := range runs {
		if !run.StartedAt.IsZero() {
			return run.Number, nil
		}
	}
	return 0, api.Errorf(api.NotFound, "schedule %s has not run yet", args[0]).WithHint("Run it now with `paddock schedule run %s`.", args[0])
}

func (a *app) printScheduleLog(log *api.ScheduleLog) error {
	if a.json {
		return a.printJSON(log)
	}
	if log.DroppedBytes > 0 {
		a.sayf("the first %s of output were not kept", formatBytes(log.DroppedBytes))
	}
	output := string(log.Output)
	if isTerminalFile(a.stdout) {
		output = termsafe.Block(output)
	}
	_, err := io.WriteString(a.stdout, output)
	if log.Reason != "" {
		a.sayf("run %d: %s: %s", log.Number, runResult(log.ScheduleRun), termsafe.Line(log.Reason))
	} else if log.State != api.RunSucceeded {
		a.sayf("run %d: %s", log.Number, runResult(log.ScheduleRun))
	}
	return err
}

func (a *app) scheduleRunCommand() *cobra.Command {
	var detach bool
	cmd := &cobra.Command{
		Use:   "run [flags] SCHEDULE",
		Short: "Run a schedule's command now",
		Long: `Run a schedule's command now, wait for it, and print its output. The status is 0
if it succeeds, and 1 if not. Ctrl-C ends the wait, and leaves the run going.`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeSchedules,
		RunE: func(cmd *cobra.Command, args []string) error {
			run, err := a.client.RunSchedule(cmd.Context(), args[0])
			switch {
			case err != nil:
				return err
			case !detach:
				return a.awaitRun(cmd.Context(), args[0], run.Number)
			case a.json:
				return a.printJSON(run)
			}
			_, err = fmt.Fprintln(a.stdout, run.Number)
			return err
		},
	}
	cmd.Flags().BoolVarP(&detach, "detach", "d", false, "do not wait, and print the run's number")
	return cmd
}

func (a *app) awaitRun(ctx context.Context, schedule string, number int64) error {
	progress := a.startProgress("Running " + schedule)
	defer progress.done()
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, longestRunPoll) {
		time.Sleep(pause)
		log, err := a.client.ScheduleLog(ctx, schedule, number)
		if err != nil {
			return err
		}
		if log.State == api.RunRunning {
			continue
		}
		progress.done()
		if err := a.printScheduleLog(log); err != nil || log.State == api.RunSucceeded {
			return err
		}
		return exitStatus(statusFailed)
	}
}
