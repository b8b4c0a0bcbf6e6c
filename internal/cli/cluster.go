package cli

import (
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
)

func (a *app) clusterCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "cluster", SuggestFor: []string{"nodes", "node"}, Short: "See a cluster's nodes and replicas",
		Example: "  kubectl exec deploy/paddock-api -- paddock cluster ls",
	}
	var timeout time.Duration
	wait := &cobra.Command{
		Use: "wait NODE", Short: "Wait until a node that is being drained has no sandboxes", Args: cobra.ExactArgs(1),
		Example: "  paddock cluster wait worker-3",
		RunE:    func(cmd *cobra.Command, args []string) error { return a.awaitDrain(cmd, args[0], timeout) },
	}
	wait.Flags().DurationVar(&timeout, "timeout", 30*time.Minute, "give up after `DURATION`")
	cmd.AddCommand(&cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List the members", Example: "  paddock cluster ls", Args: cobra.NoArgs, RunE: a.listMembers,
	}, wait, guardCommand())
	return cmd
}

func (a *app) listMembers(cmd *cobra.Command, _ []string) error {
	members, err := a.client.Members(cmd.Context())
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(members)
	}
	rows := [][]string{{"NAME", "ROLE", "STATE", "SANDBOXES", "FREE", "ADDRESS", "VERSION"}}
	for _, m := range members {
		sandboxes, free := "-", "-"
		if m.Role == api.RoleNode {
			sandboxes, free = strconv.Itoa(m.Load.Sandboxes), formatBytes(max(m.Load.FreeBytes, 0))
		}
		rows = append(rows, []string{m.Name, m.Role, string(m.State), sandboxes, free, m.Address, m.Load.Version})
	}
	return a.printColumns(rows)
}

func (a *app) awaitDrain(cmd *cobra.Command, name string, timeout time.Duration) error {
	for deadline, seen := time.Now().Add(timeout), false; ; seen = true {
		members, err := a.client.Members(cmd.Context())
		if err != nil {
			return err
		}
		members = slices.DeleteFunc(members, func(m api.Member) bool { return m.Role != api.RoleNode || m.Name != name })
		// A machine that came back with a new disk is listed twice.
		at := max(0, slices.IndexFunc(members, func(m api.Member) bool { return m.State != api.MemberLost }))
		switch {
		case len(members) == 0 && !seen:
			return api.Errorf(api.NotFound, "there is no node %q", name).WithHint("List them with `paddock cluster ls`.")
		case len(members) == 0 || members[at].State == api.MemberDrained:
			a.sayf("node %s has no sandboxes", name)
			if a.json {
				return a.printJSON(members)
			}
			return nil
		case members[at].State == api.MemberLost:
			return api.Errorf(api.Conflict, "node %s is lost", name).WithHint("`paddock ls` shows which sandboxes were lost with it.")
		case time.Now().After(deadline):
			return api.Errorf(api.Unavailable, "node %s is still %s, with %d sandboxes", name, members[at].State, members[at].Load.Sandboxes).
				WithHint("Its log says what holds it up.")
		}
		time.Sleep(500 * time.Millisecond)
	}
}
