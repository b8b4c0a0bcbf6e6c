//go:build linux

package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/bucket"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/saved"
)

// archive is one upload of a sandbox. It never changes.
type archive struct {
	Generation string        `json:"generation"`
	At         time.Time     `json:"at"`
	Stream     bucket.Stream `json:"stream"`
	SHA256     string        `json:"sha256"`
	// State is the one that the sandbox comes back in: Paused, Stopped or Crashed.
	State api.State `json:"state"`
	// Host is the id of the installation that wrote it.
	Host string `json:"host"`
	// Clustered is set if a cluster's store, and not a claim, says whose it is.
	Clustered bool `json:"clustered,omitempty"`
	// Build is the folder, on that host, of the programs that its memory needs.
	Build string `json:"build,omitempty"`
	// BuildSHA256 is set if those are in the bucket too.
	BuildSHA256 string `json:"build_sha256,omitempty"`
}

func (a *archive) describe() api.ArchiveInfo {
	return api.ArchiveInfo{At: a.At, Bytes: a.Stream.Bytes, Memory: a.State == api.Paused}
}

// resting is the state, or for an archived sandbox the one that it comes back in.
func (r record) resting() api.State {
	if r.State == api.Archived {
		return r.Archive.State
	}
	return r.State
}

// hasSave reports whether there is saved memory, here or in the bucket.
func (r record) hasSave() bool { return r.Memory || r.resting() == api.Paused }

// hasShadows reports whether the guest may have files that are in no layer, and last until it stops.
func (r record) hasShadows() bool {
	return (r.Memory || r.State == api.Running) && slices.ContainsFunc(r.Shares, func(s api.Share) bool { return s.Writable && len(s.Shadowed) > 0 })
}

func (m *Manager) needBucket() error {
	if m.Bucket == nil {
		return api.Errorf(api.Unsupported, "no bucket is configured").
			WithHint("Set bucket = \"s3://NAME\" in daemon.toml, and run `paddock daemon stop`; sandboxes go on.")
	}
	return nil
}

// Archive moves a sandbox to the bucket, and frees its disk. It pauses one that
// runs. After a failure the sandbox is still here. It may be repeated.
func (m *Manager) Archive(ctx context.Context, ref string) (api.Sandbox, error) {
	if err := m.needBucket(); err != nil {
		return api.Sandbox{}, err
	}
	b, unlock, err := m.lockAll(ctx, ref)
	if err != nil {
		return api.Sandbox{}, err
	}
	defer unlock()
	err = m.archive(ctx, b)
	return b.describe(), err
}

// archive needs files and op.
func (m *Manager) archive(ctx context.Context, b *box) error {
	if b.snapshot().State == api.Archived {
		return m.offer(ctx, b)
	}
	if err := m.readyToLeave(ctx, b); err != nil {
		return err
	}
	if b.snapshot().hasShadows() {
		return api.Errorf(api.Conflict, "sandbox %s works on the live folder, and what it has made beside that cannot be archived", b.ref()).
			WithHint("`paddock stop %s` gives that up, with its processes.", b.ref())
	}
	// A node forgets an archived sandbox that has no row, and can wake none while the store is away.
	if m.Cluster != nil {
		if err := m.Cluster.Hold(ctx, b.id); err != nil {
			return err
		}
	}
	if digest := b.snapshot().Image.Digest; digest != "" {
		if _, err := m.PublishImage(ctx, digest); err != nil {
			return err
		}
	}
	at := shelf{b.id, saved.NewID()}
	if err := m.cold.note(at); err != nil {
		return err
	}
	defer m.cold.nudge()
	if err := m.claim(ctx, at); err != nil {
		return err
	}
	if b.currentRun() != nil {
		if err := m.pause(ctx, b, ""); err != nil {
			return err
		}
	}
	stored, err := m.upload(ctx, b, at)
	if err == nil {
		err = m.enterArchived(ctx, b, stored)
	}
	if err != nil {
		return fmt.Errorf("sandbox %s was not archived, and is still here: %w", b.ref(), err)
	}
	return errors.Join(m.dropDisk(b), m.offer(context.WithoutCancel(ctx), b))
}

// readyToLeave finishes whatever would keep the sandbox's disk from being read as a whole.
func (m *Manager) readyToLeave(ctx context.Context, b *box) error {
	m.noticeCrash(ctx, b)
	if rec := b.snapshot(); !rec.Created || rec.Scratch {
		return api.Errorf(api.Conflict, "sandbox %s is still being made", b.ref())
	}
	return errors.Join(m.resumeRollback(ctx, b), m.finishPin(ctx, b))
}

