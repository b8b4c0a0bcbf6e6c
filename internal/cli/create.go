package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
)

func (a *app) createSubcommand() *cobra.Command {
	var flags sandboxFlags
	cmd := &cobra.Command{
		Use:        "create [flags]",
		SuggestFor: []string{"new"},
		Short:      "Start a sandbox and print its id",
		Long: `Start a sandbox and print its id. It runs until you stop or remove it.
It has no workspace unless you give --workspace.`,
		Example: `  paddock create --name dev --workspace .
  paddock exec dev -- make test
  id=$(paddock create --memory 512M --timeout 1h)`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.create(cmd.Context(), &flags) },
	}
	flags.register(cmd, false)
	return cmd
}

func (a *app) create(ctx context.Context, flags *sandboxFlags) error {
	settings, err := a.settings(flags)
	if err != nil {
		return err
	}
	workspace, err := chooseWorkspace(settings, flags.given, "")
	if err != nil {
		return err
	}
	request, err := a.createRequest(flags.name, settings)
	if err != nil {
		return err
	}
	agent, err := chooseProfile(settings, nil)
	if err != nil {
		return err
	}
	sandbox, err := a.createFor(ctx, agent, flags.given, request, workspace)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(sandbox)
	}
	_, err = fmt.Fprintln(a.stdout, sandbox.ID)
	return err
}

// chooseWorkspace returns nil for no workspace. Folder is the one to use when none was named.
func chooseWorkspace(settings, given config.Settings, folder string) (*workspaceOptions, error) {
	if settings.Has(config.Workspace) {
		folder = settings.Get(config.Workspace)
	}
	if folder == "" || settings.Bool(config.NoWorkspace) {
		for _, key := range []*config.Key{config.Workspace, config.Mount, config.Include, config.Exclude} {
			if given.Has(key) {
				return nil, badUsage{api.Errorf(api.Invalid, "--%s has no use in a sandbox with no workspace", key.Name).
					WithHint("Name the folder with --workspace DIR, and leave out --no-workspace.")}
			}
		}
		return nil, nil
	}
	options := &workspaceOptions{Folder: folder, Include: settings.All(config.Include), Exclude: settings.All(config.Exclude)}
	if mode := settings.Get(config.Mount); mode != "off" {
		options.Mount = mode
	}
	return options, nil
}

// createSandbox copies the workspace in and starts the sandbox. If it fails or
// is interrupted, there is no sandbox.
func (a *app) createSandbox(ctx context.Context, request api.CreateRequest, workspace *workspaceOptions) (*api.Sandbox, error) {
	if a.vet != nil {
		if err := a.vet(ctx, &request, workspace); err != nil {
			return nil, err
		}
	}
	interruptible, interrupted := catchInterrupt(ctx)
	sandbox, err := a.prepareAndCreate(interruptible, request, workspace)
	if err == nil {
		a.abandoned = sandbox.ID // if any of the rest fails
		sandbox, err = a.postCreate(interruptible, sandbox)
	}
	stopped := interrupted()
	if stopped == nil {
		return sandbox, err
	}
	if sandbox != nil {
		if err := a.client.Remove(context.WithoutCancel(ctx), sandbox.ID, true); err != nil {
			a.report(err)
		}
	}
	return nil, stopped
}

func (a *app) prepareAndCreate(ctx context.Context, request api.CreateRequest, workspace *workspaceOptions) (*api.Sandbox, error) {
	if err := a.checkForRemote(request, workspace); err != nil {
		return nil, err
	}
	if err := a.prepareSecrets(ctx, &request); err != nil {
		return nil, err
	}
	if err := a.ensureImage(ctx, request.Image); err != nil {
		return nil, err
	}
	if workspace != nil {
		if err := a.prepareWorkspace(ctx, *workspace, &request); err != nil {
			return nil, err
		}
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if request.Setup != nil {
		return a.createWithSetup(ctx, request)
	}
	progress := a.startProgress("Starting the sandbox")
	defer progress.done()
	lingering, done := linger(ctx)
	defer done()
	return a.client.Create(lingering, request)
}

// catchInterrupt turns the first Ctrl-C, or the like, into the end of a context;
// a second one ends the program. The function ends the watch, and returns the
// status to exit with if a signal came.
func catchInterrupt(parent context.Context) (context.Context, func() error) {
	ctx, cancel := context.WithCancel(parent)
	signals := make(chan os.Signal, 1)
	for _, each := range []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(each) { // as under nohup
			signal.Notify(signals, each)
		}
	}
	outcome := make(chan error, 1)
	go func() {
		number, caught := (<-signals).(syscall.Signal)
		signal.Stop(signals)
		cancel()
		if caught {
			outcome <- exitStatus(api.StatusSignalBase + int(number))
		}
		close(outcome)
	}()
	return ctx, func() error {
		signal.Stop(signals)
		close(signals)
		return <-outcome
	}
}
