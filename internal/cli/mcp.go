package cli

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/mcp"
	"github.com/paddock-sandbox/paddock/internal/mcp/local"
)

const (
	aboutDefault = "A tool that is given no sandbox uses the default one, which is made on first use."
	aboutGiven   = "A tool that is given no sandbox uses the user's own."
	aboutCopy    = " /workspace holds a copy of the user's project. Your changes reach the project only when the user runs `paddock apply`."
	aboutMount   = " /workspace is the user's project itself."
)

func (a *app) mcpCommand() *cobra.Command {
	var flags sandboxFlags
	cmd := &cobra.Command{
		Use:   "mcp [flags] [ID]",
		Short: "Give a model sandboxes, as an MCP server on stdio",
		Long: `Serve the Model Context Protocol on stdin and stdout. The model gets tools to run
commands and edit files in sandboxes, each with a copy of this folder at /workspace.

The flags set those sandboxes up, as they do for run. No tool changes them, applies
anything, or sees your other sandboxes. When the client leaves, a sandbox with
changes is kept for diff and apply, and the rest are removed.

With ID, the model works in that sandbox and its forks, and the sandbox stays.`,
		Example: `  claude mcp add paddock -- paddock mcp --allow @npm
  paddock mcp --workspace ~/src/app --memory 2G
  paddock mcp dev`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			backend := local.New(cmd.Context(), a.client)
			backend.Forward = a.forwardForModel
			options, err := a.setUpModel(cmd.Context(), backend, &flags, args)
			if err != nil {
				return err
			}
			return a.serveModel(cmd.Context(), backend, options)
		},
	}
	flags.register(cmd, false)
	_ = cmd.Flags().MarkHidden("name") // it exists
	return cmd
}

func (a *app) setUpModel(ctx context.Context, backend *local.Backend, flags *sandboxFlags, args []string) (mcp.Options, error) {
	switch {
	case flags.name != "":
		return mcp.Options{}, badUsage{api.Errorf(api.Invalid, "--name cannot name all of a model's sandboxes").
			WithHint("Make one with `paddock create --name %[1]s --workspace .`, and serve it with `paddock mcp %[1]s`.", flags.name)}
	case len(args) == 0:
		return a.sandboxesOnDemand(backend, flags)
	case len(flags.given) > 0:
		return mcp.Options{}, badUsage{api.Errorf(api.Invalid, "%s cannot change a sandbox that exists already", flags.given[0].Source())}
	}
	sandbox, err := a.client.Inspect(ctx, args[0])
	if err != nil {
		return mcp.Options{}, err
	}
	backend.Given = sandbox.ID
	options := mcp.Options{About: aboutGiven, Image: sandbox.Image, Given: true}
	if sandbox.Workspace != nil {
		options.About += aboutWorkspace(sandbox.Workspace.Base == "")
	}
	return options, nil
}

// sandboxesOnDemand reads the settings once, so that nothing written later can change them.
func (a *app) sandboxesOnDemand(backend *local.Backend, flags *sandboxFlags) (options mcp.Options, _ error) {
	settings, err := a.settings(flags)
	if err != nil {
		return options, err
	}
	options.About, options.Image = aboutDefault, settings.Get(config.Image)
	folder, err := currentFolder()
	if err != nil {
		return options, err
	}
	workspace, err := chooseWorkspace(settings, flags.given, folder)
	if err != nil {
		return options, err
	}
	if workspace != nil {
		options.About += aboutWorkspace(workspace.Mount != "")
	}
	agent, err := chooseProfile(settings, nil)
	if err != nil {
		return options, err
	}
	request, err := a.createRequest("", settings)
	if err != nil {
		return options, err
	}
	frozen, err := json.Marshal(request)
	backend.Make = func(ctx context.Context) (*api.Sandbox, error) {
		var request api.CreateRequest // a copy, since making a sandbox fills it in
		if err := json.Unmarshal(frozen, &request); err != nil {
			return nil, err
		}
		if !settings.Has(config.Workspace) && a.isSnapshot(ctx, request.Image) {
			return a.createFor(ctx, agent, flags.given, request, nil) // it has a workspace of its own, or none
		}
		return a.createFor(ctx, agent, flags.given, request, workspace)
	}
	return options, err
}

func aboutWorkspace(live bool) string {
	if live {
		return aboutMount
	}
	return aboutCopy
}

func (a *app) forwardForModel(ctx context.Context, listener *net.TCPListener, id string, port int) {
	a.serveForward(ctx, id, forward{Port: port, listener: listener}, a.report)
}

func (a *app) serveModel(ctx context.Context, backend *local.Backend, options mcp.Options) error {
	if isTerminalFile(a.stdin) {
		a.sayf("waiting for an MCP client on stdin. Give your client this command to start, or press Ctrl-C.")
	}
	// A client that leaves closes our pipes and soon sends SIGTERM. Neither may cut the clearing up short.
	signal.Ignore(syscall.SIGPIPE)
	serving, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	failure := mcp.Serve(serving, backend, options, a.stdin, a.stdout)
	made, err := backend.Release(ctx)
	var clearing sync.WaitGroup
	for _, sandbox := range made {
		clearing.Go(func() {
			if _, err := (&job{app: a, runFlags: &runFlags{}, sandbox: &sandbox}).keepOrRemove(ctx); err != nil {
				a.report(err)
			}
		})
	}
	clearing.Wait()
	if serving.Err() != nil || failure == nil {
		return err
	}
	return errors.Join(api.Errorf(api.Invalid, "the exchange with the MCP client broke off: %w", failure).
		WithHint("A client sends JSON-RPC on stdin, one message a line."), err)
}
