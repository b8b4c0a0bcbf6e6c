package cli

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/termsafe"
)

func (a *app) processCommands() []*cobra.Command {
	return []*cobra.Command{
		a.execCommand(), a.shellCommand(), a.copyCommand(),
		a.psCommand(), a.logsCommand(), a.attachCommand(), a.killCommand(),
		a.portCommand(), a.scheduleCommand(),
	}
}

// execFlags are the flags of exec and shell, as they were typed.
type execFlags struct {
	commandOptions
	variables     []string
	timeoutText   string
	detach, stdin bool
	exposeKeys    bool
}

func (f *execFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVarP(&f.user, "user", "u", "", "run as this `user[:group]`, by name or number (default \"user\")")
	flags.StringVarP(&f.workdir, "workdir", "w", "", "start in this `folder` of the sandbox")
	flags.StringArrayVarP(&f.variables, "env", "e", nil, "set `NAME=VALUE`, or pass on your own NAME")
	flags.BoolVar(&f.exposeKeys, config.ExposeKeys.Name, false, config.ExposeKeys.Usage)
	flags.StringVar(&f.timeoutText, "timeout", "", "end it, and all that it started, after this `duration` (status 124)")
	f.registerTerminal(flags)
}

func (a *app) execOptions(f *execFlags) (commandOptions, error) {
	opts := f.commandOptions
	if opts.terminal && opts.noTerminal {
		return opts, badUsage{api.Errorf(api.Invalid, "--tty and --no-tty cannot be used together")}
	}
	timeout, err := config.Timeout.Parse(cmp.Or(f.timeoutText, "0"), "")
	if err == nil {
		opts.timeout, err = time.ParseDuration(timeout)
	}
	if err != nil {
		return opts, badUsage{api.Errorf(api.Invalid, "--timeout: %w", err)}
	}
	for _, variable := range f.variables {
		if _, err := config.Env.Parse(variable, ""); err != nil {
			return opts, badUsage{api.Errorf(api.Invalid, "--env: %w", err)}
		}
		if strings.Contains(variable, "=") {
			opts.env = append(opts.env, variable)
		} else if value, ok := os.LookupEnv(variable); ok {
			opts.env = append(opts.env, variable+"="+value)
		} else {
			a.sayf("%s is not set here, so it is not passed on", variable)
		}
	}
	return opts, nil
}

func (a *app) execCommand() *cobra.Command {
	var flags execFlags
	cmd := &cobra.Command{
		Use:   "exec [flags] ID -- CMD...",
		Short: "Run a command in a sandbox",
		Long: `Run a command in a sandbox, which is started if need be.

The exit status is the command's; or 124 on a timeout, 125 if Paddock fails,
126 if the command cannot be run, 127 if it is not found, and 128+N on signal N.`,
		Example: `  paddock exec dev -- make test
  paddock exec --timeout 10m dev -- sh -c 'make && make check'
  paddock exec --user root dev -- chown user /opt
  paddock exec --detach dev -- npm run dev     # prints an id for logs, attach and kill`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			// Flags may also follow the id. They end at -- or at the command's first word.
			if err := cmd.Flags().Parse(args[1:]); err != nil {
				return badUsage{cmd.FlagErrorFunc()(cmd, err)}
			}
			if help, _ := cmd.Flags().GetBool("help"); help {
				return cmd.Help()
			}
			if cmd.Flags().NArg() == 0 {
				return badUsage{api.Errorf(api.Invalid, "exec needs a sandbox and a command")}
			}
			return a.exec(cmd, args[0], cmd.Flags().Args(), &flags)
		},
	}
	cmd.Flags().SetInterspersed(false)
	flags.register(cmd)
	cmd.Flags().BoolVarP(&flags.detach, "detach", "d", false, "leave it running, and print its process id")
	cmd.Flags().BoolVarP(&flags.stdin, "stdin", "i", false, "with --detach, keep its input open for attach")
	return cmd
}

func (a *app) shellCommand() *cobra.Command {
	flags := execFlags{commandOptions: commandOptions{shell: true}}
	cmd := &cobra.Command{
		Use:        "shell [flags] ID",
		Short:      "Open a shell in a sandbox",
		SuggestFor: []string{"ssh", "sh", "bash"},
		Example:    "  paddock shell dev\n  paddock shell --user root dev",
		Args:       cobra.ExactArgs(1),
		RunE:       func(cmd *cobra.Command, args []string) error { return a.exec(cmd, args[0], nil, &flags) },
	}
	flags.register(cmd)
	return cmd
}

func (a *app) exec(cmd *cobra.Command, ref string, argv []string, flags *execFlags) error {
	opts, err := a.execOptions(flags)
	if err == nil {
		opts.env, err = a.screenCommand(cmd.Context(), ref, opts.env, flags.exposeKeys)
	}
	if err != nil {
		return err
	}
	if !flags.detach {
		return statusOrError(a.runCommand(cmd.Context(), ref, argv, opts))
	}
	command := opts.command(argv)
	command.Stdin = flags.stdin
	if opts.terminal {
		command.Terminal = &api.Terminal{TerminalSize: a.terminalSize()}
	}
	process, err := a.client.Spawn(cmd.Context(), ref, command)
	switch {
	case err != nil:
		return err
	case process.PID == 0 && process.Exit != nil:
		a.sayf("%s", termsafe.Line(process.Exit.Reason))
		return exitStatus(process.Exit.Status)
	case a.json:
		return a.printJSON(process)
	}
	_, err = fmt.Fprintln(a.stdout, termsafe.Line(process.ID))
	return err
}

func statusOrError(status int, err error) error {
	if err == nil && status != 0 {
		return exitStatus(status)
	}
	return err
}
