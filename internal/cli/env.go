package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
)

// serverPatience allows for a script that starts the server in the line before.
const serverPatience = 2 * time.Second

func (a *app) envCommand() *cobra.Command {
	var team string
	var noBase bool
	cmd := &cobra.Command{
		Use:   "env [flags]",
		Short: "Print the variables that point E2B's and Daytona's SDKs at the server",
		Long: `Prints export lines with the server's address and a key. The key is made if there
is none, and stays the same until you revoke it.

The first time, it also waits some minutes while the base template is made, which
is longer than an SDK would wait.`,
		Example: `  eval "$(paddock env)"`,
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.printEnv(cmd.Context(), team, !noBase) },
	}
	cmd.Flags().StringVar(&team, "team", api.DefaultTeam, "print a key of `TEAM`")
	cmd.Flags().BoolVar(&noBase, "no-base", false, "do not make the base template if it is missing")
	return cmd
}

func (a *app) printEnv(ctx context.Context, team string, withBase bool) error {
	if team == "" {
		return badUsage{api.Errorf(api.Invalid, "--team needs a name")}
	}
	server, err := a.awaitServer(ctx)
	if err != nil {
		return err
	}
	key, err := a.client.EnvKey(ctx, team)
	if err != nil {
		return err
	}
	if !server.Serving {
		a.sayf("nothing is serving at %s yet. Start it with `paddock serve`.", server.URL)
	} else if withBase {
		if err := a.ensureImage(ctx, api.BaseImage); err != nil {
			a.sayf("the base template is missing, and could not be made: %v", err)
		}
	}
	// All are set, for an SDK sends to its vendor whatever has no address of its own.
	variables := map[string]string{
		"E2B_API_KEY": key.Value, "E2B_DOMAIN": server.Domain,
		"E2B_API_URL": server.URL, "E2B_SANDBOX_URL": server.URL, "E2B_VOLUME_API_URL": server.URL,
		"DAYTONA_API_KEY": key.Value, "DAYTONA_API_URL": server.URL + "/daytona",
	}
	if a.json {
		return a.printJSON(variables)
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if _, err := fmt.Fprintf(a.stdout, "export %s='%s'\n", name, strings.ReplaceAll(variables[name], "'", `'\''`)); err != nil {
			return err
		}
	}
	return nil
}

func (a *app) awaitServer(ctx context.Context) (*api.ServerStatus, error) {
	for deadline := time.Now().Add(serverPatience); ; time.Sleep(50 * time.Millisecond) {
		server, err := a.client.ServerStatus(ctx)
		if err == nil && server.Serving || time.Now().After(deadline) {
			return server, err
		}
	}
}
