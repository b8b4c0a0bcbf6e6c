package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/termsafe"
)

// The verdicts of a check.
const (
	checkOK     = "ok"
	checkWarned = "warn" // sandboxes work, with a gap
	checkFailed = "fail"
)

// check is one thing that doctor tried.
type check struct {
	Name   string `json:"name"`
	Status string `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// doctorReport is what `doctor --json` prints.
type doctorReport struct {
	OK     bool    `json:"ok"`
	Checks []check `json:"checks"`
	// Enforcement is missing if no sandbox started.
	Enforcement *api.Enforcement `json:"enforcement,omitempty"`
	Tiers       []api.Tier       `json:"tiers,omitempty"`
}

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Start a sandbox, and say what works on this machine",
		Long: `Start a real sandbox on a scratch project, try what you would rely on, and
remove it. Then try every isolation tier, and list what each can do. Each gap
comes with its fix. The status is 1 if a check of the default tier fails.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.doctor(cmd.Context()) },
	}
}

func (a *app) doctor(ctx context.Context) error {
	ctx, interrupted := catchInterrupt(ctx)
	exam := &examination{app: a}
	exam.run(ctx)
	if err := interrupted(); err != nil {
		return err
	}
	report := doctorReport{Checks: exam.checks, Tiers: exam.tiers}
	report.OK = !slices.ContainsFunc(exam.checks, func(c check) bool { return c.Status == checkFailed })
	if exam.sandbox != nil {
		report.Enforcement = &exam.sandbox.Enforcement
	}
	if err := a.printDoctorReport(report); err != nil {
		return err
	}
	if !report.OK {
		return exitStatus(statusFailed)
	}
	return nil
}

func (a *app) printDoctorReport(report doctorReport) error {
	if a.json {
		return a.printJSON(report)
	}
	const layout = "%-4s  %-10s  %s\n"
	for _, c := range report.Checks {
		fmt.Fprintf(a.stdout, layout, c.Status, c.Name, termsafe.Block(c.Detail))
		if c.Fix != "" {
			fmt.Fprintf(a.stdout, layout, "", "", termsafe.Block(c.Fix))
		}
	}
	return a.printTiers(report.Tiers)
}
