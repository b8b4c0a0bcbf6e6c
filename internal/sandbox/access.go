//go:build linux

package sandbox

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/guestclient"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

// Agent returns the way into a sandbox, and starts it if it is stopped. The
// caller calls release when it has finished.
func (m *Manager) Agent(ctx context.Context, ref string) (agent *guestclient.Client, release func(), err error) {
	return m.agentOf(ctx, ref, true)
}

// RunningAgent is Agent for a call about processes, which a stopped sandbox has
// none of. It fails with api.Conflict, and the reason, unless the sandbox is running.
func (m *Manager) RunningAgent(ctx context.Context, ref string) (agent *guestclient.Client, release func(), err error) {
	return m.agentOf(ctx, ref, false)
}

func (m *Manager) agentOf(ctx context.Context, ref string, start bool) (agent *guestclient.Client, release func(), err error) {
	_, err = m.withOp(ctx, ref, func(b *box) (err error) {
		agent, err = m.liveAgent(ctx, b, start)
		return err
	})
	return agent, func() {}, err
}

func (m *Manager) liveAgent(ctx context.Context, b *box, start bool) (*guestclient.Client, error) {
	m.noticeCrash(ctx, b)
	if start && b.snapshot().State == api.Stopped {
		if err := m.ensureRunning(ctx, b); err != nil {
			return nil, err
		}
	}
	if r := b.currentRun(); r != nil {
		return r.agent, nil
	}
	rec := b.snapshot()
	failure := api.Errorf(api.Conflict, "sandbox %s is %s", b.ref(), rec.State)
	if rec.State == api.Crashed {
		failure.Message = "sandbox " + b.ref() + " has crashed"
	}
	if rec.Reason != "" {
		failure.Message += ": " + rec.Reason
	}
	return nil, failure.WithHint("Its files are kept. Start it again with `paddock start %s`.", b.ref())
}

// FileAgent is Agent for a call about files, which also serves a crashed sandbox.
// That stays crashed: it is lent a guest until release, and nothing else can use it meanwhile.
func (m *Manager) FileAgent(ctx context.Context, ref string) (agent *guestclient.Client, release func(), err error) {
	b, err := m.find(ref)
	if err != nil {
		return nil, nil, err
	}
	if err := b.acquire(ctx, b.op); err != nil {
		return nil, nil, err
	}
	m.noticeCrash(ctx, b)
	if b.snapshot().State != api.Crashed {
		defer b.op.unlock()
		agent, err = m.liveAgent(ctx, b, true)
		return agent, func() {}, err
	}
	return m.lendGuest(ctx, b)
}

// lendGuest takes over the caller's hold on op.
func (m *Manager) lendGuest(ctx context.Context, b *box) (*guestclient.Client, func(), error) {
	rec, err := m.prepareRun(b)
	if err == nil {
		err = m.persist(ctx, b, rec)
	}
	if err != nil {
		b.op.unlock()
		return nil, nil, err
	}
	b.publish(rec, nil)
	r, err := m.startGuest(ctx, b, rec)
	if err != nil {
		defer b.op.unlock()
		return nil, nil, errors.Join(err, m.endRun(ctx, b, rec))
	}
	return r.agent, func() {
		defer b.op.unlock()
		r.shutDown(ctx, b)
		r.detach()
		if err := m.endRun(ctx, b, rec); err != nil {
			slog.Error("ending a lent guest", "id", b.id, "error", err)
		}
	}, nil
}

// Workspace returns the host's side of a sandbox's copy, for the caller alone
// until it calls release. Agent may be called meanwhile.
func (m *Manager) Workspace(ctx context.Context, ref string) (_ workspace.Copy, release func(), err error) {
	b, err := m.find(ref)
	if err != nil {
		return workspace.Copy{}, nil, err
	}
	if err := b.acquire(ctx, b.files); err != nil {
		return workspace.Copy{}, nil, err
	}
	files, err := m.copyOf(b)
	if err != nil {
		b.files.unlock()
		return workspace.Copy{}, nil, err
	}
	return files, b.files.unlock, nil
}

func (r record) hasCopy() bool { return r.Workspace != nil && r.Workspace.Base != "" }

func (m *Manager) copyOf(b *box) (workspace.Copy, error) {
	rec := b.snapshot()
	switch {
	case !rec.Created:
		return workspace.Copy{}, api.Errorf(api.Unavailable, "sandbox %s is still starting", b.ref()).WithHint("Try again.")
	case rec.Workspace == nil:
		return workspace.Copy{}, api.Errorf(api.Conflict, "sandbox %s has no copy of a project", b.ref()).
			WithHint("Take files out with `paddock cp %s:PATH .`.", b.ref())
	case !rec.hasCopy():
		return workspace.Copy{}, api.Errorf(api.Conflict, "sandbox %s works on the live folder, not on a copy", b.ref()).
			WithHint("Its changes are already in %s.", rec.Workspace.Folder)
	}
	baseDir, err := m.Bases.Hold(rec.Workspace.Base, b.id)
	if err != nil {
		return workspace.Copy{}, err
	}
	stateDir := filepath.Join(b.dir, "workspace")
	return workspace.Copy{
		SandboxID: b.id, Spec: *rec.Workspace, BaseDir: baseDir, Layers: b.layerDirs(rec), StateDir: stateDir,
	}, os.MkdirAll(stateDir, 0o700)
}

// refuseUnapplied fails unless it is sure that the sandbox holds no work of value.
func (m *Manager) refuseUnapplied(ctx context.Context, b *box) error {
	files, err := m.copyOf(b)
	var changes *api.Changes
	if err == nil {
		changes, err = files.Unapplied(ctx)
	}
	if err != nil {
		return api.Errorf(api.Conflict, "cannot tell whether sandbox %s has unapplied changes: %w", b.ref(), err).
			WithHint("Remove it all the same with `paddock rm --force %s`.", b.ref())
	}
	if !changes.Empty() {
		return api.Errorf(api.Conflict, "sandbox %s has unapplied changes", b.ref()).
			WithHint("Take them with `paddock apply %[1]s`, or drop them with `paddock rm --force %[1]s`.", b.ref())
	}
	return nil
}
