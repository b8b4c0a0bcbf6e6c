//go:build linux

package native

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/native/keeper"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

const probeTimeout = time.Minute

// probing lets one probe at a time have the folder for it.
var probing sync.Mutex

// Try is driver.Driver's Probe. It starts a guest that has nothing but the agent.
// The tier has what both have, and its own capabilities.
func (d Driver) Try(ctx context.Context, agent string, users Users, own ...api.Capability) api.Tier {
	if users.Runc == "" && keeper.LandlockVersion() < keeper.MinLandlock {
		return driver.Unavailable("it needs Landlock, of Linux 5.19 or later",
			"Boot such a kernel with landlock in its lsm= list, or use --isolation gvisor.")
	}
	if err := d.try(ctx, agent, func(ctx context.Context, spec driver.Spec) error { return d.tryStart(ctx, spec, users) }); err != nil {
		failure := api.AsError(err)
		if errors.Is(err, errNoIdmap) {
			failure.Hint = "Root needs Linux 5.19 or later, and PADDOCK_HOME on ext4, XFS or Btrfs. An ordinary user needs no idmapped mounts."
		}
		return driver.Unavailable(failure.Message, failure.Hint)
	}
	return api.Tier{Available: true, Capabilities: slices.Concat(own, []api.Capability{
		driver.Lacks(api.HasOwnKernel, "it runs on the host's kernel", ""),
		driver.Lacks(api.CanRefuseWrites, "the host's kernel does the writing, so a watchdog ends a sandbox that passes its disk limit", ""),
		driver.Has(api.CanFreeze), driver.Has(api.CanUseImages), driver.Has(api.CanShare), driver.Has(api.CanUseVolumes),
	})}
}

// try gives attempt the description of a guest, and clears up after it.
func (d Driver) try(ctx context.Context, agent string, attempt func(context.Context, driver.Spec) error) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	probing.Lock()
	defer probing.Unlock()
	dir := filepath.Join(d.State, "probe")
	tidy := func() error { return errors.Join(d.Destroy(ctx, dir), layer.RemoveAll(dir)) }
	if err := tidy(); err != nil { // a daemon may have died here
		return err
	}
	spec := driver.Spec{
		RunDir: dir, Layers: []string{filepath.Join(dir, "layers", "top")}, Agent: agent,
		Limits: api.Limits{MemoryBytes: 64 << 20, DiskBytes: 1 << 20},
	}
	var err error
	spec.AgentConfig, err = json.Marshal(wire.Config{Token: "probe", Gateway: driver.GatewayAddr.String()})
	if err := errors.Join(err, os.MkdirAll(spec.Layers[0], 0o700)); err != nil {
		return err
	}
	return cmp.Or(attempt(ctx, spec), tidy())
}

func (d Driver) tryStart(ctx context.Context, spec driver.Spec, users Users) error {
	g, err := d.launch(ctx, spec, users, true)
	if err != nil {
		return err
	}
	defer g.Close()
	return d.Destroy(ctx, spec.RunDir)
}

// TryCriu saves a guest that has nothing but the agent, and restores it.
func (d Driver) TryCriu(ctx context.Context, agent string, users Users) error {
	users.Saves = true
	return d.try(ctx, agent, func(ctx context.Context, spec driver.Spec) error {
		g, err := d.launch(ctx, spec, users, false)
		if err != nil {
			return err
		}
		s := g.(driver.Saver)
		spec.Memory = filepath.Join(spec.RunDir, "memory")
		if err = errors.Join(os.Mkdir(spec.Memory, 0o700), s.Freeze(ctx)); err == nil {
			err = s.Save(ctx, spec.Memory)
		}
		if err := errors.Join(err, d.Destroy(ctx, spec.RunDir), g.Close(), os.Remove(filepath.Join(spec.RunDir, controlSocket))); err != nil {
			return err
		}
		return d.tryStart(ctx, spec, users)
	})
}
