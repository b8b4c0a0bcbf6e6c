package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/profile"
	"github.com/paddock-sandbox/paddock/internal/termsafe"
)

// timeoutGrace is how long a guest has to end a command that has timed out,
// before the whole sandbox is stopped from outside.
const timeoutGrace = 5 * time.Second

// commandKeys are the settings that apply to a command, and so to a sandbox that exists already.
var commandKeys = []*config.Key{config.Env, config.EnvFile, config.Timeout, config.User, config.Workdir, config.ExposeKeys, config.Allow, config.Deny, config.Agent}

type runFlags struct {
	sandboxFlags
	command               commandOptions
	remove, reuse, detach bool
	output                string
	untrusted             bool
}

// job is one use of `paddock run`.
type job struct {
	*app
	*runFlags
	sandbox *api.Sandbox
	// wasRunning is set if --continue found the sandbox with its processes.
	wasRunning bool
	// continuedAt is when --continue took the sandbox up.
	continuedAt time.Time
	agent       *profile.Profile // nil unless a coding agent is meant
}

func (a *app) runSubcommand() *cobra.Command {
	var flags runFlags
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Run a command in a new sandbox, on a copy of this folder",
		Long: `Run a command in a new sandbox, with a copy of this folder at /workspace.

If files changed, the sandbox is stopped and kept for diff and apply. If not, it
is removed. One with a --name, or one that you --detach, goes on running.

The exit status is the command's; or 124 after --timeout, 125 if Paddock itself
fails, 126 or 127 if the command cannot be run, and 128+N after signal N.
Defaults for the flags can go in paddock.toml: see "paddock config".`,
		Example: `  paddock run -- make test
  paddock run --memory 2G --timeout 10m -e CI=1 -- npm test
  paddock run --continue -- bash        # pick up where the last run ended
  paddock run --mount -- gofmt -w .     # work on the folder itself`,
		RunE: func(cmd *cobra.Command, argv []string) error {
			j := &job{app: a, runFlags: &flags}
			if cmd.Flags().Changed("output") {
				return j.runThrowaway(cmd.Context(), argv)
			}
			if err := flags.check(argv); err != nil {
				return badUsage{err}
			}
			return j.run(cmd.Context(), argv)
		},
	}
	flags.register(cmd, true)
	set := cmd.Flags()
	set.SetInterspersed(false)
	set.BoolVar(&flags.remove, "rm", false, "remove the sandbox afterwards, even if files changed")
	set.BoolVarP(&flags.reuse, "continue", "c", false, "use this folder's latest sandbox, with your newer edits synced in")
	set.BoolVarP(&flags.detach, "detach", "d", false, "leave the command running, and print the sandbox's id")
	set.StringVar(&flags.output, "output", "", "ask nothing, write changes.patch, egress.jsonl and result.json to `DIR`, and keep no sandbox")
	set.BoolVar(&flags.untrusted, "untrusted", false, "for a stranger's input: ignore paddock.toml, and refuse readable secrets and ways to publish")
	flags.command.registerTerminal(set)
	return cmd
}

func (f *runFlags) check(argv []string) error {
	invalid := func(message, hint string) error { return api.Errorf(api.Invalid, "%s", message).WithHint("%s", hint) }
	switch {
	case len(argv) == 0:
		return invalid("run needs a command", "For example `paddock run -- make test`, or `paddock run -- bash` for a shell.")
	case f.given.Has(config.Mount) && slices.Contains(config.Mount.Choices, argv[0]):
		return invalid("--mount takes its value after an equals sign", "Write --mount="+argv[0]+".")
	case f.command.terminal && f.command.noTerminal:
		return invalid("--tty and --no-tty cannot be used together", "Leave both out, and Paddock chooses.")
	case f.remove && f.detach:
		return invalid("--rm and --detach cannot be used together", "Remove the sandbox later, with `paddock rm`.")
	case f.output != "" && (f.reuse || f.detach):
		return invalid("--output cannot be used with --continue or --detach", "It waits for the command, and removes the sandbox.")
	case f.output != "" && f.given.Get(config.OnTimeout) == api.OnTimeoutPause:
		return invalid("--output cannot be used with --on-timeout pause", "It removes the sandbox, so nothing could resume it.")
	case f.untrusted && f.reuse:
		return invalid("--untrusted and --continue cannot be used together", "An earlier sandbox may hold what --untrusted refuses. Start a new one.")
	case f.reuse && f.name != "":
		return invalid("--continue and --name cannot be used together", "To run a command in a sandbox by name: paddock exec "+f.name+" -- "+strings.Join(argv, " "))
	}
	for _, setting := range f.given {
		if f.reuse && !slices.Contains(commandKeys, setting.Key) {
			return invalid(setting.Source()+" cannot change a sandbox that exists already", "Leave out either it or --continue.")
		}
	}
	return nil
}

