package cli

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/devcontainer"
	"github.com/paddock-sandbox/paddock/internal/termsafe"
)

// readDevcontainer fills in the request, and returns the context's folder.
func (a *app) readDevcontainer(file, dir string, localEnv []string, request *api.BuildRequest) (contextDir string, err error) {
	text, err := config.ReadText(file)
	if err != nil {
		return "", err
	}
	folder, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	local := devcontainer.Local{FolderName: filepath.Base(folder), Env: map[string]*string{}}
	for _, name := range localEnv {
		if value, set := os.LookupEnv(name); set {
			local.Env[name] = &value
		} else {
			local.Env[name] = nil
		}
	}
	spec, err := devcontainer.Parse(file, text, local)
	if err != nil {
		return "", err
	}
	for _, notice := range spec.Notices {
		a.sayf("%s", termsafe.Line(file+": "+notice))
	}
	if request.From, request.Steps = spec.Image, spec.Steps; spec.Image != "" {
		return "", nil
	}
	maps.Copy(request.Args, spec.Args)
	request.Target = spec.Target
	dockerfile, contextDir := filepath.Join(filepath.Dir(file), spec.Dockerfile), filepath.Join(filepath.Dir(file), spec.Context)
	for _, path := range []string{dockerfile, contextDir} {
		if err := checkInside(dir, path); err != nil {
			return "", err
		}
	}
	return contextDir, readDockerfile(dockerfile, request)
}

// postCreate runs the commands that a devcontainer.json left in the sandbox's
// image. If one fails, there is no sandbox.
func (a *app) postCreate(ctx context.Context, sandbox *api.Sandbox) (*api.Sandbox, error) {
	if sandbox.ImageDigest == "" || sandbox.Parent != "" { // a snapshot has had them
		return sandbox, nil
	}
	if err := a.runPostCreate(ctx, sandbox); err != nil {
		return nil, errors.Join(err, a.client.Remove(context.WithoutCancel(ctx), sandbox.ID, true))
	}
	return sandbox, nil
}

func (a *app) runPostCreate(ctx context.Context, sandbox *api.Sandbox) error {
	image, err := a.client.InspectImage(ctx, sandbox.ImageDigest)
	if err != nil || image.Labels[api.PostCreateLabel] == "" {
		return err
	}
	var commands [][]string
	if err := json.Unmarshal([]byte(image.Labels[api.PostCreateLabel]), &commands); err != nil {
		return api.Errorf(api.Invalid, "the image's label %s is damaged: %w", api.PostCreateLabel, err)
	}
	if sandbox.Workspace == nil {
		a.sayf("the image's post-create command is not run, since the sandbox has no workspace")
		return nil
	}
	log := &buildLog{app: a}
	defer log.end()
	for _, argv := range commands {
		text := argv
		if len(argv) == 3 && slices.Equal(argv[:2], []string{"/bin/sh", "-c"}) {
			text = argv[2:]
		}
		log.show(api.BuildEvent{Step: api.Text("post-create: " + strings.Join(text, " "))})
		exit, err := a.client.Exec(ctx, sandbox.ID, api.Command{Argv: api.Texts(argv), Workdir: api.WorkspaceDir}, client.Streams{Stdout: log, Stderr: log})
		if err != nil {
			return err
		}
		if exit.Status != 0 {
			return a.postCreateFailure(ctx, sandbox.ID, log, exit)
		}
	}
	return nil
}

func (a *app) postCreateFailure(ctx context.Context, id string, log *buildLog, exit *api.Exit) error {
	if summary, err := a.client.NetSummary(ctx, id, api.NetLogQuery{Verdict: api.NetDeny}); err == nil {
		log.show(api.BuildEvent{Blocked: summary.Blocked, Notice: exit.Reason})
	}
	return api.Errorf(api.Invalid, "the post-create command failed with status %d", exit.Status).
		WithHint("It runs under this sandbox's rules: add --allow for what it fetches, or correct it and build the image again.")
}
