package mcp

import (
	"cmp"
	"context"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

const maxForks = 8

// named is target for a tool that must never fall back on the default.
type named struct {
	Sandbox string `json:"sandbox" jsonschema:"The sandbox's id."`
}

func (n named) name() string { return cmp.Or(n.Sandbox, " ") }

type forkArguments struct {
	target
	Count int `json:"count,omitempty" jsonschema:"How many copies, from 1 (the default) to 8."`
}

type rollbackArguments struct {
	target
	Snapshot string `json:"snapshot" jsonschema:"A name that the snapshot tool returned for this sandbox."`
}

type portArguments struct {
	target
	Port int `json:"port" jsonschema:"The TCP port on which the server listens in the sandbox."`
}

type diffArguments struct {
	target
	Paths []string `json:"paths,omitempty" jsonschema:"Show only these files and folders of /workspace."`
}

func (s *server) addSandboxTools() {
	if !s.Given {
		add(s, "create_sandbox", adds, "Start a fresh sandbox, and return its id.", s.create)
	}
	add(s, "list_sandboxes", reads, "List the sandboxes that you can use.", s.list)
	addInside(s, "remove_sandbox", changes, "Delete a sandbox, with all its files, processes and snapshots. This cannot be undone.", s.remove)
	addInside(s, "fork", adds, "Copy a sandbox, with its files and running processes, and return the copies' ids. "+
		"Use it to try several things side by side.", s.fork)
	addInside(s, "snapshot", adds, "Save a sandbox's files and running processes, and return a name for rollback. Use it before a risky step.", s.snapshot)
	addInside(s, "rollback", changes, "Return a sandbox to one of its snapshots. All that happened in it since is lost.", s.rollback)
	addInside(s, "expose_port", exposes, "Make a server in a sandbox reachable for the user, and return its URL. "+
		"Start the server with run_command, in the background. It may listen on 127.0.0.1.", s.expose)
	if reviewer, ok := s.backend.(Reviewer); ok {
		addInside(s, "diff", reads, "Show, as a git patch, how /workspace in a sandbox differs from the user's project. "+
			"Only the user can apply it.", func(ctx context.Context, id string, in diffArguments) (*result, error) {
			return diff(ctx, reviewer, id, in.Paths)
		})
	}
}

func (s *server) create(ctx context.Context, _ struct{}) (*result, error) {
	id, err := s.backend.Create(ctx)
	return say("%s", id), err
}

func (s *server) list(ctx context.Context, _ struct{}) (*result, error) {
	sandboxes, err := s.backend.List(ctx)
	lines := make([]string, len(sandboxes))
	for i, sandbox := range sandboxes {
		if lines[i] = sandbox.ID + ", made " + sandbox.CreatedAt.Format("2006-01-02 15:04:05 MST"); sandbox.Parent != "" {
			lines[i] += ", a fork of " + sandbox.Parent
		}
	}
	return say("%s", clipped(cmp.Or(strings.Join(lines, "\n"), "There are none yet."))), err
}

func (s *server) remove(ctx context.Context, id string, _ named) (*result, error) {
	return say("Removed %s.", id), s.backend.Remove(ctx, id)
}

func (s *server) fork(ctx context.Context, id string, in forkArguments) (*result, error) {
	if in.Count < 0 || in.Count > maxForks {
		return nil, api.Errorf(api.Invalid, "count must be from 1 to %d", maxForks)
	}
	forks, err := s.backend.Fork(ctx, id, max(in.Count, 1))
	ids := make([]string, len(forks))
	for i, fork := range forks {
		ids[i] = fork.ID
	}
	return say("%s", strings.Join(ids, "\n")), err
}

func (s *server) snapshot(ctx context.Context, id string, _ target) (*result, error) {
	name, err := s.backend.Snapshot(ctx, id)
	return say("%s", name), err
}

func (s *server) rollback(ctx context.Context, id string, in rollbackArguments) (*result, error) {
	return say("Sandbox %s is back at %s.", id, in.Snapshot), s.backend.Rollback(ctx, id, in.Snapshot)
}

func (s *server) expose(ctx context.Context, id string, in portArguments) (*result, error) {
	if err := wire.CheckPort(in.Port); err != nil {
		return nil, err
	}
	where, err := s.backend.Expose(ctx, id, in.Port)
	return say("%s", where), err
}

func diff(ctx context.Context, reviewer Reviewer, id string, paths []string) (*result, error) {
	patch := newClip(" Ask for fewer paths.")
	err := reviewer.Diff(ctx, id, paths, patch)
	return say("%s", cmp.Or(patch.String(), "There are no changes.")), err
}
