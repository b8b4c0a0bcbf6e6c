//go:build linux

package gvisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/image"
)

const maxNeedsBytes = 16 << 20

var _ driver.Mover = Driver{}

func (d Driver) installed(agent string) (b build, err error) {
	b = build{kernel: d.Kernel, server: d.FileServer, agent: agent}
	b.id, err = identify(b.programs())
	return b, err
}

// AdoptMemory implements driver.Keeper.
func (d Driver) AdoptMemory(memory, agent string, img image.Image) error {
	installed, err := d.installed(agent)
	if err != nil {
		return err
	}
	for _, name := range append([]string{needsFile}, memoryFiles...) {
		if info, err := os.Stat(filepath.Join(memory, name)); err != nil || name == needsFile && info.Size() > maxNeedsBytes {
			return fmt.Errorf("%w: it has no usable %s", driver.ErrIncompatible, name)
		}
	}
	data, err := os.ReadFile(filepath.Join(memory, needsFile))
	if err == nil {
		err = d.Meets(data, agent, img)
	}
	if err != nil {
		return err
	}
	return keep(d.Builds, installed)
}

// Needs implements driver.Mover.
func (d Driver) Needs(of driver.Guest, memory string) (json.RawMessage, error) {
	if g, ok := of.(*guest); ok {
		return json.Marshal(needs{Version: needsVersion, Build: g.Build, CPUFeatures: cpuFeatures()})
	}
	return os.ReadFile(filepath.Join(memory, needsFile))
}

// Meets implements driver.Mover.
func (d Driver) Meets(data json.RawMessage, agent string, img image.Image) error {
	installed, err := d.installed(agent)
	if err != nil {
		return err
	}
	var n needs
	if err := json.Unmarshal(data, &n); err != nil || n.Version != needsVersion || n.Build != installed.id {
		return fmt.Errorf("%w: another build of Paddock saved it", driver.ErrIncompatible)
	}
	return n.check(img)
}

// OldBuilds implements driver.Keeper.
func (d Driver) OldBuilds(agent string) (builds []string, err error) {
	installed, err := d.installed(agent)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(d.Builds)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if entry.Name() != installed.id && entry.Name() != partialBuild {
			builds = append(builds, filepath.Join(d.Builds, entry.Name()))
		}
	}
	return builds, err
}

// BuildOfSave implements driver.Keeper.
func (d Driver) BuildOfSave(memory string) (string, error) {
	id, err := BuildOf(memory)
	return filepath.Join(d.Builds, id), err
}

// BuildOfGuest implements driver.Keeper.
func (d Driver) BuildOfGuest(of driver.Guest) string {
	if g, ok := of.(*guest); ok {
		return filepath.Join(d.Builds, g.Build)
	}
	return ""
}

// RemoveBuild implements driver.Keeper.
func (d Driver) RemoveBuild(build string) error {
	keeping.Lock()
	defer keeping.Unlock()
	scratch := filepath.Join(d.Builds, partialBuild)
	if err := errors.Join(os.RemoveAll(scratch), os.Rename(build, scratch)); err != nil {
		return err
	}
	return os.RemoveAll(scratch)
}
