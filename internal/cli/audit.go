package cli

import (
	"cmp"
	"encoding/json"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
)

func (a *app) auditCommand() *cobra.Command {
	var query api.AuditQuery
	var since time.Duration
	cmd := &cobra.Command{
		Use:     "audit [flags]",
		Short:   "Show who changed what, oldest first",
		Example: "  paddock audit --team research --since 24h\n  paddock audit -n 0 --json     # all of it, one object a line",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if since != 0 {
				query.Since = time.Now().Add(-since.Abs())
			}
			events, err := a.client.Audit(cmd.Context(), query)
			if err != nil {
				return err
			}
			return a.printAudit(events)
		},
	}
	cmd.Flags().StringVar(&query.Team, "team", "", "only what was done with the keys of `TEAM`")
	cmd.Flags().DurationVar(&since, "since", 0, "only the last `DURATION`, such as 30m or 24h")
	cmd.Flags().IntVarP(&query.Limit, "limit", "n", 100, "only the latest `N` entries; 0 for all")
	return cmd
}

func (a *app) printAudit(events []api.AuditEvent) error {
	if a.json {
		encoder := json.NewEncoder(a.stdout)
		for _, event := range events {
			if err := encoder.Encode(event); err != nil {
				return err
			}
		}
		return nil
	}
	if len(events) == 0 {
		a.sayf("no changes are on record")
		return nil
	}
	rows := [][]string{{"TIME", "TEAM", "KEY", "FROM", "STATUS", "REQUEST", "SUBJECT"}}
	for _, e := range events {
		rows = append(rows, []string{
			e.Time.Local().Format(time.DateTime), cmp.Or(e.Team, "-"), cmp.Or(e.Key, "-"), e.Remote,
			strconv.Itoa(e.Status), e.Method + " " + e.Path, cmp.Or(e.Subject, "-"),
		})
	}
	return a.printColumns(rows)
}
