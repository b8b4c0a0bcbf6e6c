package cli

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
)

func (a *app) teamCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "team", SuggestFor: []string{"teams", "quota"}, Short: "Set the quotas, rate limits and budgets of teams",
		Example: "  paddock team set research --sandboxes 20 --memory 32G --rate 50",
	}
	set := &cobra.Command{
		Use: "set [flags] NAME", Aliases: []string{"create"}, Short: "Make a team, or change its limits",
		Long: `Makes a team, or changes the limits that you name. 0 lifts a limit. A sandbox
counts with its own limits, paused or not. What a team has above a new quota stays.`,
		Example: cmd.Example, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return a.setTeam(cmd.Context(), args[0], cmd.Flags()) },
	}
	set.Flags().SortFlags = false
	set.Flags().AddFlagSet(limitFlags(&api.TeamLimits{}))
	cmd.AddCommand(set, &cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List teams and their limits", Example: "  paddock team ls", Args: cobra.NoArgs, RunE: a.listTeams,
	})
	return cmd
}

// limitFlags binds a flag to each field of limits.
func limitFlags(limits *api.TeamLimits) *pflag.FlagSet {
	flags, quota := pflag.NewFlagSet("", pflag.ContinueOnError), &limits.Quota
	flags.SortFlags = false
	count := func(field *int, name string) { flags.IntVar(field, name, *field, "keep at most `N` "+name) }
	count(&quota.Sandboxes, "sandboxes")
	flags.Float64Var(&quota.CPUs, "cpus", quota.CPUs, "have at most `N` processors in all")
	flags.Var((*sizeFlag)(&quota.MemoryBytes), "memory", "have at most `SIZE` of memory in all")
	flags.Var((*sizeFlag)(&quota.DiskBytes), "disk", "have at most `SIZE` of disk in all")
	count(&quota.Snapshots, "snapshots")
	count(&quota.Templates, "templates")
	count(&quota.Volumes, "volumes")
	count(&quota.Secrets, "secrets")
	flags.IntVar(&limits.RequestsPerSecond, "rate", limits.RequestsPerSecond, "make at most `N` requests a second")
	flags.Var((*amountFlag)(&limits.Budget), "budget", "pause its sandboxes once it has been charged `AMOUNT` in a month")
	return flags
}

type sizeFlag int64

func (s *sizeFlag) Type() string   { return "size" }
func (s *sizeFlag) String() string { return strconv.FormatInt(int64(*s), 10) }

func (s *sizeFlag) Set(text string) (err error) {
	if *s = 0; text != "0" {
		*(*int64)(s), err = config.Size(text)
	}
	return err
}

func (a *app) setTeam(ctx context.Context, name string, given *pflag.FlagSet) error {
	teams, err := a.client.Teams(ctx)
	if err != nil {
		return err
	}
	var limits api.TeamLimits
	if at := slices.IndexFunc(teams, func(t api.Team) bool { return t.Name == name }); at >= 0 {
		limits = teams[at].TeamLimits
	}
	limitFlags(&limits).VisitAll(func(field *pflag.Flag) {
		switch flag := given.Lookup(field.Name); value := flag.Value.(type) {
		case *sizeFlag:
			if size, ok := field.Value.(*sizeFlag); ok && flag.Changed {
				*size = *value
			}
		default:
			if flag.Changed {
				_ = field.Value.Set(value.String()) // it was parsed once already
			}
		}
	})
	team, err := a.client.SetTeam(ctx, name, limits)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(team)
	}
	return a.printTeams([]api.Team{*team})
}

func (a *app) listTeams(cmd *cobra.Command, _ []string) error {
	teams, err := a.client.Teams(cmd.Context())
	switch {
	case err != nil:
		return err
	case a.json:
		return a.printJSON(teams)
	case len(teams) == 0:
		a.sayf("there are no teams. `paddock key create --team NAME` makes one.")
		return nil
	}
	return a.printTeams(teams)
}

func (a *app) printTeams(teams []api.Team) error {
	rows := [][]string{{"NAME"}}
	limitFlags(&api.TeamLimits{}).VisitAll(func(f *pflag.Flag) { rows[0] = append(rows[0], strings.ToUpper(f.Name)) })
	for _, team := range teams {
		row := []string{team.Name}
		limitFlags(&team.TeamLimits).VisitAll(func(f *pflag.Flag) {
			text := f.Value.String()
			if size, isSize := f.Value.(*sizeFlag); text == "0" {
				text = "-"
			} else if isSize {
				text = formatBytes(int64(*size))
			}
			row = append(row, text)
		})
		rows = append(rows, row)
	}
	return a.printColumns(rows)
}
