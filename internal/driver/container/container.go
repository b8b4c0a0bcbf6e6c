//go:build linux

// Package container is the driver that runs a guest under runc, in a user
// namespace with a root of its own.
package container

import (
	"context"
	"os"
	"sync/atomic"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/native"
)

const (
	noRunc, getRunc = "runc is not installed", "Install it (on Debian: sudo apt-get install runc), or use --isolation process."
	getIDs          = "Have root install uidmap, and run: usermod --add-subuids 1000000-1065535 --add-subgids 1000000-1065535 YOU. Or use --isolation gvisor."
)

// Driver implements driver.Driver.
type Driver struct {
	native.Driver
	// criuWorks is the last probe's verdict.
	criuWorks atomic.Bool
}

var _ driver.Driver = (*Driver)(nil)

// findUsers gives a user with no subordinate ids a guest with one user, and says why. runc cannot start
// one that has no root, so that guest is started as the process tier's is, which confines it no less.
func findUsers() (users native.Users, oneUser, err error) {
	base, oneUser := native.OtherUsers()
	if oneUser != nil {
		return users, oneUser, nil
	}
	if users = (native.Users{Runc: native.FindProgram("runc"), Base: base}); users.Runc == "" {
		err = api.Errorf(api.Unsupported, noRunc).WithHint(getRunc)
	}
	return users, nil, err
}

// Probe implements driver.Driver.
func (d *Driver) Probe(ctx context.Context, agent string) api.Tier {
	users, oneUser, err := findUsers()
	if err != nil {
		return driver.Unavailable(noRunc, getRunc)
	}
	memory := d.probeMemory(ctx, agent, users)
	if d.criuWorks.Store(memory.Has); oneUser == nil {
		return d.Try(ctx, agent, users, memory, driver.Has(api.CanSwitchUsers), driver.Has(api.CanSudo))
	}
	tier := d.Try(ctx, agent, users, memory,
		driver.Lacks(api.CanSwitchUsers, oneUser.Error(), getIDs), driver.Lacks(api.CanSudo, oneUser.Error(), getIDs))
	if tier.Available {
		tier.Note = "one user, started without runc"
	}
	return tier
}

// Start implements driver.Driver.
func (d *Driver) Start(ctx context.Context, spec driver.Spec) (driver.Guest, error) {
	users, _, err := findUsers()
	if err != nil {
		return nil, err
	}
	// A trial may fail by chance, which is no cause to give up a save.
	if users.Saves = d.criuWorks.Load(); !users.Saves && spec.Memory != "" && d.Criu != "" && os.Geteuid() == 0 {
		return nil, api.Errorf(api.Unavailable, "CRIU did not pass its trial, which `paddock doctor` repeats")
	}
	return d.Launch(ctx, spec, users)
}
