package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/patch"
)

func (a *app) syncCommand() *cobra.Command {
	conflicts := resolutionFlag(api.ResolveFail)
	cmd := &cobra.Command{
		Use:        "sync [flags] [ID]",
		SuggestFor: []string{"push", "update"},
		Short:      "Send your newer edits and commits into a sandbox",
		Long: `Send the edits and commits that you have made since into a sandbox. Without ID,
they go to this folder's latest sandbox.

They are merged with the sandbox's own work; on a conflict nothing is changed.
Your folder is only read.`,
		Example: `  paddock sync
  paddock sync dev --conflicts markers    # let the agent settle any conflict`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var sandbox *api.Sandbox
			if len(args) == 0 {
				sandbox, err = a.latestSandbox(cmd.Context())
			} else {
				sandbox, err = a.client.Inspect(cmd.Context(), args[0])
			}
			if err != nil {
				return err
			}
			return a.syncAndReport(cmd.Context(), sandbox, api.Resolution(conflicts))
		},
	}
	cmd.Flags().Var(&conflicts, "conflicts", resolutionUsage)
	return cmd
}

func (a *app) syncAndReport(ctx context.Context, sandbox *api.Sandbox, resolution api.Resolution) error {
	if err := needCopy(sandbox); err != nil {
		return err
	}
	result, err := a.syncWith(ctx, sandbox, resolution)
	if err == nil && len(result.Files) == 0 {
		a.sayf("sandbox %s has all of your edits", nameOrID(sandbox))
	}
	if a.json && result != nil {
		if err := a.printJSON(result); err != nil {
			return err
		}
	}
	return err
}

// syncSandbox sends in the host's newer edits and commits, and is silent if
// there are none. It does nothing for a sandbox that has no copy.
func (a *app) syncSandbox(ctx context.Context, sandbox *api.Sandbox) error {
	if needCopy(sandbox) != nil {
		return nil
	}
	_, err := a.syncWith(ctx, sandbox, api.ResolveFail)
	return err
}

// syncWith returns a result whenever the daemon gave one, even with an error.
func (a *app) syncWith(ctx context.Context, sandbox *api.Sandbox, resolution api.Resolution) (*api.SyncResult, error) {
	if err := cmp.Or(needFolder(sandbox), a.client.CheckSync(sandbox.Workspace)); err != nil {
		return nil, err
	}
	if err := a.recoverApplies(ctx, string(sandbox.Workspace.Folder)); err != nil {
		return nil, err
	}
	// What stays out of the copy was said when the sandbox was made.
	base, _, err := a.uploadWorkspace(client.ForSandbox(ctx, sandbox.ID), sandbox.Workspace)
	if err != nil {
		return nil, err
	}
	progress := a.startProgress("Merging your edits")
	result, err := a.client.Sync(ctx, sandbox.ID, api.SyncRequest{Base: base, Conflicts: resolution})
	progress.done()
	if err != nil {
		return nil, err
	}
	if len(result.Conflicts) > 0 {
		return result, conflictError(result.Conflicts, "paddock sync "+nameOrID(sandbox), "Make the two sides agree. ")
	}
	if len(result.Files) > 0 {
		a.sayf("sent %s to sandbox %s:", patch.Count(len(result.Files), "change"), nameOrID(sandbox))
		a.sayFiles(result.Files)
	}
	return result, a.syncCommits(ctx, sandbox)
}
