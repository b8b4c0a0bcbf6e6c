package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
)

func (a *app) sandboxCommands() []*cobra.Command {
	return []*cobra.Command{a.listCommand(), a.inspectCommand(), a.stopCommand(), a.startCommand(), a.removeCommand()}
}

func (a *app) stopCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "stop ID",
		Short: "End a sandbox's processes and keep its files",
		Long: `End a sandbox's processes and keep its files. A stopped sandbox uses only disk.
You can still diff and apply it, and any command that needs it starts it again.`,
		Example: "  paddock stop dev",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.changeState(cmd.Context(), "Stopping", args[0], a.client.Stop)
		},
	}
}

func (a *app) startCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "start ID",
		Short:   "Start a stopped or crashed sandbox again",
		Long:    "Start a stopped or crashed sandbox again, with its files and none of its old processes.",
		Example: "  paddock start dev",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.changeState(cmd.Context(), "Starting", args[0], a.client.Start)
		},
	}
}

func (a *app) changeState(ctx context.Context, doing, ref string, change func(context.Context, string) (*api.Sandbox, error)) error {
	progress := a.startProgress(doing + " " + ref)
	sandbox, err := change(ctx, ref)
	progress.done()
	if err != nil || !a.json {
		return err
	}
	return a.printJSON(sandbox)
}

func (a *app) removeCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:        "rm [flags] ID...",
		Aliases:    []string{"remove"},
		SuggestFor: []string{"delete", "destroy"},
		Short:      "Remove sandboxes",
		Long:       "Remove sandboxes, with their processes and files. One that holds unapplied work is kept, unless you force it.",
		Example: `  paddock rm dev
  paddock rm --force dev           # and throw its changes away
  paddock rm $(paddock ls -q)      # all that hold no unapplied work`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, refs []string) error {
			return a.removeEach(cmd.Context(), refs, ofSandbox, func(ctx context.Context, ref string) error { return a.client.Remove(ctx, ref, force) })
		},
	}
	cmd.Flags().BoolVarP(&force, "force", "f", false, "remove it even if it holds unapplied work")
	return cmd
}

// nameOrID is what to call a sandbox when talking to the user.
func nameOrID(sandbox *api.Sandbox) string {
	if sandbox.Name != "" {
		return sandbox.Name
	}
	return sandbox.ID
}
