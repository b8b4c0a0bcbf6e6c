//go:build linux

package sandbox

import (
	"slices"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
)

// underOperator puts the operator's limits above a team's rules. They are not
// stored with a sandbox, so a daemon with new settings applies them to old sandboxes.
func (m *Manager) underOperator(network api.Network) api.Network {
	if network.Team == "" {
		return network
	}
	network.Deny = slices.Concat(network.Deny, m.Settings.All(config.DenyEgress))
	if m.Settings.Get(config.MaxEgress) == config.EgressClosed {
		network.Allow = nil
	}
	return network
}
