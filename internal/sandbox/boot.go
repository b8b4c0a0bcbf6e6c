//go:build linux

package sandbox

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
	"github.com/paddock-sandbox/paddock/internal/saved"
)

const (
	// bootTimeout is generous: a start measures the disk, which may hold millions of files.
	bootTimeout = 3 * time.Minute
	// closingPatience is how long a daemon that is stopping, and so serves no one, waits for a woken agent.
	closingPatience = 30 * time.Second
)

// Start brings a sandbox to Running, from whatever state it is in.
func (m *Manager) Start(ctx context.Context, ref string) (api.Sandbox, error) {
	return m.withOp(ctx, ref, func(b *box) error { return m.ensureRunning(ctx, b) })
}

func (m *Manager) ensureRunning(ctx context.Context, b *box) error {
	if err := m.Meter.Allow(b.snapshot().Tenancy.Team); err != nil {
		return err
	}
	m.noticeCrash(ctx, b)
	if r := b.currentRun(); r != nil {
		if err := m.checkTeamTier(b.snapshot()); err != nil { // an earlier daemon may have allowed it
			return err
		}
		r.use.touch()
		m.renewAfterFailedPause(ctx, b, r)
		return r.setFrozen(ctx, false)
	}
	if err := m.ensureLocal(ctx, b); err != nil {
		return err
	}
	if err := m.resumeRollback(ctx, b); err != nil {
		return err
	}
	before := b.snapshot()
	b.update(func(r *record) { r.Notice = "" })
	err := m.bootOrWake(ctx, b)
	if now := b.snapshot(); err != nil && now.State == api.Starting {
		if now.Memory {
			return errors.Join(err, m.undoWake(ctx, b, before.Reason))
		}
		if before.Memory {
			before.State = api.Stopped
		}
		err = errors.Join(err, m.settle(ctx, b, before.State, before.Reason))
	}
	return err
}

func (m *Manager) bootOrWake(ctx context.Context, b *box) error {
	if b.snapshot().Memory {
		return m.wake(ctx, b)
	}
	return m.boot(ctx, b)
}

// boot takes a sandbox through Starting to Running. After a failure, the caller
// clears up what was started.
func (m *Manager) boot(ctx context.Context, b *box) error {
	next, err := m.beginRun(ctx, b, func(next *record) { next.State, next.Reason, next.WakingAt = api.Starting, "", time.Now().UTC() })
	if err != nil {
		return err
	}
	if next.Memory {
		// Once restored, the guest changes its disk, and the save no longer matches it.
		ctx = context.WithoutCancel(ctx)
	}
	r, err := m.startGuest(ctx, b, next)
	if err != nil {
		return err
	}
	if err := m.enterRunning(ctx, b, r); err != nil {
		return err
	}
	return m.startTemplate(ctx, b, r, next)
}

// beginRun waits for memory, and puts a new run on record.
func (m *Manager) beginRun(ctx context.Context, b *box, change func(*record)) (record, error) {
	if err := m.Meter.Allow(b.snapshot().Tenancy.Team); err != nil {
		return record{}, err
	}
	if err := m.finishPin(ctx, b); err != nil {
		return record{}, err
	}
	if err := m.admit(ctx, b); err != nil {
		return record{}, err
	}
	next, err := m.prepareRun(b)
	if change(&next); err == nil && b.spare == nil { // a spare's run is on record already
		err = m.persist(ctx, b, next)
	}
	if err != nil {
		m.memory.release(b.id)
		return next, err
	}
	m.publish(b, next, nil)
	return next, nil
}

// enterRunning takes over r, whose agent has answered.
func (m *Manager) enterRunning(ctx context.Context, b *box, r *run) error {
	next := b.snapshot()
	woken := next.Created && next.Memory
	next.WakingAt = time.Time{}
	next.State, next.Created, next.Memory, next.SavedToken = api.Running, next.setup == nil, false, ""
	next.Tenancy.Lease = next.Tenancy.Lease.running()
	if now := time.Now().UTC(); next.Limits.TimeoutMS > 0 && !next.ExpiresAt.After(now) {
		next.ExpiresAt = now.Add(next.timeout())
	}
	if err := m.persist(ctx, b, next); err != nil && woken {
		// It has run, so there is no going back to the save. A daemon that finds it Starting keeps it.
		slog.Warn("a sandbox woke without a record of it", "id", b.id, "error", err)
	} else if err != nil {
		r.detach()
		return err
	}
	m.publish(b, next, r)
	m.watch(b, r, next)
	// The guest has the files open for as long as it needs them.
	return os.RemoveAll(b.memoryDir())
}

