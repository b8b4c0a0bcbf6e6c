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
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/saved"
)

const longestSweepStep = time.Minute

// openCold runs before any sandbox is loaded.
func (m *Manager) openCold() {
	m.host = sync.OnceValues(m.identifyHost)
	m.cold = coldNotes{dir: filepath.Join(m.Dirs.Data, "bucket-notes"), nudged: make(chan struct{}, 1), givenUp: &sync.Map{}}
	m.cold.again = time.AfterFunc(lateWrites, m.cold.nudge)
}

// keepCold archives what has been paused for long, and deletes what has been archived for long.
func (m *Manager) keepCold() {
	if m.Bucket == nil {
		return
	}
	after, retention := m.Settings.Duration(config.ArchiveAfter), m.Settings.Duration(config.ArchiveRetention)
	step := longestSweepStep
	for _, term := range []time.Duration{after, retention} {
		if term > 0 {
			step = min(step, max(term/4, minIdle))
		}
	}
	m.watchers.Go(func() {
		next := time.NewTimer(0)
		for {
			var err error
			select {
			case <-m.open.Done():
				return
			case <-m.cold.nudged:
				err = m.tidyNotes()
			case <-next.C:
				if err = m.sweepCold(after, retention); err != nil {
					next.Reset(10 * step)
				} else {
					next.Reset(step)
				}
			}
			if err != nil && m.open.Err() == nil {
				slog.Warn("cold storage", "error", err)
			}
		}
	})
}

func (m *Manager) sweepCold(after, retention time.Duration) error {
	failures := m.tidyNotes()
	for _, b := range m.boxes() {
		var err error
		if rec := b.snapshot(); after > 0 && b.pausedFor() >= after && !rec.hasShadows() {
			err = m.whileUnwanted(b, func(ctx context.Context) error {
				if b.pausedFor() < after {
					return nil
				}
				return m.archive(ctx, b)
			})
		} else if retention > 0 && rec.State == api.Archived && time.Since(rec.Archive.At) >= retention {
			err = m.whileUnwanted(b, func(ctx context.Context) error { return m.expireArchive(ctx, b, rec.Archive) })
		}
		if failures = errors.Join(failures, err); api.IsKind(err, api.Unavailable) {
			break
		}
	}
	return failures
}

// pausedFor goes by the save's manifest, which a pause and a fetch both write.
func (b *box) pausedFor() time.Duration {
	if b.snapshot().State != api.Paused {
		return 0
	}
	info, err := os.Stat(filepath.Join(b.memoryDir(), saved.ManifestName))
	if err != nil {
		return 0
	}
	return time.Since(info.ModTime())
}

func (m *Manager) expireArchive(ctx context.Context, b *box, old *archive) error {
	if rec := b.snapshot(); rec.State != api.Archived || rec.Archive != old {
		return nil
	}
	slog.Info("deleting a sandbox at the end of its retention", "id", b.id, "archived", old.At)
	return m.destroy(ctx, b)
}

// whileUnwanted does work that can wait, with both locks, and gives it up as soon as a caller asks for one.
func (m *Manager) whileUnwanted(b *box, work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(m.open)
	defer cancel()
	b.yield.Store(&cancel)
	defer b.yield.Store(nil)
	for _, l := range []lock{b.files, b.op} {
		select {
		case l <- struct{}{}:
			defer l.unlock()
		default:
			return nil
		}
	}
	if err := work(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}

// interrupt ends the work of whileUnwanted.
func (b *box) interrupt() {
	if cancel := b.yield.Load(); cancel != nil {
		(*cancel)()
	}
}

func (m *Manager) tidyNotes() (err error) {
	for _, s := range m.cold.list() {
		if err = errors.Join(err, m.tidyNote(s)); api.IsKind(err, api.Unavailable) {
			break
		}
	}
	return err
}

// tidyNote waits for the sandbox's present change, which may be the one that wrote the note.
// It then holds no lock while it deletes, for nothing comes back to an archive that it has left.
func (m *Manager) tidyNote(s shelf) error {
	b, _ := m.find(s.id)
	if b == nil {
		if !slices.Contains(m.cold.list(), s) { // since it was listed, the sandbox has been archived and has gone to another host
			return nil
		}
		return m.tidyShelf(m.open, s, nil)
	}
	if err := b.op.acquire(m.open); err != nil {
		return err
	}
	kept := b.snapshot().Archive
	if !slices.Contains(m.cold.list(), s) {
		b.op.unlock()
		return nil
	}
	if kept != nil && kept.Generation == s.generation {
		defer b.op.unlock() // a fetch must not lose the claim that it has just taken
	} else {
		b.op.unlock()
	}
	return m.tidyShelf(m.open, s, kept)
}
