//go:build linux

package guest

import (
	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

func (a *Agent) currentConfig() wire.Config {
	a.configMu.Lock()
	defer a.configMu.Unlock()
	return a.config
}

func (a *Agent) configure(request wire.Configure) error {
	if request.Config.Token == "" {
		return api.Errorf(api.Invalid, "the configuration needs a token")
	}
	a.configMu.Lock()
	a.config.Token, a.config.Env, a.config.Workdir = request.Config.Token, request.Config.Env, request.Config.Workdir
	a.configMu.Unlock()
	if !request.Detach {
		return nil
	}
	for _, p := range a.snapshot() {
		p.update(func() {
			p.detached = true
			p.stopAwaitingCaller()
		})
	}
	return nil
}
