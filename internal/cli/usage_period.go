package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
)

// periodFlags choose the usage that `usage` and `cost` are about.
type periodFlags struct{ since, until, team string }

func (p *periodFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&p.since, "since", "", "from `DAY` on: 2026-12-01, 7d, today, month or all (default: the last 30 days)")
	cmd.Flags().StringVar(&p.until, "until", "", "up to the end of `DAY`")
	cmd.Flags().StringVar(&p.team, "team", "", "only the sandboxes of `TEAM`")
}

func (p *periodFlags) query(args []string) (query api.UsageQuery, err error) {
	const defaultDays = 30
	query.Team = p.team
	if len(args) > 0 {
		query.Sandbox = args[0]
	}
	last := time.Now().UTC()
	if p.until != "" {
		if last, err = parseDay("until", p.until); err != nil {
			return query, err
		}
		query.Until = last.Add(time.Nanosecond)
	}
	switch {
	case p.since == "" && query.Sandbox == "":
		query.Since = last.AddDate(0, 0, 1-defaultDays)
	case p.since != "" && p.since != "all":
		if query.Since, err = parseDay("since", p.since); err == nil && p.until != "" && query.Since.After(last) {
			err = badUsage{api.Errorf(api.Invalid, "--since is after --until")}
		}
	}
	return query, err
}

// parseDay returns the start of a day in UTC.
func parseDay(flag, text string) (time.Time, error) {
	const day = 24 * time.Hour
	today := time.Now().UTC().Truncate(day)
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "today":
		return today, nil
	case "yesterday":
		return today.Add(-day), nil
	case "month":
		return today.AddDate(0, 0, 1-today.Day()), nil
	}
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if t, err := time.Parse(layout, strings.TrimSpace(text)); err == nil {
			return t.UTC().Truncate(day), nil
		}
	}
	standard, err := config.Timeout.Parse(text, "")
	if ago, _ := time.ParseDuration(standard); err == nil && ago > 0 {
		return time.Now().UTC().Add(-ago).Truncate(day), nil
	}
	return today, badUsage{api.Errorf(api.Invalid, "--%s: %.40q is not a day", flag, text).
		WithHint("Write one such as 2026-12-01, 7d (ago), today, yesterday or month (its first day).")}
}

// checkKnown tells a mistyped name from one that has no usage in the period.
func (a *app) checkKnown(ctx context.Context, query api.UsageQuery) error {
	if query.Team != "" {
		teams, err := a.client.Teams(ctx)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(teams, func(t api.Team) bool { return t.Name == query.Team }) {
			return api.Errorf(api.NotFound, "there is no team %q", query.Team).WithHint("List them with `paddock team ls`.")
		}
	}
	if query.Sandbox == "" {
		return nil
	}
	ever, err := a.client.Usage(ctx, api.UsageQuery{Sandbox: query.Sandbox})
	if err == nil && len(ever.Rows) == 0 {
		return api.Errorf(api.NotFound, "no sandbox %q is on record", query.Sandbox).WithHint("`paddock usage` lists those that are.")
	}
	return err
}
