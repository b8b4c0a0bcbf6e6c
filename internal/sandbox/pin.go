//go:build linux

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/layer"
	"github.com/paddock-sandbox/paddock/internal/saved"
)

const (
	// mergeAbove is how many pinned layers a guest starts with before they are merged.
	mergeAbove = 16
	// maxPinned bounds those of a running guest, whose layers cannot be merged under it.
	maxPinned = 256
)

// fixFiles returns pinned layers with all of a sandbox's files, which holder then
// holds. The caller holds files and op, and has frozen the guest if there is one.
func (m *Manager) fixFiles(ctx context.Context, b *box, holder string) ([]string, error) {
	var pinner driver.Pinner
	if r := b.currentRun(); r != nil {
		if pinner, _ = r.guest.(driver.Pinner); pinner == nil {
			return m.copyFiles(ctx, b, holder)
		}
	}
	if err := m.pin(ctx, b, pinner); err != nil {
		return nil, err
	}
	pinned := b.snapshot().Pinned
	return pinned, m.Layers.Hold(holder, pinned...)
}

// copyFiles is fixFiles for a guest that cannot be given a new top layer.
func (m *Manager) copyFiles(ctx context.Context, b *box, holder string) ([]string, error) {
	rec := b.snapshot()
	pinned := slices.Concat([]string{saved.NewID()}, rec.Pinned)
	if err := m.Layers.Hold(holder, pinned...); err != nil {
		return nil, err
	}
	if copier, ok := b.currentRun().guest.(driver.Copier); ok {
		return pinned, copier.CopyTop(ctx, m.Layers.Dir(pinned[0]))
	}
	return pinned, layer.Copy(m.Layers.Dir(pinned[0]), ownSources(m.layerDirs(b, rec))[0])
}

// pin makes all of a sandbox's files part of its pinned layers, which others may then share.
func (m *Manager) pin(ctx context.Context, b *box, guest driver.Pinner) error {
	if err := m.finishPin(ctx, b); err != nil {
		return err
	}
	rec, r := b.snapshot(), b.currentRun()
	top := m.layerDirs(b, rec)[0]
	if isEmptyLayer(top) && (r == nil || !r.pinInDoubt) {
		return nil
	}
	if len(rec.Pinned) >= maxPinned {
		return api.Errorf(api.Exhausted, "sandbox %s has been forked or snapshotted %d times since it last woke", b.ref(), maxPinned).
			WithHint("Pause and resume it, which merges its layers.")
	}
	rec.Pinning = saved.NewID()
	rec.Pinned = slices.Concat([]string{rec.Pinning}, rec.Pinned)
	if err := m.commit(ctx, b, rec); err != nil {
		return err
	}
	var err error
	if r == nil {
		err = os.Rename(top, filepath.Join(filepath.Dir(top), rec.Pinning))
	} else {
		err = guest.Pin(context.WithoutCancel(ctx), rec.Pinning)
		r.pinInDoubt = err != nil
	}
	return errors.Join(err, m.finishPin(ctx, b))
}

func isEmptyLayer(dir string) bool {
	entries, err := os.ReadDir(dir)
	return err == nil && (len(entries) == 0 || len(entries) == 1 && entries[0].Name() == layer.WorkDir)
}

// finishPin moves a pinned layer to the shared store, or forgets a pin that never happened.
// It can fail on a full disk, so whatever builds on the layers calls it first.
func (m *Manager) finishPin(ctx context.Context, b *box) error {
	rec := b.snapshot()
	if rec.Pinning == "" {
		return nil
	}
	top := m.layerDirs(b, rec)[0]
	if err := os.MkdirAll(top, 0o700); err != nil {
		return err
	}
	shared := m.Layers.Dir(rec.Pinning)
	if err := os.Rename(filepath.Join(filepath.Dir(top), rec.Pinning), shared); errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(shared); errors.Is(err, fs.ErrNotExist) {
			rec.Pinned = rec.Pinned[1:]
		}
	} else if err != nil {
		return fmt.Errorf("sharing a layer: %w", err)
	}
	rec.Pinning = ""
	err := m.persist(ctx, b, rec)
	m.publish(b, rec, b.currentRun()) // it is so, stored or not, and the next daemon would find the same
	return err
}

// shorten returns pinned, which owner holds, or one layer in place of too many.
// Owner holds both until it says otherwise.
func (m *Manager) shorten(owner string, pinned []string) []string {
	if len(pinned) <= mergeAbove {
		return pinned
	}
	merged, err := m.Layers.Merge(owner, pinned)
	if err != nil {
		slog.Warn("merging layers", "owner", owner, "error", err)
		return pinned
	}
	return []string{merged}
}
