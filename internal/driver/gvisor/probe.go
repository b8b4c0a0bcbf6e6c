//go:build linux

package gvisor

import (
	"context"
	"fmt"

	"gvisor.dev/gvisor/pkg/hostarch"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
)

// Probe implements driver.Driver. A kernel that starts has every capability, and
// Start says why one did not.
func (Driver) Probe(context.Context, string) api.Tier {
	// Some arm64 kernels have pages of 16 KiB.
	if err := hostarch.CheckHostPageSize(); err != nil {
		return driver.Unavailable(fmt.Sprintf("gVisor cannot run on this kernel: %v", err), "Boot a kernel with pages of 4 KiB, or use --isolation process.")
	}
	tier := api.Tier{Available: true}
	for _, name := range api.Capabilities {
		tier.Capabilities = append(tier.Capabilities, driver.Has(name))
	}
	return tier
}
