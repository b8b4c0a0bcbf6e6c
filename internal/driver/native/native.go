//go:build linux

// Package native is what the process and container tiers share: a guest on the
// host's own kernel, in namespaces, with its layers under the host's overlayfs.
//
// A sandbox is one host process, the keeper, with the guest below it.
package native

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/native/keeper"
	"github.com/paddock-sandbox/paddock/internal/driver/native/owners"
	"github.com/paddock-sandbox/paddock/internal/hostproc"
)

// The files of a run.
const (
	recordFile    = "keeper.json"
	controlSocket = "keeper.sock"
	keeperLog     = "keeper.log"
)

// Driver has the methods of driver.Driver that both tiers have in common.
type Driver struct {
	// Helper is the path of paddock-native.
	Helper string
	// State is a folder for what is made from layers, which both tiers may share.
	State string
	// Criu, if set, is the path of the program that keeps memory.
	Criu string
}

// record is how a later daemon finds a run, and tidies up after it.
type record struct {
	Version int               `json:"version"`
	Keeper  hostproc.Identity `json:"keeper"`
	Top     string            `json:"top"`
	Owners  owners.Map        `json:"owners"`
	// Volumes are the folders of those in which the guest's other users may leave files.
	Volumes []string `json:"volumes,omitempty"`
	Memory  int64    `json:"memory"`
	Tasks   int      `json:"tasks"`
	// Saves is set if CRIU can keep the guest's memory.
	Saves bool `json:"saves,omitempty"`
}

const recordVersion = 1

func readRecord(runDir string) (record, error) {
	return driver.ReadRecord[record](filepath.Join(runDir, recordFile), recordVersion)
}

// Adopt implements driver.Driver.
func (d Driver) Adopt(ctx context.Context, runDir string) (driver.Guest, error) {
	r, err := readRecord(runDir)
	if err != nil {
		return nil, err
	}
	g := &guest{driver: d, runDir: runDir, record: r}
	if g.keeper, err = hostproc.Find(r.Keeper); err == nil {
		err = g.ask(ctx, keeper.Hello)
	}
	if err == nil {
		return g.declared(), nil
	}
	g.Close()
	if errors.Is(err, hostproc.ErrGone) || errors.Is(err, unix.ECONNREFUSED) || errors.Is(err, unix.ECONNRESET) {
		err = fmt.Errorf("%w: %s", driver.ErrGone, g.Reason())
	}
	return nil, err
}

// Destroy implements driver.Driver. It leaves the top layer in the stored form.
func (d Driver) Destroy(ctx context.Context, runDir string) error {
	r, err := readRecord(runDir)
	if errors.Is(err, driver.ErrGone) {
		return nil
	}
	if err != nil {
		return err
	}
	process, err := hostproc.Find(r.Keeper)
	if err == nil {
		err = process.Kill(ctx)
	}
	if err != nil && !errors.Is(err, hostproc.ErrGone) {
		return err
	}
	// A layer that is left in the live form can still be read and started, and must stay removable.
	err = d.do(ctx, owners.Job{Op: owners.Store, Map: r.Owners, Source: r.Top})
	for _, volume := range r.Volumes {
		err = errors.Join(err, d.do(ctx, owners.Job{Op: owners.Reclaim, Map: r.Owners, Source: volume}))
	}
	if err != nil {
		slog.Warn("recording the owners of a sandbox's files", "layer", r.Top, "error", err)
	}
	if err := os.Remove(filepath.Join(runDir, recordFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
