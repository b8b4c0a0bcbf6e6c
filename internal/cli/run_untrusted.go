package cli

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/untrusted"
)

// confine is the last word on a request under --untrusted, after a profile has added to it.
func (j *job) confine(ctx context.Context, argv []string, request *api.CreateRequest, workspace *workspaceOptions) error {
	if j.isSnapshot(ctx, request.Image) {
		return api.Errorf(api.Denied, "--untrusted refuses the snapshot %s, which brings its own variables and shares", request.Image).
			WithHint("Start from an image.")
	}
	request.Isolation = cmp.Or(request.Isolation, api.GVisorTier) // the daemon's default may be weaker
	if request.Agent != nil {
		request.Agent.State = nil // a stranger neither reads the project's history nor adds to it
	}
	// A saved set-up is found by the variables, among other things. So no trusted run starts
	// on what a stranger's scripts have left, and neither does another stranger's.
	request.Env = append(request.Env, "PADDOCK_UNTRUSTED=1")
	if request.Setup != nil {
		request.Setup.Force = true
	}
	stored, err := j.client.Secrets(ctx)
	var tier api.Tier
	if err == nil && request.Isolation == api.MicroVMTier {
		tier, err = j.client.Tier(ctx, request.Isolation)
	}
	if err != nil {
		return err
	}
	judged := *request
	addresses := []string{os.Getenv("GITHUB_SERVER_URL"), os.Getenv("GITHUB_API_URL"), os.Getenv("CI_SERVER_URL")}
	if workspace != nil {
		addresses = append(addresses, remoteURLs(ctx, workspace.Folder)...)
		judged.Shares = append(slices.Clone(judged.Shares), api.Share{Source: api.Text(workspace.Folder), Writable: workspace.Mount == "rw"})
	}
	return untrusted.Check(judged, untrusted.Surroundings{
		Environ: os.Environ(), Argv: argv, Stored: stored, CodeHosts: untrusted.HostsOf(addresses...),
		TierNote: tier.Note,
		Preset: func(name string) (api.Preset, error) {
			resolved, err := resolvePreset(name)
			if err != nil {
				return api.Preset{}, err
			}
			return resolved.Preset, nil
		},
	})
}

// checkLinks keeps a stranger from choosing which of this machine's files go in.
func (j *job) checkLinks(settings config.Settings) (err error) {
	for _, setting := range settings {
		switch path := setting.Value; setting.Key {
		case config.Share:
			path, _ = config.SplitShare(path)
			fallthrough
		case config.EnvFile, config.Workspace:
			err = cmp.Or(err, checkUntrustedPath(setting.Key.Name, path, settings))
		}
	}
	if j.configFile != "" {
		err = cmp.Or(err, checkUntrustedPath("config", j.configFile, settings))
	}
	return err
}

func checkUntrustedPath(flag, path string, settings config.Settings) error {
	here, err := currentFolder()
	if err != nil {
		return err
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(here, path)
	}
	return untrusted.CheckPath(flag, path, here, cmp.Or(settings.Get(config.Workspace), here))
}

// remoteURLs returns none outside a repository. Reading its configuration runs nothing that it names.
func remoteURLs(ctx context.Context, folder string) (urls []string) {
	out, _ := exec.CommandContext(ctx, "git", "-c", "safe.directory=*", "-C", folder, "config", "-z", "--get-regexp", `^remote\..*\.(push)?url$`).Output()
	for setting := range strings.SplitSeq(string(out), "\x00") {
		if _, url, found := strings.Cut(setting, "\n"); found {
			urls = append(urls, url)
		}
	}
	return urls
}
