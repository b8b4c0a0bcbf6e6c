//go:build linux

package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	defaultIsolation = "gvisor"
	hostImage        = "host"
	idLength         = 12
	firstLayer       = "0"
)

// Create starts a new sandbox. If it fails, or ctx ends first, nothing is left.
func (m *Manager) Create(ctx context.Context, request api.CreateRequest) (api.Sandbox, error) {
	plan, err := m.plan(ctx, request)
	if err != nil {
		return api.Sandbox{}, err
	}
	b := m.newBox(strings.ToLower(rand.Text()[:idLength]), request.Name, time.Now().UTC())
	b.record = plan
	b.op <- struct{}{}
	defer b.op.unlock()
	if err := m.add(b); err != nil {
		return api.Sandbox{}, err
	}
	if err = m.boot(ctx, b); err == nil {
		err = ctx.Err() // a caller that has gone would never learn the id
	}
	if err != nil {
		return api.Sandbox{}, errors.Join(err, m.destroy(ctx, b))
	}
	return b.describe(), nil
}

// plan checks a request, and settles everything about the sandbox but its run.
func (m *Manager) plan(ctx context.Context, request api.CreateRequest) (record, error) {
	r := record{
		State: api.Starting, Isolation: cmp.Or(request.Isolation, defaultIsolation), ImageName: cmp.Or(request.Image, hostImage),
		Asked: request.Limits, Env: request.Env, Workspace: request.Workspace, Layers: []string{firstLayer},
	}
	if m.Drivers[r.Isolation] == nil {
		return r, api.Errorf(api.Unsupported, "this build has no isolation tier %q", r.Isolation).
			WithHint("It has: %s.", strings.Join(slices.Sorted(maps.Keys(m.Drivers)), ", "))
	}
	if err := cmp.Or(checkName(request.Name), checkEnv(request.Env), checkWorkspace(request.Workspace)); err != nil {
		return r, err
	}
	var err error
	if r.Shares, err = resolveShares(request.Shares, m.Dirs); err != nil {
		return r, err
	}
	if r.Limits, r.Enforcement, err = m.Limits.Plan(r.Asked); err != nil {
		return r, err
	}
	if r.Volumes, err = m.resolveVolumes(request); err != nil {
		return r, err
	}
	r.Image, err = m.rootOf(ctx, r.ImageName, request.HostTools)
	return r, err
}
