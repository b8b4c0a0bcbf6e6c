//go:build linux

package native

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/disk"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/native/keeper"
	"github.com/paddock-sandbox/paddock/internal/driver/native/owners"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// plan turns a Spec into what a keeper is sent. Its methods keep the first error.
type plan struct {
	driver Driver
	owners owners.Map
	trees  []*os.File
	err    error
}

func (p *plan) check(err error) {
	if p.err == nil {
		p.err = err
	}
}

func (p *plan) config(ctx context.Context, spec driver.Spec) keeper.Config {
	c := keeper.Config{
		Owners: p.owners.Inside(), Layers: p.users(filepath.Dir(spec.Layers[0]), true), Top: filepath.Base(spec.Layers[0]),
		Agent: p.users(spec.Agent, false), Helper: p.users(p.driver.Helper, false),
		AgentConfig: spec.AgentConfig, Limits: spec.Limits, HostCPUs: runtime.NumCPU(),
	}
	for _, dir := range spec.Layers[1:] {
		c.Own = append(c.Own, p.layer(ctx, dir, api.DefaultUID)...)
	}
	for i, dir := range p.imageLayers(spec.Image) {
		if c.Image = append(c.Image, p.layer(ctx, dir, 0)...); i == 0 {
			c.Trust = &c.Image[len(c.Image)-1]
		}
	}
	for _, b := range spec.Image.Binds {
		source := keeper.Source{Path: api.Text(b.Source)}
		if b.UserOwned && exists(b.Source) {
			source = p.users(b.Source, false)
		}
		c.Binds = append(c.Binds, keeper.Bind{Source: source, Target: b.Target, UserOwned: b.UserOwned})
	}
	if spec.WorkspaceBase != "" {
		c.WorkspaceBase = new(p.users(spec.WorkspaceBase, true))
	}
	for i, share := range spec.Shares {
		source := string(share.Source)
		if spec.VolumeBytes[i] > 0 {
			source = disk.VolumeFiles(source)
		}
		c.Shares = append(c.Shares, keeper.Share{Share: share, From: p.users(source, share.Writable), VolumeBytes: spec.VolumeBytes[i]})
	}
	return c
}

func (p *plan) imageLayers(img image.Image) []string {
	if !p.owners.Many || !slices.ContainsFunc(img.Binds, func(b image.Bind) bool { return b.Target == "/usr" }) {
		return img.Layers
	}
	dir, err := p.driver.rootsLayer()
	p.check(err)
	return append(slices.Clone(img.Layers), dir)
}

// layer returns a layer whose files are by default those of owner, below its view if it needs one.
func (p *plan) layer(ctx context.Context, dir string, owner uint32) (sources []keeper.Source) {
	m := p.owners
	// Without an idmapped mount, all that the host user has is the default user's.
	misowned := m.Many && m.User != layer.Owner{UID: owner, GID: owner}
	view, err := p.driver.viewOf(ctx, owners.Job{Op: owners.View, Map: m, Source: dir, Owner: owner, All: misowned && !isRoot()})
	if p.check(err); view != "" {
		sources = append(sources, p.users(view, true))
	}
	hostID := func(user uint32) uint32 {
		if m.Many && user != owner {
			return rootBase + owner
		}
		return rootsUser
	}
	return append(sources, p.source(dir, layer.Owner{UID: hostID(m.User.UID), GID: hostID(m.User.GID)}, true))
}

// users returns a source that is to be the default user's. Unless it must be, it may turn out to be no one's.
func (p *plan) users(path string, must bool) keeper.Source {
	return p.source(path, layer.Owner{UID: rootsUser, GID: rootsUser}, must)
}

func (p *plan) source(path string, host layer.Owner, must bool) keeper.Source {
	if !isRoot() || p.err != nil {
		return keeper.Source{Path: api.Text(path)}
	}
	mount, err := p.driver.mountAs(path, host)
	if must || !errors.Is(err, errNoIdmap) {
		p.check(err)
	}
	if mount != nil {
		p.trees = append(p.trees, mount)
	}
	return keeper.Source{Path: api.Text(path), Tree: len(p.trees)}
}
