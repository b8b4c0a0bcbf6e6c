package cli

import (
	"context"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/paths"
	"github.com/paddock-sandbox/paddock/internal/project"
)

// workspaceOptions says what a new sandbox has at /workspace.
type workspaceOptions struct {
	Folder           string
	Include, Exclude []string
	// Mount is "" for a copy, and "rw" or "ro" for the live folder.
	Mount string
}

// prepareWorkspace uploads or shares the folder, says what stayed out, and fills in the request.
func (a *app) prepareWorkspace(ctx context.Context, options workspaceOptions, request *api.CreateRequest) error {
	if options.Mount != "" && options.Mount != "rw" && options.Mount != "ro" {
		return api.Errorf(api.Invalid, "--mount=%s is not a way to mount", options.Mount).WithHint("Use --mount or --mount=ro.")
	}
	if err := a.recoverApplies(ctx, options.Folder); err != nil {
		return err
	}
	spec := &api.Workspace{Folder: api.Text(options.Folder), Include: options.Include, Exclude: options.Exclude}
	notices, err := a.withProject(ctx, spec, func(p *project.Project, bar *progress) error {
		spec.Folder = api.Text(p.Folder)
		request.Workspace, request.Env = spec, append(p.Env(), request.Env...)
		if options.Mount == "" {
			err := a.client.Lend(spec)
			if err == nil {
				spec.Base, err = p.Upload(ctx, a.client, project.Progress{Total: bar.setTotal, Sent: bar.add})
			}
			return err
		}
		shares, err := p.Shares(ctx, options.Mount == "rw")
		request.Shares = append(shares, request.Shares...)
		return err
	})
	for _, line := range notices {
		a.sayf("%s", line)
	}
	return err
}

// uploadWorkspace uploads a sandbox's folder as it is now, chosen by the same
// patterns as at first. It returns the new base and the notices, unprinted.
func (a *app) uploadWorkspace(ctx context.Context, spec *api.Workspace) (base string, notices []string, err error) {
	notices, err = a.withProject(ctx, spec, func(p *project.Project, bar *progress) (err error) {
		base, err = p.Upload(ctx, a.client, project.Progress{Total: bar.setTotal, Sent: bar.add})
		return err
	})
	return base, notices, err
}

func (a *app) withProject(ctx context.Context, spec *api.Workspace, use func(*project.Project, *progress) error) (notices []string, err error) {
	options, err := projectOptions(spec)
	if err != nil {
		return nil, err
	}
	bar := a.startProgress("Preparing the workspace")
	defer bar.done()
	p, err := project.Scan(ctx, options)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	if err := use(p, bar); err != nil {
		return nil, err
	}
	return p.Notices(), nil
}

func projectOptions(spec *api.Workspace) (project.Options, error) {
	dirs, err := paths.Default()
	return project.Options{
		Folder: string(spec.Folder), Include: spec.Include, Exclude: spec.Exclude, Private: []string{dirs.Data, dirs.Config},
	}, err
}
