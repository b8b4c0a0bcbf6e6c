package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
)

func (a *app) savingCommands() []*cobra.Command {
	return []*cobra.Command{a.pauseCommand(), a.resumeCommand(), a.forkCommand(), a.snapshotCommand(), a.rollbackCommand(), a.archiveCommand()}
}

func (a *app) pauseCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "pause ID",
		Short: "Save a sandbox's memory to disk, and free it",
		Long: `Save a sandbox's memory to disk, and free it. Its processes, terminals and
listening ports come back as they were, as soon as a command, a copy or a
connection needs them. An idle sandbox is paused by itself: see --idle.`,
		Example: "  paddock pause dev",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.changeState(cmd.Context(), "Pausing", args[0], a.client.Pause)
		},
	}
}

func (a *app) resumeCommand() *cobra.Command {
	return &cobra.Command{
		Use:        "resume ID",
		SuggestFor: []string{"wake", "unpause"},
		Short:      "Wake a paused sandbox",
		Long:       "Wake a paused, frozen or archived sandbox now. Any command that needs it does the same.",
		Example:    "  paddock resume dev",
		Args:       cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.changeState(cmd.Context(), "Waking", args[0], a.resume)
		},
	}
}

func (a *app) forkCommand() *cobra.Command {
	var request api.ForkRequest
	cmd := &cobra.Command{
		Use:        "fork [flags] ID",
		SuggestFor: []string{"clone"},
		Short:      "Make running copies of a sandbox, and print their ids",
		Long: `Make running copies of a sandbox, with its memory, processes and files, and print
one id a line. The original goes on. From then on, nothing is shared but --share paths.`,
		Example: `  paddock fork dev
  paddock fork -n 10 --files-only dev`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return a.fork(cmd.Context(), args[0], request) },
	}
	cmd.Flags().IntVarP(&request.Count, "count", "n", 1, fmt.Sprintf("make `N` copies, up to %d", api.MaxForks))
	cmd.Flags().BoolVar(&request.FilesOnly, "files-only", false, "leave out the memory and processes")
	return cmd
}

func (a *app) fork(ctx context.Context, ref string, request api.ForkRequest) error {
	if request.Count < 1 {
		return badUsage{api.Errorf(api.Invalid, "-n must be from 1 to %d", api.MaxForks)}
	}
	progress := a.startProgress("Forking " + ref)
	forks, err := a.client.Fork(ctx, ref, request)
	progress.done()
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(forks)
	}
	for _, fork := range forks {
		fmt.Fprintln(a.stdout, fork.ID)
	}
	return nil
}

func (a *app) snapshotCommand() *cobra.Command {
	var request api.SnapshotRequest
	cmd := &cobra.Command{
		Use:   "snapshot [flags] ID NAME",
		Short: "Keep a sandbox's memory and files under a name",
		Long: `Keep a sandbox's memory, processes and files under a name. The sandbox goes on.
Start from the snapshot with --image NAME, or return to it with "paddock rollback".`,
		Example: `  paddock snapshot dev ready
  paddock create --image ready
  paddock snapshot ls`,
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Name = args[1]
			progress := a.startProgress("Saving " + args[0])
			snapshot, err := a.client.Snapshot(cmd.Context(), args[0], request)
			progress.done()
			if err != nil || !a.json {
				return err
			}
			return a.printJSON(snapshot)
		},
	}
	cmd.Flags().BoolVar(&request.FilesOnly, "files-only", false, "leave out the memory and processes")
	cmd.AddCommand(a.snapshotExportCommand(), a.snapshotImportCommand())
	cmd.AddCommand(&cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List snapshots, newest first", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.listSnapshots(cmd.Context()) },
	}, &cobra.Command{
		Use: "rm NAME...", Aliases: []string{"remove"}, Short: "Remove snapshots; what began from them is not harmed",
		Args: cobra.MinimumNArgs(1), ValidArgsFunction: completeSnapshots,
		RunE: func(cmd *cobra.Command, names []string) (outcome error) {
			for _, name := range names {
				if err := a.client.RemoveSnapshot(cmd.Context(), name); err != nil {
					a.report(err)
					outcome = exitStatus(statusFailed)
				}
			}
			return outcome
		},
	})
	return cmd
}

func (a *app) listSnapshots(ctx context.Context) error {
	snapshots, err := a.client.Snapshots(ctx)
	switch {
	case err != nil:
		return err
	case a.json:
		return a.printJSON(snapshots)
	case len(snapshots) == 0:
		a.sayf("there are no snapshots. Make one with `paddock snapshot ID NAME`.")
		return nil
	}
	rows := [][]string{{"NAME", "SANDBOX", "IMAGE", "MEMORY", "CREATED", "WORKSPACE"}}
	for _, s := range snapshots {
		memory, folder := "-", "-"
		if s.MemoryBytes > 0 {
			memory = formatBytes(s.MemoryBytes)
		}
		if s.Workspace != nil {
			folder = cmp.Or(string(s.Workspace.Folder), "(imported)")
		}
		rows = append(rows, []string{s.Name, s.Sandbox, s.Image, memory, humanize.Time(s.CreatedAt), folder})
	}
	return a.printColumns(rows)
}

func (a *app) rollbackCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rollback ID NAME",
		Short: "Return a sandbox to a snapshot",
		Long: `Return a sandbox to a snapshot. Its present files and processes are discarded,
unapplied work included. It keeps its name, limits, environment and network rules.`,
		Example: "  paddock rollback dev ready",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.changeState(cmd.Context(), "Rolling back", args[0], func(ctx context.Context, ref string) (*api.Sandbox, error) {
				return a.client.Rollback(ctx, ref, args[1])
			})
		},
	}
}

// isSnapshot leaves any failure for the call that uses the image to report.
func (a *app) isSnapshot(ctx context.Context, image string) bool {
	if image == "host" {
		return false
	}
	_, err := a.client.InspectSnapshot(ctx, image)
	return err == nil
}
