//go:build linux

package sandbox

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/limit"
	"github.com/paddock-sandbox/paddock/internal/store"
)

// transitions is the state machine. A state may also be written again, and any
// may go to Removing. A frozen sandbox is stored as Running.
//
//	create → Starting → Running → Paused, Stopped or Crashed
//	            ↑ └──── on failure ────↗ │
//	            └──── start or wake ─────┘
//
// A rollback goes to Paused or Stopped, by whether its snapshot has memory.
var transitions = map[api.State][]api.State{
	api.Starting: {api.Running, api.Paused, api.Stopped, api.Crashed},
	api.Running:  {api.Paused, api.Stopped, api.Crashed},
	api.Paused:   {api.Starting, api.Stopped, api.Archived, api.Moving},
	api.Stopped:  {api.Starting, api.Paused, api.Archived, api.Moving},
	api.Crashed:  {api.Starting, api.Paused, api.Stopped, api.Archived, api.Moving},
	api.Archived: {api.Paused, api.Stopped, api.Crashed},
	api.Moving:   {api.Paused, api.Stopped, api.Crashed},
}

// record is all that is stored about a sandbox. Fields may be added, never changed.
type record struct {
	State  api.State `json:"-"`
	Reason string    `json:"reason,omitempty"`
	Notice string    `json:"notice,omitempty"`
	// Created is set once the first start has succeeded. Until then no one has
	// been given the sandbox, and it holds nothing to keep.
	Created bool `json:"created"`
	// Scratch marks a sandbox that serves one call of the daemon, and is of no use to the next.
	Scratch bool `json:"scratch,omitempty"`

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
	IdleMS      int64             `json:"idle_ms,omitempty"`
	OnTimeout   string            `json:"on_timeout,omitempty"`
	Parent      string            `json:"parent,omitempty"`
	Network     api.Network       `json:"network,omitzero"`
	// TrustLayer lies over the image, and makes its programs trust the gateway.
	TrustLayer string `json:"trust_layer,omitempty"`

	Tenancy Tenancy `json:"tenancy,omitzero"`

	CodingAgent *api.Agent `json:"coding_agent,omitempty"`
	// setup is set until it has run, and is never stored.
	setup *api.Setup

	// Pinned are the shared layers below the sandbox's own, topmost first.
	Pinned []string `json:"pinned,omitempty"`
	// Pinning is the first of them while it is being made from the sandbox's own.
	Pinning string `json:"pinning,omitempty"`
	// RollingBack names the snapshot that the sandbox's folder is being filled from.
	RollingBack string `json:"rolling_back,omitempty"`
	// Memory is set while there is a save that matches the disk. The agent in it
	// knows SavedToken.
	Memory     bool   `json:"memory,omitempty"`
	SavedToken string `json:"saved_token,omitempty"`

	// Archive is set while the state is Archived, and in a cluster afterwards too.
	Archive *archive `json:"archive,omitempty"`
	// Move is set while the state is Moving.
	Move *move `json:"move,omitempty"`

	// The rest belongs to the latest run.
	Token     string       `json:"token,omitempty"`
	Group     *limit.Group `json:"group,omitempty"`
	ExpiresAt time.Time    `json:"expires_at,omitzero"`
	// WakingAt is when the state became Starting, while a guest may have been restored since.
	WakingAt time.Time `json:"waking_at,omitzero"`
}

