package cli

import (
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/paths"
)

func (a *app) serverCommands() []*cobra.Command {
	return []*cobra.Command{a.serveCommand(), a.mcpCommand(), a.envCommand(), a.keyCommand(), a.teamCommand(), a.auditCommand(), a.clusterCommand()}
}

func (a *app) serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:        "serve [flags]",
		SuggestFor: []string{"server"},
		Short:      "Serve E2B's SDKs and MCP over HTTP",
		Long: `Runs the daemon in the foreground, with an HTTP port for E2B's SDKs, for MCP
clients (at /mcp) and for the ports of sandboxes. Every call needs a key.
Sandboxes go on when it stops.

Unlike at E2B, a sandbox reaches no host unless its request asks for that, or you
pass --default-egress public. Each flag is also a key of daemon.toml.`,
		Example: `  paddock serve &
  eval "$(paddock env)"
  node my-e2b-program.js`,
		Args: cobra.NoArgs,
		RunE: a.serve,
	}
	cmd.Flags().SortFlags = false
	for _, key := range config.ServeKeys {
		cmd.Flags().StringArray(key.Name, nil, key.Usage)
		if key.Choices != nil {
			_ = cmd.RegisterFlagCompletionFunc(key.Name, cobra.FixedCompletions(key.Choices, cobra.ShellCompDirectiveNoFileComp))
		}
	}
	return cmd
}

// serve becomes paddockd, and hands it the flags as the variables that stand for them.
func (a *app) serve(cmd *cobra.Command, _ []string) error {
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	if a.json {
		_ = cmd.Flags().Set(config.LogFormat.Name, "json") // the flag takes any text
	}
	for _, key := range config.ServeKeys {
		values, _ := cmd.Flags().GetStringArray(key.Name)
		if len(values) == 0 {
			continue
		}
		for i, text := range values {
			if values[i], err = key.Parse(text, dir); err != nil {
				return badUsage{api.Errorf(api.Invalid, "--%s: %w", key.Name, err)}
			}
		}
		text := values[len(values)-1]
		if key.List {
			text = strings.Join(values, "\n") + "\n"
		}
		if err := os.Setenv(key.Variable(), text); err != nil {
			return err
		}
	}
	program, err := paths.Helper("paddockd")
	if err != nil {
		return err
	}
	return become(program, "--serve")
}
