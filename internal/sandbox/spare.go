//go:build linux

package sandbox

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
	"github.com/paddock-sandbox/paddock/internal/layer"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/saved"
)

// sparePatience is how long a spare's agent has to answer, before a new guest is booted in its place.
const sparePatience = 5 * time.Second

// spare is a booted guest that has never been anyone's. Its box cannot be found,
// and nothing serves its link. Its row says that it was never created, so a
// daemon that finds it removes it.
type spare struct {
	box   *box
	guest driver.Guest
	cost  int64
	// bootedWith is all that it was given and that cannot be changed afterwards.
	bootedWith string
	// folders are those of its image and base, which it does not keep from being removed.
	folders map[string]os.FileInfo
}

func (s *spare) usable() bool {
	select {
	case <-s.guest.Done():
		return false
	default:
	}
	for dir, then := range s.folders {
		if now, err := os.Stat(dir); err != nil || !os.SameFile(now, then) {
			return false
		}
	}
	return true
}

// fixedPart words what a spec and an agent's configuration settle for a guest's whole life.
func fixedPart(spec driver.Spec, agent wire.Config) string {
	spec.AgentConfig, spec.Limits.TimeoutMS = nil, 0
	agent.Token, agent.Env, agent.Workdir = "", nil, ""
	text, err := json.Marshal([]any{spec, agent})
	if err != nil {
		return rand.Text() // like no other
	}
	return string(text)
}

// bootSpare returns nil if there is no room, or the guest did not start.
func (m *Manager) bootSpare(plan record) *spare {
	s := &spare{box: m.newBox(saved.NewID(), "", time.Now().UTC()), folders: map[string]os.FileInfo{}}
	if s.box.record = plan; !m.memory.admitSpare(s.box.id) {
		return nil
	}
	ctx, cancel := context.WithTimeout(m.open, bootTimeout)
	defer cancel()
	if err := m.startSpare(ctx, s); err != nil {
		if m.open.Err() == nil {
			slog.Warn("filling the pool", "error", err)
		}
		m.endSpares([]*spare{s})
		return nil
	}
	s.cost = m.memory.started(s.box.id, s.guest, nil, nil)
	return s
}

func (m *Manager) startSpare(ctx context.Context, s *spare) (err error) {
	b := s.box
	b.update(func(r *record) { r.Limits, r.Enforcement, err = m.planLimits(*r) })
	if err != nil {
		return err
	}
	rec, err := m.prepareRun(b)
	if err != nil {
		return err
	}
	base := rec.Workspace
	rec.Workspace = nil // or it would hold the base
	if err := m.commit(ctx, b, rec); err != nil {
		return err
	}
	spec, err := m.driverSpec(b, rec)
	if err != nil {
		return err
	}
	folders := slices.Clone(spec.Image.Layers)
	if base != nil {
		spec.WorkspaceBase = m.Bases.Dir(base.Base)
		folders = append(folders, spec.WorkspaceBase)
	}
	for _, dir := range folders {
		if s.folders[dir], err = os.Stat(dir); err != nil {
			return err
		}
	}
	s.bootedWith = fixedPart(spec, m.agentConfig(b, rec))
	if s.guest, err = m.launch(ctx, rec, spec); err != nil {
		return err
	}
	return callSpare(ctx, s, func(ctx context.Context, r *run) error {
		_, err := r.agent.Hello(ctx)
		return err
	})
}

// callSpare serves a spare's link, with no way out, for as long as it takes its agent to answer.
func callSpare(ctx context.Context, s *spare, call func(context.Context, *run) error) error {
	closed, err := link.Attach(s.guest.Link(), nil)
	if err != nil {
		return err
	}
	defer closed.Close()
	r := &run{guest: s.guest, link: closed}
	r.agent = r.agentFor(s.box.snapshot().Token)
	return r.awaitAgent(ctx, func(ctx context.Context) error { return call(ctx, r) })
}

func (m *Manager) endSpares(spares []*spare) {
	for _, s := range spares {
		s.box.spare = s
		if err := m.destroy(context.Background(), s.box); err != nil {
			slog.Error("emptying the pool", "id", s.box.id, "error", err)
		}
	}
}

// newcomer makes a new sandbox findable, and returns it with op held. If the pool
// has a guest for it, it takes that one's id, and with it its folder and its cgroup.
func (m *Manager) newcomer(name string, plan record, poolable bool) (*box, error) {
	id := saved.NewID()
	var s *spare
	if poolable && !m.memory.hasQueue() {
		s = m.pool.take(plan)
	}
	if s != nil {
		booted := s.box.snapshot()
		id, plan.Group = s.box.id, booted.Group
		plan.Limits.DiskBytes = booted.Limits.DiskBytes // the default follows the free space
	}
	b := m.newBox(id, name, time.Now().UTC())
	b.record, b.spare = plan, s
	b.op <- struct{}{}
	err := m.add(b)
	if err != nil && s != nil {
		m.pool.discard(s)
	}
	return b, err
}

// guestFor returns a guest that runs as spec says: the box's spare if it has one that fits and answers, or a new one.
func (m *Manager) guestFor(ctx context.Context, b *box, rec record, spec driver.Spec) (driver.Guest, error) {
	s := b.spare
	if s == nil {
		return m.launch(ctx, rec, spec)
	}
	config := m.agentConfig(b, rec)
	brief, cancel := context.WithTimeout(ctx, sparePatience)
	defer cancel()
	hit := s.bootedWith == fixedPart(spec, config) && s.usable() && callSpare(brief, s, func(ctx context.Context, r *run) error {
		return r.agent.Configure(ctx, wire.Configure{Config: config})
	}) == nil
	if m.pool.served(hit); hit {
		b.spare = nil
		return s.guest, nil
	}
	err := m.Drivers[rec.Isolation].Destroy(ctx, spec.RunDir)
	if b.dropSpare(); err == nil {
		err = errors.Join(os.RemoveAll(spec.RunDir), layer.RemoveAll(spec.Layers[0]))
	}
	if err != nil {
		return nil, err
	}
	return m.launch(ctx, rec, spec)
}

func (m *Manager) launch(ctx context.Context, rec record, spec driver.Spec) (driver.Guest, error) {
	for _, dir := range []string{spec.RunDir, spec.Layers[0]} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
	}
	spec.Confine = noteRoots(spec.RunDir, spec.Confine)
	return m.Drivers[rec.Isolation].Start(ctx, spec)
}

// dropSpare lets go of a spare that the box did not come to use.
func (b *box) dropSpare() {
	if b.spare != nil && b.spare.guest != nil {
		_ = b.spare.guest.Close()
	}
	b.spare = nil
}

func (l *ledger) hasQueue() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.queue) > 0
}
