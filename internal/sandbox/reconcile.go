//go:build linux

package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/layer"
	"github.com/paddock-sandbox/paddock/internal/saved"
)

const (
	adoptTimeout = 10 * time.Second
	// adoptPatience is how long an agent has to show that its guest is running.
	adoptPatience    = 3 * time.Second
	reconcileWorkers = 8
)

// Open loads the stored sandboxes, and makes the store and the machine agree:
// afterwards each sandbox is usable or gone.
func Open(ctx context.Context, config Config) (*Manager, error) {
	m := &Manager{Config: config, byID: map[string]*box{}, byName: map[string]*box{}, snapshots: map[string]*snapshot{}}
	m.open, m.beginClosing = context.WithCancel(context.WithoutCancel(ctx))
	m.AgentState.Dir = filepath.Join(m.Dirs.Data, "agent-state")
	m.openCapacity()
	m.openCold()
	var err error
	if m.Layers, err = saved.OpenLayers(filepath.Join(m.Dirs.Data, "layers")); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(m.sandboxesDir(), 0o700); err != nil {
		return nil, err
	}
	if err := layer.Probe(m.sandboxesDir()); err != nil {
		return nil, api.Errorf(api.Unsupported, "%s cannot hold a sandbox's disk: %w", m.Dirs.Data, err).
			WithHint("Set PADDOCK_HOME to a folder on a local file system with free space, such as ext4, XFS or Btrfs.")
	}
	if err := m.openStores(); err != nil {
		return nil, err
	}
	rows, err := m.Store.Sandboxes(ctx)
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		b := m.newBox(row.ID, row.Name, row.CreatedAt)
		if err := errors.Join(json.Unmarshal(row.Details, &b.record), m.add(b), m.Layers.Hold(b.id, b.record.Pinned...)); err != nil {
			return nil, fmt.Errorf("loading sandbox %s: %w", row.ID, err)
		}
		b.record.State = row.State
	}
	if err := m.loadSnapshots(ctx); err != nil {
		return nil, err
	}
	m.discardUnkept()
	if err := m.openNetworks(); err != nil {
		return nil, err
	}
	var group errgroup.Group
	group.SetLimit(reconcileWorkers)
	for _, b := range m.boxes() {
		group.Go(func() error {
			b.op <- struct{}{}
			defer b.op.unlock()
			if err := m.reconcile(ctx, b); err != nil {
				slog.Error("recovering a sandbox", "id", b.id, "error", err)
			}
			return nil
		})
	}
	defer m.keepCapacity()
	defer m.keepCold()
	return m, group.Wait()
}

func (m *Manager) reconcile(ctx context.Context, b *box) error {
	rec := b.snapshot()
	if rec.State == api.Removing || !rec.Created || rec.Scratch {
		return m.destroy(ctx, b)
	}
	var err error
	switch {
	case rec.State == api.Running:
		err = m.resumeRun(ctx, b, rec)
	case rec.State == api.Starting && rec.Memory:
		err = m.resumeWake(ctx, b, rec)
	case rec.State == api.Starting:
		err = m.settle(ctx, b, api.Stopped, "the daemon ended while it was starting")
	case rec.State == api.Archived:
		m.publish(b, rec, nil)
		err = m.dropDisk(b) // what an upload or a download left
	default:
		if _, gone := os.Stat(b.runDir()); gone == nil {
			err = m.endRun(ctx, b, rec)
		}
		m.publish(b, rec, nil)
	}
	if err = errors.Join(err, m.finishPin(ctx, b)); err == nil && !b.snapshot().Memory {
		err = os.RemoveAll(b.memoryDir()) // of a pause or a wake that was cut short
	}
	if b.currentRun() != nil && m.forbidsTier(rec.Isolation) {
		err = errors.Join(err, m.stop(ctx, b, "the operator has raised min-isolation above its tier"))
	}
	return errors.Join(err, m.resumeRollback(ctx, b), m.forgetLostSave(ctx, b))
}

// forgetLostSave catches up with a stop or a wake that deleted the save while the
// store, on a full disk, took no note of it.
func (m *Manager) forgetLostSave(ctx context.Context, b *box) error {
	if rec := b.snapshot(); rec.State != api.Paused || rec.RollingBack != "" {
		return nil
	}
	if _, err := os.Stat(b.memoryDir()); !errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return m.settle(ctx, b, api.Stopped, "its save is gone, and its files are kept")
}

func (m *Manager) adopt(ctx context.Context, b *box, rec record) (*run, error) {
	tier := m.Drivers[rec.Isolation]
	if tier == nil {
		return nil, fmt.Errorf("this build has no isolation tier %q", rec.Isolation)
	}
	ctx, cancel := context.WithTimeout(ctx, adoptTimeout)
	defer cancel()
	guest, err := tier.Adopt(ctx, b.runDir())
	if err != nil {
		return nil, err
	}
	r, err := m.attach(b, rec, guest)
	if err == nil {
		r.pinInDoubt = true
	}
	return r, err
}

// resumeRun thaws the guest, which may have been frozen in the middle of its work.
// If it is idle, it will be frozen again.
func (m *Manager) resumeRun(ctx context.Context, b *box, rec record) error {
	r, err := m.adopt(ctx, b, rec)
	if err == nil {
		m.publish(b, rec, r)
		if err = r.settleDoubt(ctx); err == nil {
			err = r.setFrozen(ctx, false)
		}
	}
	if err != nil {
		return m.crash(ctx, b, strings.TrimPrefix(err.Error(), driver.ErrGone.Error()+": "))
	}
	m.watch(b, r, rec)
	return nil
}

// resumeWake keeps a guest that was restored, since its disk has moved on from the save.
func (m *Manager) resumeWake(ctx context.Context, b *box, rec record) error {
	if r, err := m.adopt(ctx, b, rec); err == nil {
		answers := func(patience time.Duration) bool {
			brief, cancel := context.WithTimeout(ctx, patience)
			defer cancel()
			return r.settleDoubt(ctx) == nil && r.setFrozen(ctx, false) == nil && m.greet(brief, b, r, rec) == nil
		}
		if answers(adoptPatience) || m.wroteSinceWake(b, rec) && answers(adoptTimeout) {
			return m.enterRunning(ctx, b, r)
		}
		r.detach()
	}
	return m.undoWake(ctx, b, "")
}
