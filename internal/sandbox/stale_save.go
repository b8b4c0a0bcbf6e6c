//go:build linux

package sandbox

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// undoWake returns a sandbox to Paused, unless its guest was restored and has written
// to the disk. The save would then write over newer files, at the offsets that it remembers.
func (m *Manager) undoWake(ctx context.Context, b *box, reason string) error {
	rec := b.snapshot()
	err := m.endRun(ctx, b, rec)
	if err == nil && m.wroteSinceWake(b, rec) {
		return m.settle(ctx, b, api.Crashed, "it ended after waking, and its files are newer than its save")
	}
	return errors.Join(err, m.settle(ctx, b, api.Paused, reason))
}

// wroteSinceWake goes by both times of a file: a restore's own copies keep the
// time of modification, and a guest can set that one to the future.
func (m *Manager) wroteSinceWake(b *box, rec record) (wrote bool) {
	if rec.WakingAt.IsZero() {
		return false
	}
	top, err := os.Open(m.layerDirs(b, rec)[0])
	if err != nil {
		return false
	}
	defer top.Close()
	var work unix.Stat_t
	_ = unix.Lstat(filepath.Join(top.Name(), layer.WorkDir), &work) // there may be none
	later := func(at unix.Timespec) bool { return time.Unix(at.Unix()).After(rec.WakingAt) }
	_ = layer.Survey(int(top.Fd()), func(st *unix.Stat_t) { // what cannot be read is no cause to give up a save
		wrote = wrote || st.Ino != work.Ino && later(st.Mtim) && later(st.Ctim)
	})
	return wrote
}
