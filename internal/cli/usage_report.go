package cli

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/termsafe"
)

func (a *app) usageCommand() *cobra.Command {
	var period periodFlags
	var by []string
	var asCSV bool
	cmd := &cobra.Command{
		Use:        "usage [flags] [ID]",
		SuggestFor: []string{"stats", "top", "meter"},
		Short:      "Show the time, CPU, memory, disk and traffic that sandboxes have used",
		Long: `Shows what sandboxes have used, as measured on the host. Those that were removed
count too. Days are in UTC. JSON and CSV have every figure, unrounded.`,
		Example: `  paddock usage                          # the last 30 days, by sandbox
  paddock usage --by team,day --csv
  paddock usage --by label:project --since 2026-12-01`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			query, err := period.query(args)
			if err != nil {
				return err
			}
			if asCSV && a.json {
				return badUsage{api.Errorf(api.Invalid, "choose one of --csv and --json")}
			}
			if query.By, err = a.groupings(cmd, query, by); err != nil {
				return err
			}
			report, err := a.client.Usage(cmd.Context(), query)
			if api.IsKind(err, api.Invalid) {
				return badUsage{err}
			}
			if err == nil && len(report.Rows) == 0 {
				err = a.checkKnown(cmd.Context(), query)
			}
			switch {
			case err != nil:
				return err
			case a.json:
				return a.printJSON(report)
			case asCSV:
				return a.printUsageCSV(report)
			}
			return a.printUsage(report)
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().StringSliceVar(&by, "by", nil, "group by `WHAT`: any of sandbox (the default), team, day, label and label:KEY")
	cmd.Flags().BoolVar(&asCSV, "csv", false, "print the result as CSV")
	period.register(cmd)
	return cmd
}

// groupings turns a bare "label" into each key that is in use.
func (a *app) groupings(cmd *cobra.Command, query api.UsageQuery, words []string) (by []string, _ error) {
	for _, word := range words {
		if word = strings.TrimSpace(word); word != "label" {
			by = append(by, word)
			continue
		}
		all, err := a.client.Usage(cmd.Context(), query)
		if err != nil {
			return nil, err
		}
		keys := map[string]bool{}
		for _, row := range all.Rows {
			for key := range row.Labels {
				keys[api.ByLabel+key] = true
			}
		}
		if len(keys) == 0 {
			a.sayf("no sandbox has a label. Give one with `paddock run --label KEY=VALUE`.")
			keys[api.ByLabel+"label"] = true
		}
		by = append(by, slices.Sorted(maps.Keys(keys))...)
	}
	return by, nil
}

// groupCells returns the names of the columns that say which group a row is, and the row's values.
func groupCells(by []string, row api.UsageRow) (names, values []string) {
	for _, word := range by {
		switch word {
		case api.BySandbox:
			names, values = append(names, "sandbox", "name"), append(values, row.Sandbox, row.Name)
		case api.ByTeam:
			names, values = append(names, word), append(values, row.Team)
		case api.ByDay:
			names, values = append(names, word), append(values, row.Day)
		default:
			names, values = append(names, word), append(values, row.Labels[strings.TrimPrefix(word, api.ByLabel)])
		}
	}
	if !slices.Contains(by, api.BySandbox) {
		names, values = append(names, "sandboxes"), append(values, strconv.Itoa(row.Sandboxes))
	}
	return names, values
}

func (a *app) printUsage(report api.UsageReport) error {
	defer a.sayBudgets(report)
	if len(report.Rows) == 0 {
		a.sayf("no usage is on record for that time")
		return nil
	}
	names, _ := groupCells(report.By, api.UsageRow{})
	for i, name := range names {
		names[i] = strings.ToUpper(strings.TrimPrefix(name, api.ByLabel))
	}
	rows := [][]string{append(names, "RUNNING", "FROZEN", "ON DISK", "CPU", "MEMORY GiB-h", "PEAK MEMORY", "PEAK DISK", "SENT", "RECEIVED", "CHARGE")}
	for _, row := range append(report.Rows, report.Total) {
		_, cells := groupCells(report.By, row)
		for i := range cells {
			cells[i] = cmp.Or(cells[i], "-")
		}
		rows = append(rows, append(cells,
			formatSeconds(row.RunningSeconds), formatSeconds(row.FrozenSeconds), formatSeconds(row.PausedSeconds+row.StoppedSeconds),
			formatSeconds(row.CPUSeconds), formatSmall(row.MemoryGiBHours), formatBytes(row.PeakMemoryBytes), formatBytes(row.PeakDiskBytes),
			formatBytes(row.SentBytes), formatBytes(row.ReceivedBytes), formatSmall(row.Charge)))
	}
	if rows[len(rows)-1][0] = "total"; len(report.Rows) == 1 {
		rows = rows[:2]
	}
	if !report.Priced && report.Total.Charge == 0 {
		for i, row := range rows {
			rows[i] = row[:len(row)-1]
		}
	}
	return a.printColumns(rows)
}

func (a *app) sayBudgets(report api.UsageReport) {
	for _, budget := range report.Budgets {
		outcome := ""
		if budget.Exhausted {
			outcome = ", so its sandboxes are paused"
		} else if !report.Priced {
			outcome = ", and will spend no more, since the daemon has no rates"
		}
		a.sayf("team %s has spent %s of this month's budget of %g%s", budget.Team, formatSmall(budget.Spent), budget.Amount, outcome)
	}
}

func formatSeconds(seconds float64) string {
	switch {
	case seconds == 0:
		return "-"
	case seconds < 59.995:
		return fmt.Sprintf("%.2fs", seconds)
	case seconds < 3600:
		return time.Duration(seconds * float64(time.Second)).Round(time.Second).String()
	}
	return fmt.Sprintf("%.1fh", seconds/3600)
}

// formatSmall keeps two decimals, or as many as show two digits of a small amount.
func formatSmall(n float64) string {
	decimals := 2
	for limit := 0.1; n > 0 && n < limit && decimals < 8; limit /= 10 {
		decimals++
	}
	return strconv.FormatFloat(n, 'f', decimals, 64)
}

func (a *app) printUsageCSV(report api.UsageReport) error {
	out := csv.NewWriter(a.stdout)
	for i, row := range append([]api.UsageRow{{}}, report.Rows...) {
		names, cells := groupCells(report.By, row)
		for _, figure := range []struct {
			name  string
			value float64
		}{
			{"starting_seconds", row.StartingSeconds}, {"running_seconds", row.RunningSeconds}, {"frozen_seconds", row.FrozenSeconds},
			{"paused_seconds", row.PausedSeconds}, {"stopped_seconds", row.StoppedSeconds}, {"cpu_seconds", row.CPUSeconds},
			{"memory_gib_hours", row.MemoryGiBHours}, {"peak_memory_bytes", float64(row.PeakMemoryBytes)},
			{"allocated_cpu_hours", row.AllocatedCPUHours}, {"allocated_memory_gib_hours", row.AllocatedMemoryGiBHours},
			{"disk_gib_hours", row.DiskGiBHours}, {"peak_disk_bytes", float64(row.PeakDiskBytes)},
			{"sent_bytes", float64(row.SentBytes)}, {"received_bytes", float64(row.ReceivedBytes)}, {"charge", row.Charge},
		} {
			names, cells = append(names, figure.name), append(cells, strconv.FormatFloat(figure.value, 'f', -1, 64))
		}
		if i == 0 {
			cells = names
		}
		for j := range cells {
			cells[j] = spreadsheetText(cells[j])
		}
		if err := out.Write(cells); err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}

// formulaStart finds what a spreadsheet would take for the start of a formula: at the start of a
// cell, or after a semicolon, where one that is set up for another language splits the line.
var formulaStart = regexp.MustCompile(`(^|;)([\pZ"]*[-+=@＝＋－＠])`)

func spreadsheetText(text string) string {
	return formulaStart.ReplaceAllString(termsafe.Line(text), "$1'$2")
}
