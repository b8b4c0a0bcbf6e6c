package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
)

func (a *app) archiveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "archive ID",
		Short: "Move a sandbox to the bucket, and free its disk",
		Long: `Move a sandbox, with its memory and files, to the bucket that daemon.toml names.
Any command that needs it brings it back, and any host with the same bucket can
wake it. A sandbox that stays paused is archived by itself: see archive-after.`,
		Example: `  paddock archive dev
  paddock archive ls
  paddock archive wake dev      # on any host`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.changeState(cmd.Context(), "Archiving", args[0], a.client.Archive)
		},
	}
	cmd.AddCommand(a.archiveWakeCommand(), &cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List the bucket's sandboxes, from all hosts", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.listArchives(cmd.Context()) },
	}, &cobra.Command{
		Use: "rm ID...", Aliases: []string{"remove"}, Short: "Delete sandboxes from the bucket, with any unapplied work", Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, refs []string) (outcome error) {
			for _, ref := range refs {
				if err := a.client.DeleteArchive(cmd.Context(), ref); err != nil {
					a.report(err)
					outcome = exitStatus(statusFailed)
				}
			}
			return outcome
		},
	})
	return cmd
}

func registerAdoption(cmd *cobra.Command, request *api.AdoptRequest) {
	cmd.Flags().StringVar(&request.Name, "name", "", "call it `NAME` on its new host")
	cmd.Flags().BoolVar(&request.FilesOnly, "files-only", false, "leave behind its memory, processes, shares and volumes")
}

func (a *app) archiveWakeCommand() *cobra.Command {
	var request api.AdoptRequest
	cmd := &cobra.Command{
		Use: "wake [flags] ID", Short: "Wake here a sandbox that any host has archived", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.changeState(cmd.Context(), "Waking", args[0], func(ctx context.Context, ref string) (*api.Sandbox, error) {
				return a.wakeArchive(ctx, ref, request)
			})
		},
	}
	registerAdoption(cmd, &request)
	return cmd
}

func (a *app) wakeArchive(ctx context.Context, ref string, request api.AdoptRequest) (*api.Sandbox, error) {
	request.HostTools = toolsFor(a.client)
	sandbox, err := a.client.Adopt(ctx, ref, request)
	if err != nil {
		return nil, err
	}
	return a.client.Resume(ctx, sandbox.ID)
}

// resume also looks in the bucket, if this host has one and does not know the sandbox.
func (a *app) resume(ctx context.Context, ref string) (*api.Sandbox, error) {
	sandbox, err := a.client.Resume(ctx, ref)
	if !api.IsKind(err, api.NotFound) {
		return sandbox, err
	}
	if status, _ := a.client.DaemonStatus(ctx); status == nil || status.Bucket == "" {
		return nil, err
	}
	sandbox, archiveErr := a.wakeArchive(ctx, ref, api.AdoptRequest{})
	switch {
	case archiveErr == nil:
		return sandbox, nil
	case api.IsKind(archiveErr, api.NotFound):
		return nil, err
	}
	failure := api.AsError(archiveErr)
	if strings.Contains(failure.Hint, " --") {
		failure.Hint += " That is a flag of `paddock archive wake`."
	}
	return nil, failure
}

func (a *app) listArchives(ctx context.Context) error {
	archives, err := a.client.Archives(ctx)
	switch {
	case err != nil:
		return err
	case a.json:
		return a.printJSON(archives)
	case len(archives) == 0:
		a.sayf("the bucket has no sandboxes. Put one there with `paddock archive ID`.")
		return nil
	}
	rows := [][]string{{"ID", "NAME", "IMAGE", "HOLDS", "SIZE", "HOST", "ARCHIVED"}}
	for _, s := range archives {
		rows = append(rows, []string{s.ID, cmp.Or(s.Name, "-"), s.Image, archiveHolds(s.ArchiveInfo), formatBytes(s.Bytes), s.Host, humanize.Time(s.At)})
	}
	return a.printColumns(rows)
}

func archiveHolds(info api.ArchiveInfo) string {
	if info.Memory {
		return "memory and files"
	}
	return "files"
}
