//go:build linux

package daemon

import (
	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/edge"
	"github.com/paddock-sandbox/paddock/internal/team"
)

func (d *daemon) Teams() *team.Registry { return d.teams }

func (d *daemon) ServerStatus() api.ServerStatus {
	if d.front != nil {
		return d.front.status
	}
	return edge.Locate(d.sandboxes.Settings, d.sandboxes.Settings.Get(config.Listen))
}
