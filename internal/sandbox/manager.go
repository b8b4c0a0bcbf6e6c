//go:build linux

// Package sandbox is the lifecycle of sandboxes: what state each is in, and
// every change of it.
//
// Intent is written to the store before the act, and Open finishes whatever an
// earlier daemon left half done.
//
// Locks are taken in this order: a snapshot's use, a box's files, its op, Manager.mu, the box's mu.
// The first three are held across calls to a driver or a guest; the others never are.
package sandbox

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/agentstate"
	"github.com/paddock-sandbox/paddock/internal/bucket"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/image/imagestore"
	"github.com/paddock-sandbox/paddock/internal/limit"
	"github.com/paddock-sandbox/paddock/internal/meter"
	"github.com/paddock-sandbox/paddock/internal/paths"
	"github.com/paddock-sandbox/paddock/internal/saved"
	"github.com/paddock-sandbox/paddock/internal/secret"
	"github.com/paddock-sandbox/paddock/internal/store"
	"github.com/paddock-sandbox/paddock/internal/volume"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

// Config is what a Manager works with.
type Config struct {
	Settings config.Settings // the daemon's
	Dirs     paths.Dirs
	Store    *store.Store
	Bases    *workspace.Bases
	Secrets  *secret.Store
	Limits   *limit.Host
	Meter    *meter.Meter
	Cluster  Cluster                  // nil on one host
	Drivers  map[string]driver.Driver // by isolation tier
	// AgentProgram is the path of paddock-guest.
	AgentProgram string
	// Bucket is nil unless cold storage is configured.
	Bucket *bucket.Bucket
	// Clustered says that the caller settles which node owns a sandbox. An archive
	// is then kept after a wake, as the sandbox's last save.
	Clustered bool
}

// Manager owns all sandboxes of one installation.
type Manager struct {
	Config
	Images  *imagestore.Store
	Volumes *volume.Store
	Layers  *saved.Layers
	// AgentState is the history of coding agents.
	AgentState agentstate.Store
	// open ends when the manager closes.
	open         context.Context
	beginClosing context.CancelFunc
	// watchers counts the goroutines that follow running guests.
	watchers sync.WaitGroup
	networks networks
	memory   *ledger
	pool     *pool
	probes   sync.Map // of *probed, by tier
	host     func() (hostRef, error)
	cold     coldNotes
	// publishing holds a semaphore for each image or build that has been sent to the bucket.
	publishing sync.Map

	mu        sync.Mutex
	byID      map[string]*box
	byName    map[string]*box
	snapshots map[string]*snapshot // by name
}

// find resolves an id or a name.
func (m *Manager) find(ref string) (*box, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if b := cmp.Or(m.byID[ref], m.byName[ref]); b != nil {
		return b, nil
	}
	return nil, notFound(ref)
}

func notFound(ref string) error {
	return api.Errorf(api.NotFound, "there is no sandbox %q", ref).WithHint("List them with `paddock ls`.")
}

// add makes a box findable, unless its name is taken.
func (m *Manager) add(b *box) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if b.name != "" {
		if m.byName[b.name] != nil || m.byID[b.name] != nil {
			return api.Errorf(api.Conflict, "there is already a sandbox named %q", b.name).
				WithHint("Choose another name, or free this one with `paddock rm %s`.", b.name)
		}
		m.byName[b.name] = b
	}
	m.byID[b.id] = b
	return nil
}

func (m *Manager) drop(b *box) {
	m.Meter.End(b.id)
	defer m.tellCluster(b)
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.byID, b.id)
	if m.byName[b.name] == b {
		delete(m.byName, b.name)
	}
}

func (m *Manager) boxes() []*box {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := make([]*box, 0, len(m.byID))
	for _, b := range m.byID {
		all = append(all, b)
	}
	return all
}

// records returns all that could start a guest, sandboxes and snapshots, by what to call them.
func (m *Manager) records() map[string]record {
	all := map[string]record{}
	for _, b := range m.boxes() {
		all[b.ref()] = b.snapshot()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, s := range m.snapshots {
		all["snapshot "+name] = s.Record
	}
	return all
}

// List describes all sandboxes, newest first.
func (m *Manager) List() []api.Sandbox {
	all := []api.Sandbox{}
	for _, b := range m.boxes() {
		all = append(all, b.describe())
	}
	slices.SortFunc(all, func(a, b api.Sandbox) int { return b.CreatedAt.Compare(a.CreatedAt) })
	return all
}

// Inspect describes one sandbox. Here and elsewhere, ref is its id or name.
func (m *Manager) Inspect(ref string) (api.Sandbox, error) {
	b, err := m.find(ref)
	if err != nil {
		return api.Sandbox{}, err
	}
	return b.describe(), nil
}

// withOp runs a change of state, alone among those of its sandbox.
func (m *Manager) withOp(ctx context.Context, ref string, change func(*box) error) (api.Sandbox, error) {
	b, err := m.find(ref)
	if err != nil {
		return api.Sandbox{}, err
	}
	if err := b.acquire(ctx, b.op); err != nil {
		return api.Sandbox{}, err
	}
	defer b.op.unlock()
	err = change(b)
	return b.describe(), err
}

// lockAll takes both of a sandbox's locks.
func (m *Manager) lockAll(ctx context.Context, ref string) (b *box, unlock func(), err error) {
	if b, err = m.find(ref); err != nil {
		return nil, nil, err
	}
	if err := b.acquire(ctx, b.files); err != nil {
		return nil, nil, err
	}
	if err := b.acquire(ctx, b.op); err != nil {
		b.files.unlock()
		return nil, nil, err
	}
	return b, func() { b.op.unlock(); b.files.unlock() }, nil
}

// lockAny is lockAll for a sandbox in any state, even one on its way out.
func (m *Manager) lockAny(ctx context.Context, ref string) (b *box, unlock func(), err error) {
	if b, err = m.find(ref); err != nil {
		return nil, nil, err
	}
	b.interrupt()
	if err := b.files.acquire(ctx); err != nil {
		return nil, nil, err
	}
	if err := b.op.acquire(ctx); err != nil {
		b.files.unlock()
		return nil, nil, err
	}
	unlock = func() { b.op.unlock(); b.files.unlock() }
	if now, _ := m.find(b.id); now != b { // it has gone, and its id may have come back
		unlock()
		return nil, nil, notFound(ref)
	}
	return b, unlock, nil
}

// Close lets go of all sandboxes, once their present changes are complete. They go on running.
func (m *Manager) Close() {
	m.beginClosing()
	for _, b := range m.boxes() {
		b.op <- struct{}{} // for good: nothing may change any more
		if r := b.currentRun(); r != nil {
			r.detach()
		}
	}
	m.watchers.Wait()
}
