//go:build linux

package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/durable"
	"github.com/paddock-sandbox/paddock/internal/saved"
	"github.com/paddock-sandbox/paddock/internal/store"
)

// The folders that a sandbox and a snapshot both have.
const (
	memoryFolder    = "memory"
	workspaceFolder = "workspace"
	netFolder       = "net"
)

// snapshot is a sandbox's state at one moment. It never changes. Its id holds
// its layers and bases, and names its folder.
type snapshot struct {
	id, name, dir string
	// use is held shared while the folder is read, and alone to remove it.
	use     sync.RWMutex
	removed bool

	Sandbox     string    `json:"sandbox"`
	CreatedAt   time.Time `json:"created_at"`
	MemoryBytes int64     `json:"memory_bytes"`
	// Record has all the files in its pinned layers.
	Record record `json:"record"`
}

func (s *snapshot) describe() api.Snapshot {
	return api.Snapshot{
		Name: s.name, Sandbox: s.Sandbox, CreatedAt: s.CreatedAt, MemoryBytes: s.MemoryBytes,
		Isolation: s.Record.Isolation, Image: s.Record.ImageName, Workspace: s.Record.Workspace,
	}
}

func (m *Manager) snapshotsDir() string { return filepath.Join(m.Dirs.Data, "snapshots") }

// newSnapshot returns one that has no row yet. The next daemon discards it unless keep is called.
func (m *Manager) newSnapshot() (*snapshot, error) {
	s := &snapshot{id: saved.NewID(), CreatedAt: time.Now().UTC()}
	s.dir = filepath.Join(m.snapshotsDir(), s.id+unkeptSuffix)
	return s, os.MkdirAll(s.dir, 0o700)
}

const unkeptSuffix = ".unkept"

// capture takes a snapshot, and leaves the sandbox in the state that it was in.
func (m *Manager) capture(ctx context.Context, ref string, filesOnly bool) (*snapshot, error) {
	b, unlock, err := m.lockAll(ctx, ref)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if err := m.ensureLocal(ctx, b); err != nil {
		return nil, err
	}
	m.noticeCrash(ctx, b)
	rec, r := b.snapshot(), b.currentRun()
	if err := rec.checkCopyable(b); err != nil {
		return nil, err
	}
	var saver driver.Saver
	if r != nil && !filesOnly {
		if saver, err = m.saverOf(r, rec, "--files-only copies the files alone."); err != nil {
			return nil, err
		}
	}
	s, err := m.newSnapshot()
	if err != nil {
		return nil, err
	}
	s.Sandbox = b.id
	memory := filepath.Join(s.dir, memoryFolder)
	withMemory := !filesOnly && (r != nil || rec.Memory)
	if r != nil {
		rec.SavedToken = rec.Token
		err = r.whileFrozen(ctx, func() (_ bool, err error) {
			if withMemory {
				err = saveMemory(ctx, saver, memory)
			}
			if err == nil {
				rec.Pinned, err = m.fixFiles(ctx, b, s.id)
			}
			return false, err
		})
	} else if rec.Pinned, err = m.fixFiles(ctx, b, s.id); err == nil && withMemory {
		err = saved.LinkTree(b.memoryDir(), memory)
	}
	rec.Memory, rec.Pinning = withMemory, ""
	if err == nil {
		err = m.fillSnapshot(s, b, rec)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("saving sandbox %s: %w", b.ref(), err), m.discard(s))
	}
	return s, nil
}

func (r record) checkCopyable(b *box) error {
	switch {
	case !r.Created:
		return notFound(b.ref())
	case r.RollingBack != "":
		return halfRolledBack(b)
	case r.Workspace != nil && !r.hasCopy(), slices.ContainsFunc(r.Shares, func(s api.Share) bool { return len(s.Shadowed) > 0 }):
		return api.Errorf(api.Conflict, "sandbox %s works on the live folder, which its copies would all share", b.ref()).
			WithHint("Make the sandbox without --mount.")
	}
	return nil
}

func (m *Manager) fillSnapshot(s *snapshot, b *box, rec record) error {
	rec.Tenancy = Tenancy{}
	rec.Token, rec.Group, rec.ExpiresAt, rec.Reason, rec.Notice = "", nil, time.Time{}, "", ""
	rec.Scratch, rec.Archive = false, nil
	rec.Pinned = m.shorten(s.id, rec.Pinned)
	s.Record, s.MemoryBytes = rec, folderBytes(filepath.Join(s.dir, memoryFolder))
	return errors.Join(m.Layers.Hold(s.id, rec.Pinned...), m.Bases.HoldSame(b.id, s.id), copyState(b.dir, s.dir))
}

// copyState copies what the host remembers of a sandbox, other than its memory and layers.
func copyState(from, to string) error {
	err := os.CopyFS(filepath.Join(to, netFolder), os.DirFS(filepath.Join(from, netFolder)))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return errors.Join(err, saved.LinkTree(filepath.Join(from, workspaceFolder), filepath.Join(to, workspaceFolder)))
}

func folderBytes(dir string) (total int64) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if st := new(unix.Stat_t); unix.Lstat(filepath.Join(dir, entry.Name()), st) == nil {
			total += min(st.Size, st.Blocks*512) // a machine's memory is mostly holes
		}
	}
	return total
}

// discard frees a snapshot that has no row. Its folder goes last, since the next
// daemon finds what is left by that.
func (m *Manager) discard(s *snapshot) error {
	if err := errors.Join(m.Layers.Hold(s.id), m.Bases.Release(s.id)); err != nil {
		return err
	}
	return os.RemoveAll(s.dir)
}

