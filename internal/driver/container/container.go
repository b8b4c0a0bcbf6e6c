//go:build linux

// Package container is the driver that runs a guest under runc, in a user
// namespace with a root of its own.
package container

import (
	"context"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/native"
)

const (
	noRunc, getRunc = "runc is not installed", "Install it (on Debian: sudo apt-get install runc), or use --isolation process."
	getIDs          = "Have root install uidmap, and run: usermod --add-subuids 1000000-1065535 --add-subgids 1000000-1065535 YOU. Or use --isolation gvisor."
)

// Driver implements driver.Driver.
type Driver struct{ native.Driver }

var _ driver.Driver = Driver{}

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
func (d Driver) Probe(ctx context.Context, agent string) api.Tier {
	memory := driver.Lacks(api.CanKeepMemory, "that takes CRIU, which Paddock does not use", "")
	users, oneUser, err := findUsers()
	switch {
	case err != nil:
		return driver.Unavailable(noRunc, getRunc)
	case oneUser == nil:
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
func (d Driver) Start(ctx context.Context, spec driver.Spec) (driver.Guest, error) {
	users, _, err := findUsers()
	if err != nil {
		return nil, err
	}
	return d.Launch(ctx, spec, users)
}
