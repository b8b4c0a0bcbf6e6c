package cli

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/paths"
	"github.com/paddock-sandbox/paddock/internal/profile"
	"github.com/paddock-sandbox/paddock/internal/termsafe"
)

// maxNamed is how many items of a list a message names.
const maxNamed = 6

// chooseProfile returns nil if no coding agent is meant. Argv is empty for create.
func chooseProfile(settings config.Settings, argv []string) (*profile.Profile, error) {
	dirs, err := paths.Default()
	switch name := settings.Get(config.Agent); {
	case err != nil, name == config.NoAgent:
		return nil, err
	case name != "":
		return profile.Named(dirs.Config, name)
	case len(argv) == 0:
		return nil, nil
	}
	return profile.ForCommand(dirs.Config, argv[0])
}

// createFor is createSandbox for a sandbox that may be a coding agent's.
func (a *app) createFor(ctx context.Context, agent *profile.Profile, given config.Settings, request api.CreateRequest, workspace *workspaceOptions) (*api.Sandbox, error) {
	if agent == nil {
		return a.createSandbox(ctx, request, workspace)
	}
	host, err := a.agentHost(ctx, given, request)
	if err != nil {
		return nil, err
	}
	plan, err := agent.Plan(host)
	if err != nil {
		return nil, err
	}
	admitAgent(plan, &request)
	sandbox, err := a.createSandbox(ctx, request, workspace)
	if err != nil {
		return nil, err
	}
	if err := a.furnish(ctx, plan, sandbox); err != nil {
		_ = a.client.Remove(context.WithoutCancel(ctx), sandbox.ID, true) // the first failure is the one to report
		return nil, fmt.Errorf("copying %s's settings in: %w", agent.Name, err)
	}
	a.sayGranted(plan)
	return sandbox, nil
}

// agentHost lets -e stand in for the user's variables. A paddock.toml may not:
// a project could then say where the user's key goes.
func (a *app) agentHost(ctx context.Context, given config.Settings, request api.CreateRequest) (host profile.Host, err error) {
	pairs, _, err := given.Environment(os.LookupEnv)
	if err != nil {
		return host, err
	}
	host.Getenv = func(name string) string {
		for _, pair := range pairs {
			if value, found := strings.CutPrefix(pair, name+"="); found {
				return value
			}
		}
		return os.Getenv(name)
	}
	if host.Home, err = os.UserHomeDir(); err != nil {
		return host, api.Errorf(api.Invalid, "cannot find the agent's settings: %w", err).WithHint("Set HOME, or add --agent none.")
	}
	for _, grant := range request.Network.Secrets {
		host.Granted = append(host.Granted, grant.Holder())
	}
	stored, err := a.client.Secrets(ctx)
	for _, secret := range stored {
		host.Stored = append(host.Stored, secret.Name)
	}
	return host, err
}

// admitAgent adds what the agent needs to a request.
func admitAgent(plan *profile.Plan, request *api.CreateRequest) {
	access, network := plan.Access, &request.Network
	request.Agent = plan.Agent()
	network.Allow = append(network.Allow, plan.Profile.Allow...)
	switch {
	case access.Grant != nil:
		network.Secrets = append(network.Secrets, *access.Grant)
	case access.URL != nil && !access.Granted:
		network.Allow = append(network.Allow, access.Host())
	}
	// What -e gave for these has been taken up, and must not override what became of it.
	request.Env = slices.DeleteFunc(request.Env, func(pair api.Text) bool {
		name, value, _ := strings.Cut(string(pair), "=")
		return plan.Replaces(name, value)
	})
}

// furnish writes the agent's settings and instructions into the sandbox's home.
func (a *app) furnish(ctx context.Context, plan *profile.Plan, sandbox *api.Sandbox) error {
	for _, grant := range sandbox.Network.Secrets {
		if plan.Access.Granted && grant.Holder() == plan.Access.Variable {
			plan.Access.Placeholder = grant.Placeholder
		}
	}
	workdir := api.DefaultHome
	if sandbox.Workspace != nil {
		workdir = path.Join(api.WorkspaceDir, string(sandbox.Workspace.Workdir))
	}
	archive, err := plan.Archive(workdir)
	if err == nil {
		_, err = a.client.WriteTar(ctx, sandbox.ID, api.ArchiveRequest{Path: "~"}, bytes.NewReader(archive))
	}
	return err
}

func (a *app) sayGranted(plan *profile.Plan) {
	var parts []string
	if access := plan.Access; access.URL != nil {
		parts = append(parts, "may reach "+access.Host()+describeLogin(access))
	}
	if len(plan.Profile.Allow) > 0 {
		parts = append(parts, "is allowed "+someOf(plan.Profile.Allow))
	}
	if len(plan.Copied) > 0 {
		parts = append(parts, "has your "+someOf(plan.Copied))
	}
	if len(plan.Withheld) > 0 {
		parts = append(parts, "kept out what may hold a key, in "+someOf(plan.Withheld))
	}
	if len(parts) > 0 {
		a.sayf("%s %s", plan.Profile.Name, termsafe.Line(strings.Join(parts, "; ")))
	}
}

func describeLogin(access profile.Access) string {
	switch {
	case access.Origin != "" && access.URL.Scheme == "http":
		return fmt.Sprintf(" without your %s, since no secret is sent over plain HTTP", access.Kind)
	case access.Origin != "":
		return fmt.Sprintf(" with your %s (from %s), which it cannot read", access.Kind, access.Origin)
	case len(access.Missing) > 0:
		return " but has no login: log in outside Paddock, or set " + strings.Join(access.Missing, " or ")
	}
	return ""
}

func someOf(items []string) string {
	if len(items) > maxNamed {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:maxNamed], ", "), len(items)-maxNamed)
	}
	return strings.Join(items, ", ")
}

// checkContinuedAgent refuses to start an agent where it has no login and no settings.
func checkContinuedAgent(agent *profile.Profile, sandbox *api.Sandbox) error {
	if agent == nil || sandbox.Agent == agent.Name {
		return nil
	}
	return api.Errorf(api.Conflict, "sandbox %s was not made for %s", nameOrID(sandbox), agent.Name).
		WithHint("Apply its work and leave out --continue; or add `--agent none` to run the command there as it is.")
}

// startAgent returns the command line to run, and has any user find the agent's settings.
func (j *job) startAgent(argv []string) []string {
	if j.agent == nil {
		return argv
	}
	if j.command.user != "" && j.sandbox.Image == "host" {
		j.command.env = append([]string{"HOME=" + api.DefaultHome}, j.command.env...)
	}
	return j.agent.Argv(argv)
}

// saveAgentState is for a sandbox that goes on running: others save as they stop.
func (j *job) saveAgentState(ctx context.Context) {
	if j.agent == nil || j.sandbox.Name == "" && !j.wasRunning {
		return
	}
	if err := j.client.SaveAgentState(ctx, j.sandbox.ID); err != nil {
		j.sayf("warning: %s's history was not saved for the project: %v", j.agent.Name, err)
	}
}
