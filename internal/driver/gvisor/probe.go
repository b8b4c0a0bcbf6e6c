//go:build linux

package gvisor

import (
	"context"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
)

// Probe implements driver.Driver. A kernel that starts has every capability, and
// Start says why one did not.
func (Driver) Probe(context.Context, string) api.Tier {
	tier := api.Tier{Available: true}
	for _, name := range api.Capabilities {
		tier.Capabilities = append(tier.Capabilities, driver.Has(name))
	}
	return tier
}
