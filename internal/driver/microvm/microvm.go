//go:build linux

// Package microvm is the driver that gives each sandbox a virtual machine with a Linux kernel.
//
// A sandbox is two host processes: the monitor, in a jail, and the bridge, which
// serves it files and joins it to the link. No sandbox boots. Each goes on from a
// saved machine, if only from a blank one, whose memory it shares copy-on-write.
package microvm

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/launch"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/kernel"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/monitor"
)

// The files of a run.
const (
	controlSocket = "monitor.sock"
	consoleLog    = "console.log"
	needsFile     = "machine.json"
)

// Driver implements driver.Driver.
type Driver struct {
	Monitor monitor.Monitor
	// Helper is the path of paddock-vm.
	Helper string
	// Dir has the folders below.
	Dir string
	// MayEmulate allows machines to be emulated where KVM does not work.
	MayEmulate bool
}

var _ driver.Driver = Driver{}

// Kernels is the store of package kernel, in the driver's folder.
func Kernels(dir string) string { return filepath.Join(dir, "kernels") }

// Cache has blank machines and the verdicts of probes, which are made again when missing.
func Cache(dir string) string { return filepath.Join(dir, "cache") }

// Prepare is kernel.Prepare in the driver's folder, and returns the kernel's name. Probes and blank machines then boot afresh.
func Prepare(ctx context.Context, dir, deb string) (string, error) {
	if err := checkArchitecture(); err != nil {
		return "", err
	}
	k, err := kernel.Prepare(ctx, Kernels(dir), deb)
	if err != nil {
		return "", err
	}
	for _, pattern := range []string{"*.verdict", "*.blank"} {
		paths, _ := filepath.Glob(filepath.Join(Cache(dir), pattern))
		for _, path := range paths {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return k.Name, err
}

// Adopt implements driver.Driver.
func (d Driver) Adopt(ctx context.Context, runDir string) (driver.Guest, error) {
	g := d.newGuest(runDir)
	files, err := g.Adopt(ctx, 2)
	if err != nil {
		return nil, err
	}
	g.link, g.init = files[0], files[1]
	if g.needs, err = readNeeds(runDir); err == nil {
		err = g.recoverPhase(ctx)
	}
	if err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

// Destroy implements driver.Driver.
func (Driver) Destroy(ctx context.Context, runDir string) error { return launch.Destroy(ctx, runDir) }
