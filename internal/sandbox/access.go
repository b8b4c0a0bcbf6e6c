//go:build linux

package sandbox

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/guestclient"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

// Agent returns the way into a sandbox, which it wakes or starts if need be. A
// pause waits until the caller calls release, which may be repeated. A connection
// that can be made again after a pause may outlive that.
func (m *Manager) Agent(ctx context.Context, ref string) (agent *guestclient.Client, release func(), err error) {
	return m.agentOf(ctx, ref, api.Paused, api.Stopped)
}

// RunningAgent is Agent for a call about processes, which a stopped sandbox has
// none of. For one, it fails with api.Conflict and the reason.
func (m *Manager) RunningAgent(ctx context.Context, ref string) (agent *guestclient.Client, release func(), err error) {
	return m.agentOf(ctx, ref, api.Paused)
}

// AwakeAgent is RunningAgent for a caller who would rather wait than undo a pause.
// For a paused sandbox it fails with api.Asleep.
func (m *Manager) AwakeAgent(ctx context.Context, ref string) (agent *guestclient.Client, release func(), err error) {
	return m.agentOf(ctx, ref)
}

func (m *Manager) agentOf(ctx context.Context, ref string, from ...api.State) (agent *guestclient.Client, release func(), err error) {
	_, err = m.withOp(ctx, ref, func(b *box) (err error) {
		agent, release, err = m.liveAgent(ctx, b, from...)
		return err
	})
	return agent, release, err
}

// liveAgent thaws a frozen sandbox, and starts one that is in a state of from.
func (m *Manager) liveAgent(ctx context.Context, b *box, from ...api.State) (*guestclient.Client, func(), error) {
	m.noticeCrash(ctx, b)
	if state := b.snapshot().resting(); state != api.Running && !slices.Contains(from, state) {
		failure := b.notRunning()
		if state == api.Paused {
			failure.Kind = api.Asleep
			notify(ctx, "%s. The command waits until it wakes, as on `paddock resume %s` or any input", failure.Message, b.ref())
		}
		return nil, nil, failure
	}
	if err := b.checkWake(); err != nil {
		return nil, nil, err
	}
	if err := m.ensureRunning(ctx, b); err != nil {
		return nil, nil, err
	}
	r := b.currentRun()
	return r.agent, r.use.beginCall(), nil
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
	if b.snapshot().resting() != api.Crashed {
		defer b.op.unlock()
		return m.liveAgent(ctx, b, api.Paused, api.Stopped)
	}
	if err := m.ensureLocal(ctx, b); err != nil {
		b.op.unlock()
		return nil, nil, err
	}
	return m.lendGuest(ctx, b)
}

// lendGuest takes over the caller's hold on op.
func (m *Manager) lendGuest(ctx context.Context, b *box) (*guestclient.Client, func(), error) {
	rec, err := m.beginRun(ctx, b, func(*record) {})
	if err != nil {
		b.op.unlock()
		return nil, nil, err
	}
	r, err := m.startGuest(ctx, b, rec)
	if err != nil {
		defer b.op.unlock()
		return nil, nil, errors.Join(err, m.endRun(ctx, b, rec))
	}
	release := sync.OnceFunc(func() {
		defer b.op.unlock()
		r.shutDown(ctx, b)
		r.detach()
		if err := m.endRun(ctx, b, rec); err != nil {
			slog.Error("ending a lent guest", "id", b.id, "error", err)
		}
	})
	go func() { // no one else watches this guest
		select {
		case <-r.guest.Done():
			release()
		case <-r.held.Done():
		}
	}()
	return r.agent, release, nil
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
	if err := m.ensureLocalFiles(ctx, b); err != nil {
		b.files.unlock()
		return workspace.Copy{}, nil, err
	}
	rec, letGo := m.holdLayers(b)
	release = func() { letGo(); b.files.unlock() }
	files, err := m.copyOf(b, rec)
	if err != nil {
		release()
		return workspace.Copy{}, nil, err
	}
	return files, release, nil
}

// holdLayers keeps the record's pinned layers for a reader, since a wake may merge
// and delete them meanwhile. The caller holds files.
func (m *Manager) holdLayers(b *box) (_ record, letGo func()) {
	reader := b.id + "/reader"
	b.mu.Lock()
	defer b.mu.Unlock()
	_ = m.Layers.Hold(reader, b.record.Pinned...) // it gives up none, and so cannot fail
	return b.record, func() {
		if err := m.Layers.Hold(reader); err != nil {
			slog.Error("freeing layers", "id", b.id, "error", err)
		}
	}
}

func (r record) hasCopy() bool { return r.Workspace != nil && r.Workspace.Base != "" }

func (m *Manager) copyOf(b *box, rec record) (workspace.Copy, error) {
	switch {
	case !rec.Created:
		return workspace.Copy{}, api.Errorf(api.Unavailable, "sandbox %s is still starting", b.ref()).WithHint("Try again.")
	case rec.RollingBack != "":
		return workspace.Copy{}, halfRolledBack(b)
	case rec.Pinning != "": // a layer is not in its place, and its changes would be missed
		return workspace.Copy{}, api.Errorf(api.Conflict, "a fork or snapshot of sandbox %s was cut short", b.ref()).
			WithHint("Free some disk, and run `paddock daemon stop`: the next daemon clears up.")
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
	stateDir := filepath.Join(b.dir, workspaceFolder)
	return workspace.Copy{
		SandboxID: b.id, Spec: *rec.Workspace, BaseDir: baseDir, Layers: m.layerDirs(b, rec), StateDir: stateDir,
	}, os.MkdirAll(stateDir, 0o700)
}

// refuseUnapplied fails unless it is sure that the sandbox holds no work of value.
func (m *Manager) refuseUnapplied(ctx context.Context, b *box) error {
	var files workspace.Copy
	var changes *api.Changes
	err := m.ensureLocal(ctx, b)
	if err == nil {
		files, err = m.copyOf(b, b.snapshot())
	}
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
