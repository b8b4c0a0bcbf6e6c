package cli

import (
	"cmp"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
)

func (a *app) keyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "key", SuggestFor: []string{"keys"}, Short: "Make and revoke the server's keys",
		Example: "  paddock key create --team research --name ci",
	}
	cmd.AddCommand(a.keyCreateCommand(), &cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List keys", Example: "  paddock key ls", Args: cobra.NoArgs, RunE: a.listKeys,
	}, &cobra.Command{
		Use: "revoke KEY...", Aliases: []string{"rm"}, Short: "End keys at once, by id or by value",
		Example: "  paddock key revoke 3f9a1c0b77de", Args: cobra.MinimumNArgs(1), RunE: a.revokeKeys,
	})
	return cmd
}

func (a *app) keyCreateCommand() *cobra.Command {
	var request api.CreateKeyRequest
	cmd := &cobra.Command{
		Use: "create [flags]", Short: "Make a key, and print it this once",
		Example: "  paddock key create --team research --name ci", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if request.Operator && !cmd.Flags().Changed("team") {
				request.Team = ""
			}
			key, err := a.client.CreateKey(cmd.Context(), request)
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(key)
			}
			a.sayf("made key %s of %s. It cannot be shown again.", key.ID, keyOwner(key))
			if key.Operator {
				a.sayf("whoever has it can read the daemon's files, run commands as its user, and use every team's sandboxes")
			}
			return a.printColumns([][]string{{key.Value}})
		},
	}
	cmd.Flags().StringVar(&request.Team, "team", api.DefaultTeam, "the key's `TEAM`, which is made if need be")
	cmd.Flags().StringVar(&request.Name, "name", "", "a `NOTE` of what the key is for")
	cmd.Flags().BoolVar(&request.Operator, "operator", false, "make a key for --host https://, with all the powers of the daemon's user")
	return cmd
}

func keyOwner(key *api.Key) string {
	if key.Operator {
		return "the operator"
	}
	return "team " + key.Team
}

func (a *app) listKeys(cmd *cobra.Command, _ []string) error {
	keys, err := a.client.Keys(cmd.Context())
	switch {
	case err != nil:
		return err
	case a.json:
		return a.printJSON(keys)
	case len(keys) == 0:
		a.sayf("there are no keys. Make one with `paddock key create`.")
		return nil
	}
	rows := [][]string{{"ID", "TEAM", "NAME", "CREATED", "STATE"}}
	for _, key := range keys {
		state := "active"
		if !key.RevokedAt.IsZero() {
			state = "revoked " + humanize.Time(key.RevokedAt)
		}
		rows = append(rows, []string{key.ID, cmp.Or(key.Team, "(operator)"), cmp.Or(key.Name, "-"), humanize.Time(key.CreatedAt), state})
	}
	return a.printColumns(rows)
}

// revokeKeys goes on after a failure, so that one mistyped key leaves no other one working.
func (a *app) revokeKeys(cmd *cobra.Command, refs []string) (failed error) {
	revoked := []*api.Key{}
	for i, ref := range refs {
		key, err := a.client.RevokeKey(cmd.Context(), ref)
		if err != nil {
			a.report(api.Errorf(api.AsError(err).Kind, "argument %d: %w", i+1, err).WithHint("%s", api.AsError(err).Hint))
			failed = exitStatus(statusFailed)
			continue
		}
		a.sayf("revoked key %s of %s", key.ID, keyOwner(key))
		revoked = append(revoked, key)
	}
	if a.json {
		return cmp.Or(a.printJSON(revoked), failed)
	}
	return failed
}
