//go:build linux

// Package gvisor is the driver that gives each sandbox a gVisor kernel.
//
// A sandbox is two host processes, which the driver starts side by side: the
// kernel, and the file server that is its only way to any file. It does not go
// through runsc, whose gofer needs a host id for each guest user, and whose link
// needs a host network device to copy addresses from.
package gvisor

import (
	"context"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/launch"
)

// The files of a run.
const (
	controlSocket = "kernel.sock"
	frozenFile    = "frozen"
)

// Driver implements driver.Driver.
type Driver struct {
	// Kernel and FileServer are the paths of paddock-gvisor and paddock-disk.
	Kernel, FileServer string
	// Builds is a folder in which the programs that saves need are kept.
	Builds string
}

var _ driver.Driver = Driver{}

// Adopt implements driver.Driver.
func (d Driver) Adopt(ctx context.Context, runDir string) (driver.Guest, error) {
	g := newGuest(d, runDir)
	files, err := g.Adopt(ctx, 1)
	if err != nil {
		return nil, err
	}
	g.link = files[0]
	g.readPhase()
	return g, nil
}

// Destroy implements driver.Driver.
func (Driver) Destroy(ctx context.Context, runDir string) error { return launch.Destroy(ctx, runDir) }