// prepareRun returns the box's record with a new run's fields. Limits are planned
// again, since this daemon may not be able to keep what an earlier one could.
func (m *Manager) prepareRun(b *box) (next record, err error) {
	next = b.snapshot()
	if err := m.checkTeamTier(next); err != nil {
		return next, err
	}
	if _, err := m.availableTier(next.Isolation); err != nil {
		return next, err
	}
	if err := checkShares(next.Shares, m.Dirs); err != nil {
		return next, err
	}
	if next.Created {
		disk := next.Limits.DiskBytes
		if next.Limits, next.Enforcement, err = m.planLimits(next); err != nil {
			return next, err
		}
		next.Limits.DiskBytes = disk // the default must not shrink under its files
	}
	next.Group, next.Pinned = m.Limits.Group(b.id, next.Limits), m.shorten(b.id, next.Pinned)
	if !next.Memory {
		next.ExpiresAt = time.Time{}
	}
	if !next.Memory || next.Token == "" {
		next.Token = rand.Text()
	}
	if !next.Memory {
		next.TrustLayer, err = m.networks.authority.Layer(next.Image)
	}
	return next, err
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
	if rec.Memory {
		spec.Memory = b.memoryDir()
		spec.Verified = sync.OnceValue(func() error { return saved.Verify(spec.Memory) })
		go spec.Verified() //nolint:errcheck // the driver asks again, and waits
	}
	if rec.hasCopy() { // now, for the disk may be full by the first diff or removal
		_ = os.MkdirAll(filepath.Join(b.dir, workspaceFolder), 0o700) // copyOf tries again
	}
	guest, err := m.guestFor(ctx, b, rec, spec)
	if err != nil {
		b.update(func(r *record) { r.WakingAt = time.Time{} }) // it never ran
		return nil, causeOr(ctx, err)
	}
	r, err := m.attach(b, rec, guest)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(m.open, func() { time.AfterFunc(closingPatience, cancel) })()
	if err := m.greet(ctx, b, r, rec); err != nil {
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
		RunDir: b.runDir(), Image: rec.trustingImage(), Layers: m.layerDirs(b, rec), Shares: rec.Shares,
		Limits: rec.Limits, Confine: rec.Group.Confine, Agent: m.AgentProgram,
	}
	if err := errors.Join(m.checkImage(rec), m.addVolumes(&spec, rec)); err != nil {
		return spec, err
	}
	if rec.hasCopy() {
		if spec.WorkspaceBase, err = m.Bases.Hold(rec.Workspace.Base, b.id); err != nil {
			return spec, err
		}
	}
	spec.AgentConfig, err = json.Marshal(m.agentConfig(b, rec))
	return spec, err
}

// agentConfig is what a sandbox's agent is told, at boot or on becoming this sandbox's.
func (m *Manager) agentConfig(b *box, rec record) wire.Config {
	config := wire.Config{
		Token: rec.Token, Gateway: driver.GatewayAddr.String(), MaxProcesses: rec.Limits.Processes,
		Env: slices.Concat(rec.baseEnv(), []api.Text{api.Text("PADDOCK_SANDBOX_ID=" + b.id)}),
	}
	config.User, config.Workdir = rec.Image.Owner().User, api.Text(rec.Image.Workdir)
	if rec.Workspace != nil {
		config.Workdir = api.Text(path.Join(api.WorkspaceDir, string(rec.Workspace.Workdir)))
	}
	return config
}

// greet waits for a new guest's agent. One that was restored from another run's
// memory is made this one's.
func (m *Manager) greet(ctx context.Context, b *box, r *run, rec record) error {
	return r.awaitAgent(ctx, func(ctx context.Context) error {
		if rec.Memory && rec.SavedToken != rec.Token {
			err := r.agentFor(rec.SavedToken).Configure(ctx, wire.Configure{Config: m.agentConfig(b, rec), Detach: true})
			if !api.IsKind(err, api.Denied) { // else an earlier try has changed the token
				return err
			}
		}
		if rec.Memory { // its secrets or presets may have changed while it slept
			return r.agent.Configure(ctx, wire.Configure{Config: m.agentConfig(b, rec)})
		}
		_, err := r.agent.Hello(ctx)
		return err
	})
}
