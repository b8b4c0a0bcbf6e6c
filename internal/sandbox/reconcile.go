//go:build linux

package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

const (
	adoptTimeout     = 10 * time.Second
	reconcileWorkers = 8
)

// Open loads the stored sandboxes, and makes the store and the machine agree:
// afterwards each sandbox is usable or gone.
func Open(ctx context.Context, config Config) (*Manager, error) {
	m := &Manager{Config: config, byID: map[string]*box{}, byName: map[string]*box{}}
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
		if err := errors.Join(json.Unmarshal(row.Details, &b.record), m.add(b)); err != nil {
			return nil, fmt.Errorf("loading sandbox %s: %w", row.ID, err)
		}
		b.record.State = row.State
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
	return m, group.Wait()
}

func (m *Manager) reconcile(ctx context.Context, b *box) error {
	rec := b.snapshot()
	switch {
	case rec.State == api.Removing, !rec.Created:
		return m.destroy(ctx, b)
	case rec.State == api.Starting:
		return m.settle(ctx, b, api.Stopped, "the daemon ended while it was starting")
	case rec.State == api.Running:
		return m.adopt(ctx, b, rec)
	}
	if _, err := os.Stat(b.runDir()); err != nil {
		return nil //nolint:nilerr // its last run was cleared up
	}
	return m.endRun(ctx, b, rec)
}

func (m *Manager) adopt(ctx context.Context, b *box, rec record) error {
	tier := m.Drivers[rec.Isolation]
	if tier == nil {
		return fmt.Errorf("this build has no isolation tier %q", rec.Isolation)
	}
	ctx, cancel := context.WithTimeout(ctx, adoptTimeout)
	defer cancel()
	guest, err := tier.Adopt(ctx, b.runDir())
	var r *run
	if err == nil {
		r, err = attach(guest, rec.Token)
	}
	if err != nil {
		return m.crash(ctx, b, strings.TrimPrefix(err.Error(), driver.ErrGone.Error()+": "))
	}
	b.publish(rec, r)
	m.watch(b, r, rec)
	return nil
}
