//go:build linux

package sandbox

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/durable"
	"github.com/paddock-sandbox/paddock/internal/layer"
	"github.com/paddock-sandbox/paddock/internal/saved"
	"github.com/paddock-sandbox/paddock/internal/snapfile"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

const (
	cargoVersion = 1
	maxBranches  = 100_000
)

// cargo is the first item of the snapshot file that holds a whole sandbox, for the bucket or for
// a move. Its layers follow, topmost first; then its workspace, its gateway's files and its memory.
// The record goes apart from it, in a passport.
type cargo struct {
	Version int `json:"cargo"`
	Layers  int `json:"layers"`
	// Commits is set if there is a workspace. It has the branches that an export leaves out.
	Commits     *api.CommitRecord `json:"commits,omitempty"`
	NetFiles    []string          `json:"net_files,omitempty"`
	MemoryFiles []string          `json:"memory_files,omitempty"`
}

func (c cargo) check(rec record) error {
	files := slices.Concat(c.NetFiles, c.MemoryFiles)
	badFile := func(name string) bool { return !memoryFileName.MatchString(name) || name == saved.ManifestName }
	switch {
	case c.Version > cargoVersion:
		return api.Errorf(api.Unsupported, "it was packed by a newer Paddock (format %d)", c.Version).WithHint("Upgrade Paddock.")
	case c.Layers < 1, c.Layers > maxPinned+1, len(files) > 2*maxMemoryFiles, slices.ContainsFunc(files, badFile),
		(c.Commits != nil) != rec.hasCopy(), c.Commits != nil && len(c.Commits.Branches) > maxBranches:
		return snapfile.Damaged("its description is not that of this sandbox")
	}
	return nil
}

func filesIn(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if entry.Name() != saved.ManifestName {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// pack writes all that a sandbox without a guest has on disk, and returns its checksum. The caller holds files and op.
func (m *Manager) pack(ctx context.Context, b *box, withMemory bool, to io.Writer) (sum string, err error) {
	rec := b.snapshot()
	layers := m.layerDirs(b, rec)
	head, files, err := m.listCargo(b, rec, withMemory)
	if err != nil {
		return "", err
	}
	w, err := snapfile.NewWriter(ctx, to)
	if err != nil {
		return "", err
	}
	err = w.Value(head)
	for i := 0; err == nil && i < len(layers); i++ {
		err = w.Layer(ownSources(layers)[i])
	}
	if err == nil && head.Commits != nil {
		err = files.Export(w)
	}
	for _, path := range head.paths(b) {
		if err == nil {
			err = w.File(path)
		}
	}
	if err == nil {
		err = w.Finish()
	}
	return w.Sum(), err
}

func (m *Manager) listCargo(b *box, rec record, withMemory bool) (head cargo, files workspace.Copy, err error) {
	head = cargo{Version: cargoVersion, Layers: len(rec.Pinned) + 1}
	if err := os.MkdirAll(m.layerDirs(b, rec)[0], 0o700); err != nil {
		return head, files, err
	}
	if rec.hasCopy() {
		if files, err = m.copyOf(b, rec); err != nil {
			return head, files, err
		}
		commits, err := files.Branches()
		if head.Commits = &commits; err != nil {
			return head, files, err
		}
	}
	if withMemory {
		if err := saved.Verify(b.memoryDir()); err != nil {
			return head, files, api.AsError(err).WithHint("Its files are whole. To go on without its processes, run `paddock stop %s`.", b.ref())
		}
		if head.MemoryFiles, err = filesIn(b.memoryDir()); err != nil {
			return head, files, err
		}
	}
	head.NetFiles, err = filesIn(filepath.Join(b.dir, netFolder))
	return head, files, err
}

func (c cargo) paths(b *box) (paths []string) {
	for _, name := range c.NetFiles {
		paths = append(paths, filepath.Join(b.dir, netFolder, name))
	}
	for _, name := range c.MemoryFiles {
		paths = append(paths, filepath.Join(b.memoryDir(), name))
	}
	return paths
}

// unpack fills an empty sandbox from what pack wrote, and makes rec name what arrived. It returns
// the checksum, once all is safely on disk. After a failure, the caller calls dropDisk.
func (m *Manager) unpack(ctx context.Context, b *box, rec *record, from io.Reader) (sum string, err error) {
	limit, err := m.importLimit(0)
	if err != nil {
		return "", err
	}
	r, err := snapfile.NewReader(ctx, from, limit/10*19) // nearly all that is free
	if err != nil {
		return "", err
	}
	defer r.Close()
	var head cargo
	if _, err := r.Value(&head); err != nil {
		return "", err
	}
	if err := head.check(*rec); err != nil {
		return "", err
	}
	if err := m.unpackOwnLayers(r, head.Layers, b, rec); err != nil {
		return "", err
	}
	if head.Commits != nil {
		if err := m.unpackWorkspace(r, *head.Commits, b, rec); err != nil {
			return "", err
		}
	}
	for _, path := range head.paths(b) {
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return "", err
		}
		if _, err := r.File(path); err != nil {
			return "", err
		}
	}
	if err := r.Finish(); err != nil {
		return "", err
	}
	if err := m.settleMemory(b, *rec); err != nil {
		return "", err
	}
	return r.Sum(), durable.FlushAll(b.dir)
}

func (m *Manager) unpackOwnLayers(r *snapfile.Reader, count int, b *box, rec *record) error {
	rec.Pinned = nil
	for range count - 1 {
		rec.Pinned = append(rec.Pinned, saved.NewID())
	}
	dirs := m.layerDirs(b, *rec)
	if err := errors.Join(m.Layers.Hold(b.id, rec.Pinned...), os.MkdirAll(filepath.Dir(dirs[0]), 0o700)); err != nil {
		return err
	}
	staged := ownSources([]string{filepath.Join(b.dir, "arriving")})[0]
	for _, dir := range dirs {
		if err := r.Layer(staged); err != nil {
			return err
		}
		if err := os.Rename(staged.Path, dir); err != nil {
			return err
		}
	}
	return nil
}

func (m *Manager) unpackWorkspace(r *snapfile.Reader, commits api.CommitRecord, b *box, rec *record) error {
	files := workspace.Copy{StateDir: filepath.Join(b.dir, workspaceFolder)}
	base, err := m.Bases.Import(r, files.StateDir)
	if err != nil {
		return err
	}
	defer base.Discard()
	spec := *rec.Workspace
	if spec.Base, err = base.Publish(b.id); err != nil {
		return err
	}
	rec.Workspace = &spec
	return files.RecordCommits(api.CommitRecord{Branches: commits.Branches, Followed: commits.Followed})
}

// settleMemory keeps even a save that cannot run here: a wake says so, and goes on with the files.
func (m *Manager) settleMemory(b *box, rec record) error {
	if !rec.Memory {
		return os.RemoveAll(b.memoryDir())
	}
	if keeper, ok := m.Drivers[rec.Isolation].(driver.Keeper); ok {
		if err := keeper.AdoptMemory(b.memoryDir(), m.AgentProgram, rec.Image); err != nil && !errors.Is(err, driver.ErrIncompatible) {
			return err
		}
	}
	return saved.Seal(b.memoryDir())
}

// dropDisk frees all that a sandbox has on this host but its record. It may be repeated.
func (m *Manager) dropDisk(b *box) error {
	return errors.Join(m.Layers.Hold(b.id), m.Bases.Release(b.id), layer.RemoveAll(b.dir))
}
