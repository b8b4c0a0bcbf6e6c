package cli

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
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
	stored, err := j.client.Secrets(ctx)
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
		Preset: func(name string) ([]string, error) {
			resolved, err := resolvePreset(name)
			if err != nil {
				return nil, err
			}
			return resolved.Rules, nil
		},
	})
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