// Snapshot keeps a sandbox's present state under a name.
func (m *Manager) Snapshot(ctx context.Context, ref string, request api.SnapshotRequest) (api.Snapshot, error) {
	if err := m.checkSnapshotName(request.Name); err != nil {
		return api.Snapshot{}, err
	}
	s, err := m.capture(ctx, ref, request.FilesOnly)
	if err != nil {
		return api.Snapshot{}, err
	}
	if err := m.keep(ctx, s, request.Name); err != nil {
		return api.Snapshot{}, err
	}
	return s.describe(), nil
}

func (m *Manager) checkSnapshotName(name string) error {
	switch {
	case !validName.MatchString(name) || name == hostImage:
		return api.Errorf(api.Invalid, "%q cannot be a snapshot's name", name).WithHint(nameRule)
	case m.Images.Has(name):
		return api.Errorf(api.Conflict, "there is already an image named %q", name).WithHint("Choose another name: --image takes both.")
	case m.findSnapshot(name) != nil:
		return api.Errorf(api.Conflict, "there is already a snapshot named %q", name).
			WithHint("Choose another name, or free this one with `paddock snapshot rm %s`.", name)
	}
	return nil
}

// keep gives a snapshot a name and a row, or else discards it.
func (m *Manager) keep(ctx context.Context, s *snapshot, name string) error {
	s.Record.Network = api.Network{} // only a fork inherits it, and it would keep inline secrets alive
	details, err := json.Marshal(s)
	if err == nil {
		err = durable.FlushAll(s.dir)
	}
	if err == nil {
		err = m.Store.AddSnapshot(context.WithoutCancel(ctx), store.Snapshot{ID: s.id, Name: name, Details: details})
	}
	if err != nil {
		if taken := m.checkSnapshotName(name); api.IsKind(taken, api.Conflict) {
			err = taken
		}
		return errors.Join(err, m.discard(s))
	}
	s.name = name
	return m.enlist(s)
}

// enlist makes a snapshot that has a row findable.
func (m *Manager) enlist(s *snapshot) error {
	s.dir = filepath.Join(m.snapshotsDir(), s.id)
	if err := os.Rename(s.dir+unkeptSuffix, s.dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	m.mu.Lock()
	m.snapshots[s.name] = s
	m.mu.Unlock()
	return m.Layers.Hold(s.id, s.Record.Pinned...)
}

func (m *Manager) findSnapshot(name string) *snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.snapshots[name]
}

// useSnapshot keeps a snapshot from being removed until done is called.
func (m *Manager) useSnapshot(name string) (s *snapshot, done func(), err error) {
	if s = m.findSnapshot(name); s != nil {
		if s.use.RLock(); !s.removed {
			return s, s.use.RUnlock, nil
		}
		s.use.RUnlock()
	}
	return nil, nil, noSnapshot(name)
}

func noSnapshot(name string) error {
	return api.Errorf(api.NotFound, "there is no snapshot %q", name).WithHint("List them with `paddock snapshot ls`.")
}

// Snapshots describes all snapshots, newest first. Those that Paddock keeps for
// itself have names that no user could give, and are left out.
func (m *Manager) Snapshots() []api.Snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := []api.Snapshot{}
	for name, s := range m.snapshots {
		if validName.MatchString(name) {
			all = append(all, s.describe())
		}
	}
	slices.SortFunc(all, func(a, b api.Snapshot) int { return b.CreatedAt.Compare(a.CreatedAt) })
	return all
}

// InspectSnapshot describes one snapshot.
func (m *Manager) InspectSnapshot(name string) (api.Snapshot, error) {
	if s := m.findSnapshot(name); s != nil {
		return s.describe(), nil
	}
	return api.Snapshot{}, noSnapshot(name)
}

// RemoveSnapshot deletes a snapshot. What began from it holds all that it needs.
func (m *Manager) RemoveSnapshot(ctx context.Context, name string) error {
	s := m.findSnapshot(name)
	if s == nil {
		return noSnapshot(name)
	}
	s.use.Lock()
	defer s.use.Unlock()
	if s.removed {
		return noSnapshot(name)
	}
	// While it has its row, the next daemon would take the folder back.
	if err := os.Rename(s.dir, s.dir+unkeptSuffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := m.Store.DeleteSnapshot(context.WithoutCancel(ctx), s.id); err != nil {
		return errors.Join(err, os.Rename(s.dir+unkeptSuffix, s.dir))
	}
	m.mu.Lock()
	if m.snapshots[name] == s {
		delete(m.snapshots, name)
	}
	m.mu.Unlock()
	s.removed, s.dir = true, s.dir+unkeptSuffix
	return m.discard(s)
}

func (m *Manager) loadSnapshots(ctx context.Context) error {
	rows, err := m.Store.Snapshots(ctx)
	if err != nil {
		return err
	}
	for _, row := range rows {
		s := &snapshot{id: row.ID, name: row.Name}
		if err := errors.Join(json.Unmarshal(row.Details, s), m.enlist(s)); err != nil {
			return fmt.Errorf("loading snapshot %s: %w", row.Name, err)
		}
	}
	return nil
}

// discardUnkept frees the snapshots that an earlier daemon was making, using or removing.
func (m *Manager) discardUnkept() {
	entries, _ := os.ReadDir(m.snapshotsDir())
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != unkeptSuffix {
			continue
		}
		s := &snapshot{id: entry.Name()[:len(entry.Name())-len(unkeptSuffix)], dir: filepath.Join(m.snapshotsDir(), entry.Name())}
		if err := m.discard(s); err != nil {
			slog.Error("clearing up a snapshot", "id", s.id, "error", err)
		}
	}
}