// upload writes the passport last, since other hosts find an archive by it.
func (m *Manager) upload(ctx context.Context, b *box, at shelf) (*archive, error) {
	p, err := m.issuePassport(b)
	if err != nil {
		return nil, err
	}
	stored := &archive{Generation: at.generation, At: time.Now().UTC(), State: p.State, Host: p.From.ID, Clustered: m.Clustered}
	if keeper, ok := m.Drivers[p.Record.Isolation].(driver.Keeper); ok && p.Record.Memory {
		if stored.Build, err = keeper.BuildOfSave(b.memoryDir()); err == nil && m.Clustered {
			stored.BuildSHA256, err = m.publishBuild(ctx, stored.Build)
		}
		if err != nil {
			return nil, err
		}
	}
	stored.Stream, err = m.Bucket.Upload(ctx, at.cargo(), func(to io.Writer) (err error) {
		stored.SHA256, err = m.pack(ctx, b, p.Record.Memory, to)
		return err
	})
	if err != nil {
		return nil, err
	}
	p.Record.Archive = stored
	data, err := json.Marshal(p)
	if err != nil {
		return nil, err
	}
	return stored, m.Bucket.Put(ctx, at.passport(), data)
}

func (m *Manager) enterArchived(ctx context.Context, b *box, stored *archive) error {
	m.keepAgentState(b)
	next := b.snapshot()
	replaced := next.Archive
	next.State, next.Archive, next.Pinned, next.Memory = api.Archived, stored, nil, false
	next.Group = nil // its name may come to be that of a run under another daemon of this machine
	// A note that outlived a crash could have this node delete what another has taken over since.
	if m.Clustered {
		if err := m.cold.strike(shelf{b.id, stored.Generation}); err != nil {
			return err
		}
	}
	if err := m.commit(ctx, b, next); err != nil {
		return err
	}
	m.discardArchive(b, replaced)
	return nil
}

// discardArchive has an archive deleted, now or when the bucket is back.
func (m *Manager) discardArchive(b *box, stored *archive) {
	if stored == nil {
		return
	}
	if err := m.cold.note(shelf{b.id, stored.Generation}); err != nil {
		slog.Warn("an unused archive stays in the bucket", "id", b.id, "error", err)
	}
	m.cold.nudge()
}

// ensureLocal brings an archived sandbox back to this host's disk, without waking it. The caller holds op.
func (m *Manager) ensureLocal(ctx context.Context, b *box) error {
	if b.snapshot().State != api.Archived {
		return nil
	}
	err := m.needBucket()
	if err == nil {
		notify(ctx, "fetching sandbox %s from %s", b.ref(), m.Bucket)
		err = m.fetch(ctx, b)
	}
	if err == nil {
		return nil
	}
	if err := m.dropDisk(b); err != nil {
		slog.Error("clearing up after a download", "id", b.id, "error", err)
	}
	failure := api.AsError(fmt.Errorf("sandbox %s was not fetched from the bucket: %w", b.ref(), err))
	if failure.Kind == api.Invalid || failure.Kind == api.Exhausted {
		failure.Hint = "Nothing in the bucket was changed."
	}
	return failure
}

// fetch claims the archive last, so that a host that dies on the way keeps no other from it.
func (m *Manager) fetch(ctx context.Context, b *box) error {
	next := b.snapshot()
	stored := next.Archive
	at := shelf{b.id, stored.Generation}
	if err := m.checkShelved(ctx, at); err != nil {
		return err
	}
	if digest := next.Image.Digest; digest != "" {
		img, err := m.FetchImage(ctx, digest)
		if err != nil {
			return err
		}
		defer img.Release()
	}
	if err := errors.Join(m.useImage(ctx, &next), m.dropDisk(b)); err != nil {
		return err
	}
	next.land()
	err := m.Bucket.Download(ctx, at.cargo(), stored.Stream, func(from io.Reader) error {
		sum, err := m.unpack(ctx, b, &next, from)
		if err == nil && sum != stored.SHA256 {
			return api.Errorf(api.Invalid, "the archive is not the one that was written")
		}
		return err
	})
	if err == nil {
		err = m.fetchBuild(ctx, b, next)
	}
	if err != nil {
		return err
	}
	if !m.Clustered {
		defer m.cold.nudge()
		if err := m.takeOver(ctx, at); err != nil {
			return err
		}
		next.Archive = nil
	}
	return m.commit(ctx, b, next)
}

// land takes an archived record back to the state that it left, as if it had been here all the while.
func (r *record) land() {
	r.State = r.Archive.State
	if r.State == api.Paused && r.OnTimeout != api.OnTimeoutPause && !r.ExpiresAt.IsZero() && time.Now().After(r.ExpiresAt) {
		r.State, r.Reason = api.Stopped, fmt.Sprintf("its timeout of %s ran out", r.timeout())
	}
	r.Memory = r.State == api.Paused
}

// ensureLocalFiles is ensureLocal for a caller that holds only files.
func (m *Manager) ensureLocalFiles(ctx context.Context, b *box) error {
	if b.snapshot().State != api.Archived {
		return nil
	}
	if err := b.acquire(ctx, b.op); err != nil {
		return err
	}
	defer b.op.unlock()
	return m.ensureLocal(ctx, b)
}
