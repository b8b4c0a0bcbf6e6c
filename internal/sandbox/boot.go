//go:build linux

package sandbox

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"os"
	"path"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

// bootTimeout is generous: a start measures the disk, which may hold millions of files.
const bootTimeout = 3 * time.Minute

// Start boots a stopped or crashed sandbox. A running one is left as it is.
func (m *Manager) Start(ctx context.Context, ref string) (api.Sandbox, error) {
	return m.withOp(ctx, ref, func(b *box) error { return m.ensureRunning(ctx, b) })
}

func (m *Manager) ensureRunning(ctx context.Context, b *box) error {
	m.noticeCrash(ctx, b)
	before := b.snapshot()
	if before.State == api.Running {
		return nil
	}
	err := m.boot(ctx, b)
	if err != nil && b.snapshot().State == api.Starting {
		err = errors.Join(err, m.settle(ctx, b, before.State, before.Reason))
	}
	return err
}

// boot takes a sandbox through Starting to Running. After a failure, the caller
// clears up what was started.
func (m *Manager) boot(ctx context.Context, b *box) error {
	next, err := m.prepareRun(b)
	if err != nil {
		return err
	}
	next.State, next.Reason = api.Starting, ""
	if err := m.persist(ctx, b, next); err != nil {
		return err
	}
	b.publish(next, nil)
	r, err := m.startGuest(ctx, b, next)
	if err != nil {
		return err
	}
	next.State, next.Created = api.Running, true
	if next.Limits.TimeoutMS > 0 {
		next.ExpiresAt = time.Now().UTC().Add(time.Duration(next.Limits.TimeoutMS) * time.Millisecond)
	}
	if err := m.persist(ctx, b, next); err != nil {
		r.detach()
		return err
	}
	b.publish(next, r)
	m.watch(b, r, next)
	return nil
}

// prepareRun returns the box's record with a new run's fields. Limits are planned
// again, since this daemon may not be able to keep what an earlier one could.
func (m *Manager) prepareRun(b *box) (next record, err error) {
	next = b.snapshot()
	if err := checkShares(next.Shares, m.Dirs); err != nil {
		return next, err
	}
	if next.Created {
		disk := next.Limits.DiskBytes
		if next.Limits, next.Enforcement, err = m.Limits.Plan(next.Asked); err != nil {
			return next, err
		}
		next.Limits.DiskBytes = disk // the default must not shrink under its files
	}
	next.Token, next.Group, next.ExpiresAt = rand.Text(), m.Limits.Group(b.id, next.Limits), time.Time{}
	return next, nil
}

// startGuest returns once the guest's agent answers.
func (m *Manager) startGuest(ctx context.Context, b *box, rec record) (*run, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, bootTimeout,
		api.Errorf(api.Unavailable, "the sandbox did not start within %s", bootTimeout).WithHint("Run `paddock doctor`."))
	defer cancel()
	spec, err := m.driverSpec(b, rec)
	if err != nil {
		return nil, err
	}
	for _, dir := range append([]string{spec.RunDir}, spec.Layers...) {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
	}
	guest, err := m.Drivers[rec.Isolation].Start(ctx, spec)
	if err != nil {
		return nil, causeOr(ctx, err)
	}
	r, err := attach(guest, rec.Token)
	if err != nil {
		return nil, err
	}
	if err := r.awaitAgent(ctx); err != nil {
		r.detach()
		return nil, causeOr(ctx, err)
	}
	return r, nil
}

func causeOr(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (m *Manager) driverSpec(b *box, rec record) (spec driver.Spec, err error) {
	spec = driver.Spec{
		RunDir: b.runDir(), Image: rec.Image, Layers: b.layerDirs(rec), Shares: rec.Shares,
		Limits: rec.Limits, Confine: rec.Group.Confine, Agent: m.AgentProgram,
	}
	config := wire.Config{
		Token: rec.Token, Gateway: driver.GatewayAddr.String(), MaxProcesses: rec.Limits.Processes,
		Env: slices.Concat(api.Texts(rec.Image.Env), rec.Env),
	}
	config.User, config.Workdir = rec.Image.Owner().User, api.Text(rec.Image.Workdir)
	if err := errors.Join(m.checkImage(rec), m.addVolumes(&spec, rec)); err != nil {
		return spec, err
	}
	if w := rec.Workspace; w != nil {
		config.Workdir = api.Text(path.Join(api.WorkspaceDir, string(w.Workdir)))
		if w.Base != "" {
			if spec.WorkspaceBase, err = m.Bases.Hold(w.Base, b.id); err != nil {
				return spec, err
			}
		}
	}
	spec.AgentConfig, err = json.Marshal(config)
	return spec, err
}
