//go:build linux

package sandbox

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/layer"
	"github.com/paddock-sandbox/paddock/internal/setupcache"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

// A set-up's result is kept as a snapshot named setup/PROJECT/KEY, which holds one
// layer. Its folder has a savedSetup, whose time is that of the latest use.
const (
	setupPrefix    = "setup/"
	savedSetupName = "setup.v1.json"

	setupsPerProject = 3
	maxSetups        = 32
	maxSetupBytes    = 20 << 30
)

type savedSetup struct {
	Bytes     int64                `json:"bytes"`
	Footprint setupcache.Footprint `json:"footprint"`
}

// setupSlot is where the result of one set-up is, or will be.
type setupSlot struct {
	name    string
	project setupcache.Project
}

// setupSlotOf returns nil if the set-up can write outside the sandbox's own disk.
func (m *Manager) setupSlotOf(id string, plan record, setup *api.Setup) (_ *setupSlot, err error) {
	if plan.Workspace != nil && !plan.hasCopy() || len(plan.Volumes) > 0 ||
		slices.ContainsFunc(plan.Shares, func(s api.Share) bool { return s.Writable }) {
		return nil, nil
	}
	slot, folder := &setupSlot{}, api.Text("")
	if w := plan.Workspace; w != nil {
		folder, slot.project.Workdir = w.Folder, string(w.Workdir)
		if slot.project.Dir, err = m.Bases.Hold(w.Base, id); err != nil {
			return nil, err
		}
		if slot.project.Manifest, err = workspace.ManifestOf(slot.project.Dir); err != nil {
			return nil, err
		}
	}
	surroundings := []any{plan.Image, plan.Env, plan.Shares, slot.project.Workdir, setup.Network, setup.Files}
	key, err := slot.project.Key(surroundings, setup.Command, setup.Inputs)
	project := sha256.Sum256([]byte(folder))
	slot.name = fmt.Sprintf("%s%x/%s", setupPrefix, project[:16], key)
	return slot, err
}

// reuseSetup has the sandbox id hold the saved layers, or says why the set-up has to run.
func (m *Manager) reuseSetup(id string, slot *setupSlot) (layers []string, reason string) {
	s, done, err := m.useSnapshot(slot.name)
	if err != nil {
		if slices.ContainsFunc(m.setupUses(), func(u setupUse) bool { return path.Dir(u.name) == path.Dir(slot.name) }) {
			return nil, "its command, lock files or surroundings have changed"
		}
		return nil, ""
	}
	defer done()
	stored, err := s.readSetup()
	var conflict api.Text
	if err == nil {
		conflict, err = slot.project.Conflict(stored.Footprint)
	}
	if conflict != "" {
		return nil, fmt.Sprintf("it wrote to %q, which has changed since", conflict)
	}
	for _, dir := range m.Layers.Dirs(s.Record.Pinned) {
		_, missing := os.Stat(dir)
		err = errors.Join(err, missing)
	}
	if err != nil || m.Layers.Hold(id, s.Record.Pinned...) != nil {
		return nil, "its saved result is damaged"
	}
	_ = os.Chtimes(filepath.Join(s.dir, savedSetupName), time.Time{}, time.Now()) // at worst it is evicted early
	return s.Record.Pinned, ""
}

func (s *snapshot) readSetup() (stored savedSetup, err error) {
	data, err := os.ReadFile(filepath.Join(s.dir, savedSetupName))
	if err == nil {
		err = json.Unmarshal(data, &stored)
	}
	return stored, err
}

// examineSetup describes what a set-up wrote. Its guest has ended, and its layer is not yet pinned.
func examineSetup(slot *setupSlot, top string) (stored savedSetup, err error) {
	dir, err := os.Open(top)
	if err != nil {
		return stored, err
	}
	defer dir.Close()
	if err := layer.Survey(int(dir.Fd()), func(st *unix.Stat_t) { stored.Bytes += st.Blocks * 512 }); err != nil {
		return stored, err
	}
	if stored.Bytes > maxSetupBytes {
		return stored, fmt.Errorf("it is larger than %d GiB", maxSetupBytes>>30)
	}
	stored.Footprint, err = slot.project.Trace(top)
	return stored, err
}

// saveSetup keeps a sandbox's pinned layers in a slot, in place of what was there.
func (m *Manager) saveSetup(ctx context.Context, b *box, slot *setupSlot, stored savedSetup) error {
	data, err := json.Marshal(stored)
	if err != nil {
		return err
	}
	s, err := m.newSnapshot()
	if err != nil {
		return err
	}
	s.Sandbox, s.Record.Pinned = b.id, b.snapshot().Pinned
	if err := errors.Join(m.Layers.Hold(s.id, s.Record.Pinned...), os.WriteFile(filepath.Join(s.dir, savedSetupName), data, 0o600)); err != nil {
		return errors.Join(err, m.discard(s))
	}
	_ = m.RemoveSnapshot(ctx, slot.name) // there may be none, and keep fails if one stays
	if err := m.keep(ctx, s, slot.name); err != nil && !m.hasSetup(slot.name) {
		return err // and not because a twin of this run came first
	}
	return m.evictSetups(ctx)
}

func (m *Manager) hasSetup(name string) bool { return m.findSnapshot(name) != nil }

// setupUse is what eviction knows of a saved set-up.
type setupUse struct {
	name   string
	layers []string
	bytes  int64
	usedAt time.Time
}

// setupUses lists the saved set-ups, the latest used first.
func (m *Manager) setupUses() (uses []setupUse) {
	m.mu.Lock()
	for name := range m.snapshots {
		if strings.HasPrefix(name, setupPrefix) {
			uses = append(uses, setupUse{name: name})
		}
	}
	m.mu.Unlock()
	for i := range uses {
		if s, done, err := m.useSnapshot(uses[i].name); err == nil {
			stored, _ := s.readSetup() // a damaged one counts as the oldest
			uses[i].layers, uses[i].bytes = s.Record.Pinned, stored.Bytes
			if info, err := os.Stat(filepath.Join(s.dir, savedSetupName)); err == nil {
				uses[i].usedAt = info.ModTime()
			}
			done()
		}
	}
	slices.SortFunc(uses, func(a, b setupUse) int { return b.usedAt.Compare(a.usedAt) })
	return uses
}

func (m *Manager) evictSetups(ctx context.Context) (err error) {
	kept, bytes, byProject := 0, int64(0), map[string]int{}
	for _, use := range m.setupUses() {
		if project := path.Dir(use.name); kept < maxSetups && byProject[project] < setupsPerProject && bytes+use.bytes <= maxSetupBytes {
			kept, bytes = kept+1, bytes+use.bytes
			byProject[project]++
		} else if failure := m.RemoveSnapshot(ctx, use.name); !api.IsKind(failure, api.NotFound) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

// freeSetups frees the saved set-ups that no sandbox or snapshot lies on.
func (p *pruner) freeSetups(ctx context.Context) (err error) {
	users := map[string]int{}
	for _, rec := range p.records() {
		for _, id := range rec.Pinned {
			users[id]++
		}
	}
	count, bytes := 0, int64(0)
	for _, use := range p.setupUses() {
		if len(use.layers) > 0 && users[use.layers[0]] > 1 { // it is its own first user
			continue
		}
		count, bytes = count+1, bytes+use.bytes
		if p.result.DryRun {
			continue
		}
		if failure := p.RemoveSnapshot(ctx, use.name); !api.IsKind(failure, api.NotFound) {
			err = errors.Join(err, failure)
		}
	}
	p.count("setups", count, bytes)
	return err
}