// box is one sandbox.
type box struct {
	id, name  string
	createdAt time.Time
	dir       string

	op    lock // held for a change of state
	files lock // held while the workspace's host side is in use

	// spare is the pool's guest, from a create's taking it until it runs. Op guards it.
	spare *spare
	// waiting is set to the reason while the sandbox waits for memory.
	waiting atomic.Pointer[string]
	// holding is set while it is being paused for its team's budget.
	holding atomic.Bool
	// yield is set while the locks are held for work that any caller may cut short.
	yield atomic.Pointer[context.CancelFunc]
	// latest is the last run that was attached, also one that is starting or lent.
	latest atomic.Pointer[run]
	// departure is set while a move holds the locks.
	departure atomic.Pointer[departure]

	// mu guards the fields below. Writing them takes op as well.
	mu       sync.Mutex
	record   record
	run      *run // set while the state is Running
	deadline *time.Timer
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

func (b *box) memoryDir() string { return filepath.Join(b.dir, memoryFolder) }

// layerDirs lists the sandbox's own layer, and then the pinned ones.
func (m *Manager) layerDirs(b *box, r record) []string {
	return append([]string{filepath.Join(b.dir, "layers", "top")}, m.Layers.Dirs(r.Pinned)...)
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
	b.interrupt()
	if err := l.acquire(ctx); err != nil {
		return err
	}
	switch b.snapshot().State {
	case api.Removing:
		l.unlock()
		return notFound(b.ref())
	case api.Moving:
		defer l.unlock()
		return b.inTransit()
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
		Notice: r.Notice, IdleMS: r.IdleMS, OnTimeout: r.OnTimeout, Parent: r.Parent, Network: r.Network, Agent: r.agentName(),
	}
	if b.deadline != nil {
		out.ExpiresAt = r.ExpiresAt
	}
	out.Volumes, out.ImageDigest = r.Volumes, r.Image.Digest
	if reason := b.waiting.Load(); reason != nil {
		out.Waiting, out.Reason = true, *reason
	}
	if b.run != nil {
		out.PID = b.run.guest.PID()
		if b.run.frozen.Load() {
			out.State = api.Frozen
		}
	}
	if r.State == api.Archived {
		out.Archive = new(r.Archive.describe())
	}
	r.Tenancy.describe(&out)
	return out
}

// persist writes next to the store, if the state machine allows it. The caller
// holds op, and follows with publish once the machine matches.
func (m *Manager) persist(ctx context.Context, b *box, next record) error {
	if from := b.snapshot().State; next.State != api.Removing && next.State != from && !slices.Contains(transitions[from], next.State) {
		return fmt.Errorf("sandbox %s cannot go from %q to %q", b.id, from, next.State)
	}
	if err := m.fence(ctx, b); err != nil {
		return err
	}
	details, err := json.Marshal(next)
	if err != nil {
		return err
	}
	return m.Store.PutSandbox(context.WithoutCancel(ctx), store.Sandbox{
		ID: b.id, Name: b.name, State: next.State, CreatedAt: b.createdAt, Details: details,
	})
}

// publish makes next the sandbox's present state, and r its run.
func (m *Manager) publish(b *box, next record, r *run) {
	b.mu.Lock()
	b.record, b.run = next, r
	m.armDeadline(b)
	b.mu.Unlock()
	m.meterState(b)
	m.tellCluster(b)
	if err := m.Layers.Hold(b.id, next.Pinned...); err != nil {
		slog.Error("freeing layers", "id", b.id, "error", err)
	}
}

// commit stores and publishes a change that leaves the run as it is.
func (m *Manager) commit(ctx context.Context, b *box, next record) error {
	if err := m.persist(ctx, b, next); err != nil {
		return err
	}
	m.publish(b, next, b.currentRun())
	return nil
}

// update changes what the next write will store. The caller holds op.
func (b *box) update(change func(*record)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change(&b.record)
}

// notRunning says why the sandbox has no guest.
func (b *box) notRunning() *api.Error {
	rec := b.snapshot()
	failure := api.Errorf(api.Conflict, "sandbox %s is %s", b.ref(), rec.State)
	if rec.State == api.Crashed {
		failure.Message = "sandbox " + b.ref() + " has crashed"
	}
	if rec.Reason != "" {
		failure.Message += ": " + rec.Reason
	}
	return failure.WithHint("Its files are kept. Start it again with `paddock start %s`.", b.ref())
}
