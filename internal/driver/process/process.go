//go:build linux

// Package process is the lightest driver. Its guest is one unprivileged user, in
// namespaces, under Landlock and seccomp, and it needs no root and no other program.
package process

import (
	"context"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/native"
)

// Driver implements driver.Driver.
type Driver struct{ native.Driver }

var _ driver.Driver = Driver{}

// Probe implements driver.Driver.
func (d Driver) Probe(ctx context.Context, agent string) api.Tier {
	const why, fix = "it has one user, and no way to gain privileges", "The container and gvisor tiers have root: --isolation gvisor."
	return d.Try(ctx, agent, native.Users{},
		driver.Lacks(api.CanKeepMemory, "its processes are the host's own", ""),
		driver.Lacks(api.CanSwitchUsers, why, fix), driver.Lacks(api.CanSudo, why, fix))
}

// Start implements driver.Driver.
func (d Driver) Start(ctx context.Context, spec driver.Spec) (driver.Guest, error) {
	return d.Launch(ctx, spec, native.Users{})
}
