//go:build linux

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/image/hostimage"
	"github.com/paddock-sandbox/paddock/internal/layer"
	"github.com/paddock-sandbox/paddock/internal/netlog"
)

// pruning lets one prune run at a time.
var pruning = make(lock, 1)

// pruner is one prune. Each store decides for itself, under its own lock, what no
// one holds or is about to hold, so no create waits for a prune or loses to one.
type pruner struct {
	*Manager
	result api.PruneResult
}

// Prune frees the disk that nothing refers to. It goes on after a failure.
func (m *Manager) Prune(ctx context.Context, request api.PruneRequest) (api.PruneResult, error) {
	if err := pruning.acquire(ctx); err != nil {
		return api.PruneResult{}, err
	}
	defer pruning.unlock()
	p := &pruner{Manager: m, result: api.PruneResult{DryRun: request.DryRun, Freed: []api.PrunedKind{}}}
	retire := !request.DryRun
	if retire {
		m.SweepTemplates(ctx)
	}
	err := errors.Join(
		p.freeSetups(ctx),
		p.free("bases", layer.RemoveAll, func() ([]string, error) { return m.Bases.Unused(retire) }),
		p.free("layers", layer.RemoveAll, m.Layers.Unheld),
		p.free("host_images", layer.RemoveAll, func() ([]string, error) {
			return hostimage.Unused(filepath.Join(m.Dirs.Data, "images", api.HostImage), m.imageLayersInUse(), retire)
		}),
		p.free("network_logs", os.RemoveAll, m.orphanedLogs),
		p.freeImages(),
	)
	for _, tier := range m.Drivers {
		if keeper, ok := tier.(driver.Keeper); ok {
			err = errors.Join(err, p.free("builds", keeper.RemoveBuild, func() ([]string, error) { return m.unneededBuilds(ctx, keeper) }))
		}
	}
	if cacher, ok := m.Drivers[api.ProcessTier].(driver.Cacher); ok { // the container tier has the same
		err = errors.Join(err, p.free("layer_views", cacher.RemoveUnused, cacher.Unused))
	}
	return p.result, err
}

func (p *pruner) free(kind string, remove func(string) error, list func() ([]string, error)) error {
	dirs, err := list()
	p.count(kind, len(dirs), diskOnlyOf(dirs))
	for i := 0; i < len(dirs) && !p.result.DryRun; i++ {
		// Its last holder may be deleting it too.
		if failure := remove(dirs[i]); !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
	}
	if err != nil {
		return fmt.Errorf("pruning %s: %w", kind, err)
	}
	return nil
}

func (p *pruner) freeImages() error {
	pruned, err := p.Images.Prune(p.result.DryRun)
	p.count("images", len(pruned.Images), pruned.Bytes)
	return err
}

func (p *pruner) count(kind string, count int, bytes int64) {
	if count > 0 || bytes > 0 {
		p.result.Bytes += bytes
		p.result.Freed = append(p.result.Freed, api.PrunedKind{Kind: kind, Count: count, Bytes: bytes})
	}
}

// diskOnlyOf is the disk that deleting the folders gives back: not that of a file
// with another name elsewhere. What it cannot read, it does not count.
func diskOnlyOf(dirs []string) (bytes int64) {
	const blockSize = 512
	names := map[uint64]uint64{}
	count := func(st *unix.Stat_t) {
		if st.Nlink > 1 && st.Mode&unix.S_IFMT != unix.S_IFDIR {
			if names[st.Ino]++; names[st.Ino] != uint64(st.Nlink) { //nolint:unconvert // it is narrower on arm64
				return
			}
		}
		bytes += st.Blocks * blockSize
	}
	for _, dir := range dirs {
		if top, err := os.Open(dir); err == nil {
			_ = layer.Survey(int(top.Fd()), count)
			_ = top.Close()
		}
	}
	return bytes
}

// imageLayersInUse looks at one moment, since an image passes between sandboxes and snapshots.
func (m *Manager) imageLayersInUse() map[string]bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	var dirs []string
	for _, b := range m.byID {
		dirs = append(dirs, b.snapshot().Image.Layers...)
	}
	for _, s := range m.snapshots {
		dirs = append(dirs, s.Record.Image.Layers...)
	}
	inUse := map[string]bool{}
	for _, dir := range dirs {
		inUse[dir] = true
	}
	return inUse
}

// orphanedLogs lists before it looks, and a sandbox is findable before it has a log.
func (m *Manager) orphanedLogs() (dirs []string, err error) {
	logs := netlog.Dir(m.Dirs.Data)
	entries, err := os.ReadDir(logs)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if _, err := m.find(entry.Name()); err != nil {
			dirs = append(dirs, filepath.Join(logs, entry.Name()))
		}
	}
	return dirs, err
}

// unneededBuilds relies on a need for an old build passing from one owner to another
// only by way of a snapshot. So if no snapshot came or went during the search, it
// has missed none; and if one did, all builds stay until the next prune.
func (m *Manager) unneededBuilds(ctx context.Context, keeper driver.Keeper) ([]string, error) {
	builds, err := keeper.OldBuilds(m.AgentProgram)
	if err != nil || len(builds) == 0 {
		return nil, err
	}
	needed := map[string]bool{}
	note := func(dir string) error {
		build, err := keeper.BuildOfSave(filepath.Join(dir, memoryFolder))
		if needed[build] = true; errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}
	snapshots, stamp := m.snapshotFolders()
	for _, dir := range snapshots {
		err = errors.Join(err, note(dir))
	}
	for _, b := range m.boxes() {
		if err := b.op.acquire(ctx); err != nil {
			return nil, err
		}
		if r := b.currentRun(); r != nil {
			needed[keeper.BuildOfGuest(r.guest)] = true
		}
		if stored := b.snapshot().Archive; stored != nil {
			needed[stored.Build] = true
		}
		err = errors.Join(err, note(b.dir))
		b.op.unlock()
	}
	if _, after := m.snapshotFolders(); err != nil || after != stamp {
		return nil, err
	}
	return slices.DeleteFunc(builds, func(build string) bool { return needed[build] }), nil
}

// snapshotFolders includes those of forks under way. The stamp changes when one comes or goes.
func (m *Manager) snapshotFolders() (dirs []string, stamp string) {
	var st unix.Stat_t
	_ = unix.Stat(m.snapshotsDir(), &st) // there is none before the first snapshot
	entries, _ := os.ReadDir(m.snapshotsDir())
	for _, entry := range entries {
		dirs = append(dirs, filepath.Join(m.snapshotsDir(), entry.Name()))
	}
	return dirs, fmt.Sprint(st.Mtim, dirs)
}