// obtain reads the settings, and makes or finds the sandbox.
func (j *job) obtain(ctx context.Context, argv []string) error {
	if j.untrusted {
		j.noProjectConfig = true
		j.vet = func(ctx context.Context, request *api.CreateRequest, workspace *workspaceOptions) error {
			return j.confine(ctx, argv, request, workspace)
		}
	}
	settings, err := j.settings(&j.sandboxFlags)
	if err == nil && j.untrusted {
		err = j.checkLinks(settings)
	}
	if err != nil {
		return err
	}
	j.command.user, j.command.workdir = settings.Get(config.User), settings.Get(config.Workdir)
	j.command.timeout = settings.Duration(config.Timeout)
	if j.agent, err = chooseProfile(settings, argv); err != nil {
		return err
	}
	if j.reuse {
		return j.continueSandbox(ctx, settings)
	}
	return j.newSandbox(ctx, settings)
}

func (j *job) run(ctx context.Context, argv []string) error {
	err := j.obtain(ctx, argv)
	if err != nil {
		return err
	}
	argv = j.startAgent(argv)
	var outcome runReport
	if j.detach {
		outcome, err = j.spawn(ctx, argv)
	} else {
		outcome, err = j.await(ctx, argv)
	}
	if err != nil {
		j.report(err)
		outcome.Status = statusPaddockFailed
	}
	if outcome.Process == "" && !errors.Is(err, errConnectionLost) {
		j.conclude(ctx, outcome)
	}
	return statusOrError(outcome.Status, nil)
}

func (j *job) newSandbox(ctx context.Context, settings config.Settings) error {
	folder, err := currentFolder()
	if err != nil {
		return err
	}
	if j.isSnapshot(ctx, settings.Get(config.Image)) {
		folder = "" // it has a workspace of its own, or none
	}
	workspace, err := chooseWorkspace(settings, j.given, folder)
	if err != nil {
		return err
	}
	request, err := j.createRequest(j.name, settings)
	if err != nil {
		return err
	}
	// The timeout is this command's, and must not stop the sandbox each time it
	// is used later. But no one stays to watch over a detached command.
	if request.OnTimeout == api.OnTimeoutPause {
		j.command.timeout = 0 // the sandbox's timeout pauses it, and the command lives on
	} else if !j.detach {
		request.Limits.TimeoutMS = 0
	}
	j.sandbox, err = j.createFor(ctx, j.agent, j.given, request, workspace)
	return err
}

func (j *job) continueSandbox(ctx context.Context, settings config.Settings) (err error) {
	if j.command.env, err = j.environment(settings); err != nil {
		return err
	}
	if j.sandbox, err = j.latestSandbox(ctx); err != nil {
		return err
	}
	j.continuedAt = time.Now()
	if err = j.continueSecrets(ctx, settings); err != nil {
		return err
	}
	if err = checkContinuedAgent(j.agent, j.sandbox); err != nil {
		return err
	}
	j.wasRunning = j.sandbox.HasProcesses()
	if err = j.continueRules(ctx, settings); err != nil {
		return err
	}
	if err = j.syncSandbox(ctx, j.sandbox); err != nil && !j.wasRunning {
		_, _ = j.client.Stop(ctx, j.sandbox.ID) // the sync's failure is the one to report
	}
	return err
}

// await runs the command to its end.
func (j *job) await(ctx context.Context, argv []string) (runReport, error) {
	timeout := j.command.timeout
	if timeout > 0 {
		// The guest keeps the timeout, but root in the guest could undo that.
		backstop := time.AfterFunc(timeout+timeoutGrace, func() { _, _ = j.client.Stop(ctx, j.sandbox.ID) })
		defer backstop.Stop()
	}
	defer j.announcePorts(ctx)()
	began := time.Now()
	status, err := j.runCommand(ctx, j.sandbox.ID, argv, j.command)
	if timeout > 0 && time.Since(began) >= timeout+timeoutGrace && status != api.StatusTimedOut && !j.isRunning(ctx) {
		j.sayf("timed out after %s; the sandbox was stopped", timeout)
		status, err = api.StatusTimedOut, nil
	}
	return runReport{Sandbox: j.sandbox.ID, Status: status}, err
}

func (j *job) isRunning(ctx context.Context) bool {
	sandbox, err := j.client.Inspect(ctx, j.sandbox.ID)
	return err == nil && sandbox.State == api.Running
}

// spawn starts the command and leaves it. The report names a process if there is one.
func (j *job) spawn(ctx context.Context, argv []string) (runReport, error) {
	outcome := runReport{Sandbox: j.sandbox.ID}
	command := j.command.command(argv)
	if j.command.terminal {
		command.Terminal = &api.Terminal{TerminalSize: j.terminalSize()}
	}
	process, err := j.client.Spawn(ctx, j.sandbox.ID, command)
	if err != nil {
		return outcome, err
	}
	if process.PID == 0 && process.Exit != nil {
		j.sayf("%s", termsafe.Line(process.Exit.Reason))
		outcome.Status = process.Exit.Status
		return outcome, nil
	}
	outcome.Process, outcome.Kept = process.ID, true
	if j.json {
		return outcome, j.printJSON(outcome)
	}
	j.sayf("started; `paddock logs -f %s %s` follows its output", nameOrID(j.sandbox), termsafe.Line(process.ID))
	_, err = fmt.Fprintln(j.stdout, j.sandbox.ID)
	return outcome, err
}
