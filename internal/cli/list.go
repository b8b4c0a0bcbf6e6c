package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/termsafe"
)

func (a *app) listCommand() *cobra.Command {
	var quiet bool
	cmd := &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List sandboxes, newest first",
		Example: `  paddock ls
  paddock ls --json | jq -r '.[] | select(.state == "running") | .id'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			sandboxes, err := a.client.List(cmd.Context())
			if err != nil {
				return err
			}
			return a.printSandboxes(sandboxes, quiet)
		},
	}
	cmd.Flags().BoolVarP(&quiet, "quiet", "q", false, "print only the ids")
	return cmd
}

func (a *app) printSandboxes(sandboxes []api.Sandbox, quiet bool) error {
	if a.json {
		return a.printJSON(append([]api.Sandbox{}, sandboxes...)) // an array even when there are none
	}
	var rows [][]string
	if !quiet {
		if len(sandboxes) == 0 {
			a.sayf("there are no sandboxes. Make one with `paddock run -- COMMAND` or `paddock create`.")
			return nil
		}
		rows = append(rows, []string{"ID", "NAME", "STATE", "ISOLATION", "IMAGE", "CREATED", "WORKSPACE"})
	}
	for _, s := range sandboxes {
		row := []string{s.ID, cmp.Or(s.Name, "-"), string(s.State), s.Isolation, s.Image, humanize.Time(s.CreatedAt), "-"}
		if s.Waiting {
			row[2] += " (" + s.Reason + ")"
		}
		if s.Workspace != nil {
			row[len(row)-1] = cmp.Or(string(s.Workspace.Folder), "(imported)")
		}
		if s.Node != "" {
			row[2] += " (on " + s.Node + ")"
		}
		if quiet {
			row = row[:1]
		}
		rows = append(rows, row)
	}
	return a.printColumns(rows)
}

// printColumns lines up rows of any text on stdout.
func (a *app) printColumns(rows [][]string) error {
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = termsafe.Line(cell)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

func (a *app) inspectCommand() *cobra.Command {
	return &cobra.Command{
		Use:        "inspect ID",
		SuggestFor: []string{"show", "info", "describe"},
		Short:      "Describe a sandbox, its limits and what enforces them",
		Example: `  paddock inspect dev
  paddock inspect --json dev | jq .enforcement`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			sandbox, err := a.client.Inspect(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(sandbox)
			}
			return a.printColumns(sandboxFacts(sandbox))
		},
	}
}

func sandboxFacts(s *api.Sandbox) (rows [][]string) {
	add := func(name, value string) {
		if value != "" {
			rows = append(rows, []string{name, value})
		}
	}
	add("ID", s.ID)
	add("Name", s.Name)
	add("State", string(s.State))
	add("Reason", s.Reason)
	add("Notice", s.Notice)
	if stored := s.Archive; stored != nil {
		add("Archived", fmt.Sprintf("%s: %s, %s", describeTime(stored.At), archiveHolds(*stored), formatBytes(stored.Bytes)))
	}
	add("Copy of", s.Parent)
	for _, key := range slices.Sorted(maps.Keys(s.Labels)) {
		add("Label", key+"="+s.Labels[key])
	}
	add("Isolation", s.Isolation)
	add("Image", s.Image)
	add("Digest", s.ImageDigest)
	add("Created", describeTime(s.CreatedAt))
	if s.OnTimeout == api.OnTimeoutPause {
		add("Pauses", describeTime(s.ExpiresAt))
	} else {
		add("Stops", describeTime(s.ExpiresAt))
	}
	if s.IdleMS > 0 {
		add("Idle", fmt.Sprintf("pauses after %s", time.Duration(s.IdleMS)*time.Millisecond))
	}
	if s.Workspace != nil && s.Workspace.Base != "" {
		add("Workspace", "a copy of "+cmp.Or(string(s.Workspace.Folder), "a folder elsewhere, which was imported"))
	} else if s.Workspace != nil {
		add("Workspace", "the live folder "+string(s.Workspace.Folder))
	}
	for _, share := range s.Shares {
		access := "read-only"
		if share.Writable {
			access = "writable"
		}
		add("Share", fmt.Sprintf("%s at %s, %s", share.Source, share.Target, access))
	}
	for _, mount := range s.Volumes {
		add("Volume", describeMount(mount))
	}
	for _, limit := range limitFacts(s) {
		add(limit.name, limit.String())
	}
	return append(rows, networkFacts(s.Network)...)
}

func describeTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return fmt.Sprintf("%s (%s)", t.Local().Format(time.DateTime), humanize.Time(t))
}

// limitFact is one limit of a sandbox.
type limitFact struct{ name, amount, enforcer string }

func limitFacts(s *api.Sandbox) []limitFact {
	return []limitFact{
		{"CPUs", strconv.FormatFloat(s.Limits.CPUs, 'f', -1, 64), s.Enforcement.CPUs},
		{"Memory", formatBytes(s.Limits.MemoryBytes), s.Enforcement.Memory},
		{"Disk", formatBytes(s.Limits.DiskBytes), s.Enforcement.Disk},
		{"Processes", strconv.Itoa(s.Limits.Processes), s.Enforcement.Processes},
	}
}

func (l limitFact) String() string {
	if l.enforcer == "" {
		return "not enforced"
	}
	return fmt.Sprintf("%s, enforced by: %s", l.amount, l.enforcer)
}
