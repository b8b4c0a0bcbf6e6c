package cli

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
)

// createRequest describes all of a new sandbox but its workspace.
func (a *app) createRequest(name string, settings config.Settings) (api.CreateRequest, error) {
	request := api.CreateRequest{
		Name:      name,
		Image:     settings.Get(config.Image),
		Limits:    settings.Limits(),
		HostTools: toolsFor(a.client),
		Volumes:   settings.Volumes(),
		Labels:    settings.Labels(),
		IdleMS:    cmp.Or(settings.Duration(config.Idle).Milliseconds(), api.NeverIdle),
		OnTimeout: settings.Get(config.OnTimeout),
	}
	if settings.Has(config.Isolation) { // or else the daemon's default, or a snapshot's own
		request.Isolation = settings.Get(config.Isolation)
	}
	for _, value := range settings.All(config.Share) {
		share, err := hostShare(config.SplitShare(value))
		if err != nil {
			return request, err
		}
		request.Shares = append(request.Shares, share)
	}
	request.Network.Secrets, request.Network.ExposeKeys = settings.Grants(), settings.Bool(config.ExposeKeys)
	if err := a.addRules(&request.Network, settings); err != nil {
		return request, err
	}
	setup, err := settings.Setup()
	if request.Setup = setup; err != nil {
		return request, err
	}
	pairs, err := a.environment(settings)
	request.Env = api.Texts(pairs)
	return request, err
}

func (a *app) environment(settings config.Settings) ([]string, error) {
	pairs, unset, err := settings.Environment(os.LookupEnv)
	for _, name := range unset {
		a.sayf("%s is not set here, so it is not set in the sandbox", name)
	}
	return pairs, err
}

func callerTools() *api.HostTools {
	home, _ := os.UserHomeDir() // with no home, there are no tools in it
	tools := &api.HostTools{Home: home, Path: os.Getenv("PATH"), Vars: map[string]string{}}
	for _, name := range api.HostToolVars {
		if value := os.Getenv(name); value != "" {
			tools.Vars[name] = value
		}
	}
	return tools
}

func hostShare(path string, writable bool) (api.Share, error) {
	source, err := filepath.EvalSymlinks(path)
	if err != nil {
		failure := api.Errorf(api.Invalid, "cannot share %s: %w", path, err)
		if errors.Is(err, fs.ErrNotExist) {
			failure = api.Errorf(api.Invalid, "cannot share %s: it does not exist", path)
		}
		return api.Share{}, failure.WithHint("Write --share PATH, or PATH:rw to allow writes. It appears at the same path in the sandbox.")
	}
	return api.Share{Source: api.Text(source), Target: api.Text(filepath.ToSlash(path)), Writable: writable}, nil
}
