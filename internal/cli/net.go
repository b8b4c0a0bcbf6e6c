package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

func (a *app) netCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:        "net",
		SuggestFor: []string{"network", "egress", "allow", "deny"},
		Short:      "Say what a sandbox may reach, and see what it tried",
		Long: `A sandbox reaches only what a rule allows, and a rule that denies always wins.

  example.com              ports 80 and 443
  db.example.com:5432      one port; :* is all
  *.example.com            every name below it
  GET example.com/docs     one method, at and below a path
  192.0.2.7, 192.0.2.0/24  an address, or a range
  @npm                     a preset: see "paddock net presets"
  *                        the public internet
  ` + api.HostName + `:11434   a port of this machine`,
		Example: `  paddock net allow dev @npm example.com
  paddock net log -f dev
  paddock net explain dev https://example.com/`,
	}
	cmd.AddCommand(a.netLogCommand(), a.netAllowCommand(), a.netDenyCommand(), a.netListCommand(), a.netRemoveCommand(),
		a.netExplainCommand(), a.netSuggestCommand(), a.netPresetsCommand())
	return cmd
}

func (a *app) netAllowCommand() *cobra.Command {
	var exposeKeys bool
	cmd := &cobra.Command{
		Use:     "allow ID RULE...",
		Short:   "Let a sandbox reach more, from now on",
		Example: "  paddock net allow dev example.com 'GET api.example.com/v1' @pypi",
		Args:    cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.changeRules(cmd.Context(), args[0], api.NetworkChange{Allow: joinMethods(args[1:]), ExposeKeys: exposeKeys})
		},
	}
	cmd.Flags().BoolVar(&exposeKeys, config.ExposeKeys.Name, false, config.ExposeKeys.Usage)
	return cmd
}

func (a *app) netDenyCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "deny ID RULE...",
		Short:   "Refuse something, and cut the connections to it",
		Example: "  paddock net deny dev example.com\n  paddock net deny dev '*'    # everything",
		Args:    cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.changeRules(cmd.Context(), args[0], api.NetworkChange{Deny: joinMethods(args[1:])})
		},
	}
}

// joinMethods mends a rule that the shell has split. Otherwise GET would be
// taken for a host, and the real host be allowed every method.
func joinMethods(words []string) (rules []string) {
	for i := 0; i < len(words); i++ {
		if i+1 < len(words) && policy.IsMethod(words[i]) {
			rules = append(rules, words[i]+" "+words[i+1])
			i++
		} else {
			rules = append(rules, words[i])
		}
	}
	return rules
}

func (a *app) changeRules(ctx context.Context, ref string, change api.NetworkChange) error {
	if err := a.checkPresets(change.Allow, change.Deny); err != nil {
		return err
	}
	sandbox, err := a.client.ChangeNetwork(ctx, ref, change)
	if err != nil {
		return err
	}
	for _, text := range change.Allow {
		if rule, _ := policy.Standard(text); slices.Contains(sandbox.Network.Deny, rule) {
			a.sayf("%s is still denied, since deny wins. To lift that: paddock net rm --deny %s %s", rule, nameOrID(sandbox), shellWord(rule))
		}
	}
	if a.json {
		return a.printJSON(sandbox.Network)
	}
	return nil
}

func (a *app) netRemoveCommand() *cobra.Command {
	var onlyAllow, onlyDeny bool
	cmd := &cobra.Command{
		Use:     "rm [flags] ID RULE...",
		Aliases: []string{"remove"},
		Short:   "Take rules away again",
		Example: "  paddock net rm dev example.com\n  paddock net rm --deny dev '*'",
		Args:    cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			sandbox, err := a.client.Inspect(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			var change api.NetworkChange
			for _, text := range joinMethods(args[1:]) {
				rule, err := policy.Standard(text)
				if err != nil {
					return err
				}
				allowed, denied := !onlyDeny && holdsRule(sandbox.Network.Allow, rule), !onlyAllow && holdsRule(sandbox.Network.Deny, rule)
				if !allowed && !denied {
					return api.Errorf(api.NotFound, "%s has no such rule as %q, so nothing was removed", args[0], rule).
						WithHint("`paddock net ls %s` lists its rules. To refuse a part of one, use `paddock net deny`.", args[0])
				}
				if allowed {
					change.RemoveAllow = append(change.RemoveAllow, rule)
				}
				if denied {
					change.RemoveDeny = append(change.RemoveDeny, rule)
				}
			}
			return a.changeRules(cmd.Context(), sandbox.ID, change)
		},
	}
	cmd.Flags().BoolVar(&onlyAllow, "allow", false, "only from the rules that allow")
	cmd.Flags().BoolVar(&onlyDeny, "deny", false, "only from the rules that deny")
	cmd.MarkFlagsMutuallyExclusive("allow", "deny")
	return cmd
}

func holdsRule(rules []string, standard string) bool {
	return slices.Contains(rules, standard) || slices.ContainsFunc(rules, func(text string) bool {
		rule, _ := policy.Standard(text)
		return rule == standard
	})
}

func (a *app) netListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "ls ID",
		Aliases: []string{"list", "rules"},
		Short:   "List a sandbox's rules, with what its presets mean",
		Example: "  paddock net ls dev",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			sandbox, err := a.client.Inspect(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			network := sandbox.Network
			if a.json {
				return a.printJSON(network)
			}
			var rows [][]string
			for _, fact := range networkFacts(network) {
				rows = append(rows, []string{strings.ToLower(fact[0]), fact[1]})
				if name, ok := strings.CutPrefix(fact[1], "@"); ok {
					for _, rule := range network.Presets[name].Rules {
						rows = append(rows, []string{"", "  " + rule})
					}
				}
			}
			return a.printColumns(rows)
		},
	}
}

// networkFacts are the rows that inspect shows.
func networkFacts(network api.Network) (rows [][]string) {
	if len(network.Allow)+len(network.Secrets) == 0 {
		rows = append(rows, []string{"Allow", "nothing"})
	}
	for i, values := range [][]string{network.Allow, network.Deny} {
		for _, value := range values {
			rows = append(rows, []string{[]string{"Allow", "Deny"}[i], value})
		}
	}
	for _, grant := range network.Secrets {
		rows = append(rows, []string{"Secret", grant.Name})
	}
	return rows
}

// addRules puts the rules from the flags and files into a request.
func (a *app) addRules(network *api.Network, settings config.Settings) error {
	change := api.NetworkChange{Allow: settings.All(config.Allow), Deny: settings.All(config.Deny)}
	if err := a.checkPresets(change.Allow, change.Deny); err != nil {
		return err
	}
	return policy.Edit(network, change)
}

// continueRules adds the rules of this run to a sandbox that exists. A file's
// allow rule comes back even after `net rm`, as it would in a new sandbox.
func (j *job) continueRules(ctx context.Context, settings config.Settings) error {
	change := api.NetworkChange{Allow: settings.All(config.Allow), Deny: settings.All(config.Deny), ExposeKeys: settings.Bool(config.ExposeKeys)}
	if len(change.Allow)+len(change.Deny) == 0 {
		return nil
	}
	if err := j.checkPresets(change.Allow, change.Deny); err != nil {
		return err
	}
	if _, err := j.client.ChangeNetwork(ctx, j.sandbox.ID, change); err != nil {
		return fmt.Errorf("adding the rules: %w", err)
	}
	return nil
}
