package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
)

const scheduleTimeLayout = "2006-01-02 15:04 MST"

func (a *app) scheduleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:        "schedule",
		SuggestFor: []string{"cron"},
		Short:      "Run a command in a sandbox at set times",
		Long: `Run a command in a sandbox at set times, waking or starting the sandbox for it.

Schedules fire only while Paddock's daemon is running. Any paddock command starts
it, and nothing else does: after a reboot, schedules wait until you run one.`,
	}
	cmd.AddCommand(a.scheduleAddCommand(), a.scheduleListCommand(), a.scheduleRemoveCommand(),
		a.scheduleResultsCommand(), a.scheduleLogsCommand(), a.scheduleRunCommand())
	return cmd
}

// registerUnattended adds the flags of a command that runs with no caller attached.
func (f *execFlags) registerUnattended(cmd *cobra.Command, timeout, timeoutUsage string) {
	flags := cmd.Flags()
	flags.StringVarP(&f.user, "user", "u", "", "run as this `user[:group]`, by name or number (default \"user\")")
	flags.StringVarP(&f.workdir, "workdir", "w", "", "start in this `folder` of the sandbox")
	flags.StringArrayVarP(&f.variables, "env", "e", nil, "set `NAME=VALUE`, or pass on your own NAME")
	flags.StringVar(&f.timeoutText, "timeout", timeout, timeoutUsage)
}

func (a *app) scheduleAddCommand() *cobra.Command {
	var flags execFlags
	var request api.ScheduleRequest
	cmd := &cobra.Command{
		Use:     "add [flags] ID CRON -- CMD...",
		Aliases: []string{"create"},
		Short:   "Add a schedule, and print its id",
		Long: `Add a schedule, and print its id. CRON is five fields in quotes (minute, hour, day
of month, month, day of week), or @hourly, @daily, @weekly, @monthly or @yearly.

A firing is skipped while the run before it has not ended. Firings that were missed
because no daemon ran become one late run, or none with --missed skip.`,
		Example: `  paddock schedule add dev @hourly -- make test
  paddock schedule add --name report --tz Europe/Paris dev '30 9 * * mon-fri' -- ./report.sh`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash != 2 || len(args) == dash {
				return badUsage{api.Errorf(api.Invalid, "schedule add needs a sandbox, a cron expression in quotes, then -- and a command")}
			}
			opts, err := a.execOptions(&flags)
			if err != nil {
				return err
			}
			command := opts.command(args[2:])
			request.Cron, request.TimeZone = args[1], cmp.Or(request.TimeZone, localZoneName())
			request.Argv, request.Env, request.User = command.Argv, command.Env, command.User
			request.Workdir, request.TimeoutMS = command.Workdir, command.TimeoutMS
			return a.addSchedule(cmd.Context(), args[0], request)
		},
	}
	cmd.Flags().StringVar(&request.Name, "name", "", "call the schedule by this `name`")
	cmd.Flags().StringVar(&request.TimeZone, "tz", "", "read CRON in this time `zone`, such as Europe/Paris (default: this machine's)")
	cmd.Flags().StringVar((*string)(&request.Missed), "missed", string(api.MissedOnce), "`rule` for missed firings: once or skip")
	_ = cmd.RegisterFlagCompletionFunc("missed", cobra.FixedCompletions([]string{"once", "skip"}, cobra.ShellCompDirectiveNoFileComp))
	flags.registerUnattended(cmd, "1h", "end a run after this `duration`; 0 for never")
	return cmd
}

// localZoneName is empty where the zone has no name to be found, which means UTC.
func localZoneName() string {
	name := strings.TrimPrefix(os.Getenv("TZ"), ":")
	if name == "" || name == "/etc/localtime" {
		name, _ = os.Readlink("/etc/localtime")
	}
	if _, after, found := strings.Cut(name, "zoneinfo/"); found {
		return after
	}
	return name
}

func (a *app) addSchedule(ctx context.Context, ref string, request api.ScheduleRequest) error {
	added, err := a.client.AddSchedule(ctx, ref, request)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(added)
	}
	a.sayf("first run at %s (%s), if the daemon is running then; after a reboot, any paddock command starts it",
		nextFiring(*added), added.TimeZone)
	_, err = fmt.Fprintln(a.stdout, added.ID)
	return err
}

func nextFiring(schedule api.Schedule) string {
	zone, err := time.LoadLocation(schedule.TimeZone)
	if err != nil {
		zone = time.Local // this machine lacks the zone files, which the daemon has built in
	}
	return schedule.NextAt.In(zone).Format(scheduleTimeLayout)
}

func (a *app) scheduleListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "ls [ID]",
		Aliases: []string{"list"},
		Short:   "List all schedules, or one sandbox's",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			schedules, err := a.client.Schedules(cmd.Context(), strings.Join(args, ""))
			switch {
			case err != nil:
				return err
			case a.json:
				return a.printJSON(schedules)
			case len(schedules) == 0:
				a.sayf("there are no schedules. Make one with `paddock schedule add ID CRON -- CMD`.")
				return nil
			}
			return a.printSchedules(cmd.Context(), schedules)
		},
	}
}

func (a *app) printSchedules(ctx context.Context, schedules []api.Schedule) error {
	sandboxes, err := a.client.List(ctx)
	if err != nil {
		return err
	}
	names := map[string]string{}
	for _, sandbox := range sandboxes {
		names[sandbox.ID] = sandbox.Name
	}
	rows := [][]string{{"SCHEDULE", "NAME", "SANDBOX", "CRON", "ZONE", "NEXT", "LAST", "COMMAND"}}
	for _, s := range schedules {
		last := "-"
		if s.LastRun != nil {
			last = runResult(*s.LastRun)
		}
		rows = append(rows, []string{
			s.ID, cmp.Or(s.Name, "-"), cmp.Or(names[s.Sandbox], s.Sandbox), s.Cron, s.TimeZone, nextFiring(s), last, commandLine(s.Argv),
		})
	}
	return a.printColumns(rows)
}

func (a *app) scheduleRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "rm SCHEDULE...",
		Aliases:           []string{"remove"},
		Short:             "Remove schedules and their results",
		Long:              "Remove schedules and their results. A command that is running goes on; `paddock ps` shows it.",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: completeSchedules,
		RunE: func(cmd *cobra.Command, refs []string) error {
			return a.removeEach(cmd.Context(), refs, ofSchedule, a.client.RemoveSchedule)
		},
	}
}

// completeSchedules stays silent on any failure, and a key press starts no daemon.
func completeSchedules(cmd *cobra.Command, given []string, prefix string) (completions []cobra.Completion, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	passive, err := passiveClient(cmd)
	if err != nil || len(given) > 0 && !strings.HasSuffix(cmd.Use, "...") {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	schedules, _ := passive.Schedules(ctx, "")
	for _, schedule := range schedules {
		if ref := cmp.Or(schedule.Name, schedule.ID); strings.HasPrefix(ref, prefix) && !slices.Contains(given, ref) {
			completions = append(completions, cobra.CompletionWithDesc(ref, schedule.Cron))
		}
	}
	return completions, cobra.ShellCompDirectiveNoFileComp
}
