package cli

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
)

func (a *app) secretCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:        "secret",
		SuggestFor: []string{"secrets", "key", "keys"},
		Short:      "Keep keys that a sandbox can use and cannot read",
		Long: `Keep keys that a sandbox can use and cannot read.

With --secret NAME, a sandbox has a placeholder in the variable NAME and may
reach the secret's hosts. Paddock puts the real value into HTTPS requests to
those hosts, outside the sandbox, and takes it out of their replies.`,
		Example: `  gh auth token | paddock secret set GH_TOKEN --host github.com --host api.github.com
  paddock run --secret GH_TOKEN -- gh pr list`,
	}
	cmd.AddCommand(a.secretSetCommand(), a.secretListCommand(), a.secretRemoveCommand())
	return cmd
}

func (a *app) secretListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List the secrets, without their values",
		Example: "  paddock secret ls",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			secrets, err := a.client.Secrets(cmd.Context())
			switch {
			case err != nil:
				return err
			case a.json:
				return a.printJSON(secrets)
			case len(secrets) == 0:
				a.sayf("there are no secrets. Store one with `paddock secret set NAME --host HOST`.")
				return nil
			}
			rows := [][]string{{"NAME", "STATE", "HOSTS", "SOURCE", "REQUESTS", "EXPIRES"}}
			for _, secret := range secrets {
				rows = append(rows, secretRow(secret))
			}
			return a.printColumns(rows)
		},
	}
}

func secretRow(s api.Secret) []string {
	source, requests, expires := string(s.Source), strconv.FormatInt(s.Requests, 10), "never"
	if s.FromEnv != "" {
		source = "$" + s.FromEnv
	}
	if s.MaxRequests > 0 {
		requests += fmt.Sprintf(" of %d", s.MaxRequests)
	}
	if !s.ExpiresAt.IsZero() {
		expires = humanize.Time(s.ExpiresAt)
	}
	return []string{s.Name, strings.ReplaceAll(string(s.State), "_", " "), strings.Join(s.Hosts, ","), source, requests, expires}
}

func (a *app) secretRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "rm NAME...",
		Aliases:           []string{"remove"},
		SuggestFor:        []string{"delete", "unset"},
		Short:             "Remove secrets",
		Long:              "Remove secrets. Running sandboxes lose them at once, and their hosts with them.",
		Example:           "  paddock secret rm GH_TOKEN",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: completeSecrets,
		RunE: func(cmd *cobra.Command, names []string) error {
			return a.removeEach(cmd.Context(), names, ofSecret, a.client.RemoveSecret)
		},
	}
}

// completeSecrets starts no daemon for the sake of a Tab.
func completeSecrets(cmd *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if daemon, err := passiveClient(cmd); err == nil {
		secrets, _ := daemon.Secrets(cmd.Context()) // with no answer, there is nothing to offer
		for _, secret := range secrets {
			names = append(names, secret.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
