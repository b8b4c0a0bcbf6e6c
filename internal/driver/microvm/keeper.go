//go:build linux

package microvm

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/kernel"
	"github.com/paddock-sandbox/paddock/internal/image"
)

const maxNeedsBytes = 16 << 20

// The build that a save needs is its kernel, for the modules. The agent is in its memory.
var _ driver.Mover = Driver{}

// Needs implements driver.Mover.
func (Driver) Needs(of driver.Guest, memory string) (json.RawMessage, error) {
	if g, running := of.(*guest); running {
		return json.Marshal(g.needs)
	}
	return os.ReadFile(filepath.Join(memory, needsFile))
}

// Meets implements driver.Mover.
func (d Driver) Meets(raw json.RawMessage, agent string, img image.Image) error {
	var n needs
	if json.Unmarshal(raw, &n) != nil || n.Version != needsVersion {
		return fmt.Errorf("%w: another version of Paddock saved it", driver.ErrIncompatible)
	}
	p, err := d.platform(context.Background(), agent)
	if err != nil {
		return fmt.Errorf("%w: the microvm tier is not available: %w", driver.ErrIncompatible, err)
	}
	return p.meets(n, img)
}

// AdoptMemory implements driver.Keeper.
func (d Driver) AdoptMemory(memory, agent string, img image.Image) error {
	for _, name := range []string{needsFile, machineFile, tableFile} {
		if info, err := os.Stat(filepath.Join(memory, name)); err != nil || name == needsFile && info.Size() > maxNeedsBytes {
			return fmt.Errorf("%w: it has no usable %s", driver.ErrIncompatible, name)
		}
	}
	raw, err := d.Needs(nil, memory)
	if err != nil {
		return err
	}
	return d.Meets(raw, agent, img)
}

// OldBuilds implements driver.Keeper.
func (d Driver) OldBuilds(string) ([]string, error) { return kernel.Old(Kernels(d.Dir)), nil }

// BuildOfSave implements driver.Keeper. It names no kernel for the save of another tier.
func (d Driver) BuildOfSave(memory string) (string, error) {
	n, err := readNeeds(memory)
	return kernel.Dir(Kernels(d.Dir), n.Kernel), err
}

// BuildOfGuest implements driver.Keeper.
func (d Driver) BuildOfGuest(of driver.Guest) string {
	if g, ok := of.(*guest); ok {
		return kernel.Dir(Kernels(d.Dir), g.needs.Kernel)
	}
	return ""
}

// RemoveBuild implements driver.Keeper.
func (Driver) RemoveBuild(build string) error { return kernel.Remove(build) }
