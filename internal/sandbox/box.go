//go:build linux

package sandbox

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/limit"
	"github.com/paddock-sandbox/paddock/internal/store"
)

// transitions is the state machine. Any state may also go to Removing.
//
//	create → Starting → Running → Stopped or Crashed
//	            ↑ └──── on failure ────↗ │
//	            └──────── start ─────────┘
var transitions = map[api.State][]api.State{
	api.Starting: {api.Starting, api.Running, api.Stopped, api.Crashed},
	api.Running:  {api.Stopped, api.Crashed},
	api.Stopped:  {api.Starting},
	api.Crashed:  {api.Starting, api.Crashed},
}

// record is all that is stored about a sandbox. Fields may be added, never changed.
type record struct {
	State  api.State `json:"-"`
	Reason string    `json:"reason,omitempty"`
	// Created is set once the first start has succeeded. Until then no one has
	// been given the sandbox, and it holds nothing to keep.
	Created bool `json:"created"`

	Isolation string      `json:"isolation"`
	ImageName string      `json:"image_name"`
	Image     image.Image `json:"image"`
	// Asked are the limits that must be kept; Limits has the defaults filled in.
	Asked       api.Limits        `json:"asked"`
	Limits      api.Limits        `json:"limits"`
	Enforcement api.Enforcement   `json:"enforcement"`
	Env         []api.Text        `json:"env,omitempty"`
	Workspace   *api.Workspace    `json:"workspace,omitempty"`
	Shares      []api.Share       `json:"shares,omitempty"`
	Volumes     []api.VolumeMount `json:"volumes,omitempty"`
	// Layers name the folders of the sandbox's disk, topmost first.
	Layers []string `json:"layers"`

	// The rest belongs to the latest run.
	Token     string       `json:"token,omitempty"`
	Group     *limit.Group `json:"group,omitempty"`
	ExpiresAt time.Time    `json:"expires_at,omitzero"`
}

// box is one sandbox.
type box struct {
	id, name  string
	createdAt time.Time
	dir       string

	op    lock // held for a change of state
	files lock // held while the workspace's host side is in use

	// mu guards the fields below. Writing them takes op as well.
	mu     sync.Mutex
	record record
	run    *run // set while the state is Running
}

// lock is a mutex that a caller can give up waiting for.
type lock chan struct{}

func (l lock) unlock() { <-l }

func (m *Manager) newBox(id, name string, createdAt time.Time) *box {
	return &box{
		id: id, name: name, createdAt: createdAt, dir: filepath.Join(m.sandboxesDir(), id),
		op: make(lock, 1), files: make(lock, 1),
	}
}

func (m *Manager) sandboxesDir() string { return filepath.Join(m.Dirs.Data, "sandboxes") }

func (b *box) runDir() string { return filepath.Join(b.dir, "run") }

func (b *box) layerDirs(r record) []string {
	dirs := make([]string, len(r.Layers))
	for i, name := range r.Layers {
		dirs[i] = filepath.Join(b.dir, "layers", name)
	}
	return dirs
}

func (l lock) acquire(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// acquire takes one of the box's locks, unless the sandbox is on its way out.
func (b *box) acquire(ctx context.Context, l lock) error {
	if err := l.acquire(ctx); err != nil {
		return err
	}
	if b.snapshot().State == api.Removing {
		l.unlock()
		return notFound(b.ref())
	}
	return nil
}

// ref is how messages name the sandbox.
func (b *box) ref() string {
	if b.name != "" {
		return b.name
	}
	return b.id
}

func (b *box) snapshot() record {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.record
}

func (b *box) currentRun() *run {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.run
}

func (b *box) describe() api.Sandbox {
	b.mu.Lock()
	defer b.mu.Unlock()
	r := &b.record
	out := api.Sandbox{
		ID: b.id, Name: b.name, State: r.State, Isolation: r.Isolation, Image: r.ImageName, Reason: r.Reason,
		CreatedAt: b.createdAt, Limits: r.Limits, Enforcement: r.Enforcement, Workspace: r.Workspace, Shares: r.Shares,
	}
	out.Volumes, out.ImageDigest = r.Volumes, r.Image.Digest
	if b.run != nil {
		out.PID, out.ExpiresAt = b.run.guest.PID(), r.ExpiresAt
	}
	return out
}

// persist writes next to the store, if the state machine allows it. The caller
// holds op, and follows with publish once the machine matches.
func (m *Manager) persist(ctx context.Context, b *box, next record) error {
	if from := b.snapshot().State; next.State != api.Removing && !slices.Contains(transitions[from], next.State) {
		return fmt.Errorf("sandbox %s cannot go from %q to %q", b.id, from, next.State)
	}
	details, err := json.Marshal(next)
	if err != nil {
		return err
	}
	return m.Store.PutSandbox(context.WithoutCancel(ctx), store.Sandbox{
		ID: b.id, Name: b.name, State: next.State, CreatedAt: b.createdAt, Details: details,
	})
}

func (b *box) publish(next record, r *run) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.record, b.run = next, r
}
