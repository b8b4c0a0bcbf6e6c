//go:build linux

package sandbox

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/layer"
	"github.com/paddock-sandbox/paddock/internal/saved"
)

// Fork makes running copies of a sandbox, all of them or none.
func (m *Manager) Fork(ctx context.Context, ref string, request api.ForkRequest) ([]api.Sandbox, error) {
	count := cmp.Or(request.Count, 1)
	if count < 0 || count > api.MaxForks {
		return nil, api.Errorf(api.Invalid, "cannot make %d forks: one call makes 1 to %d", count, api.MaxForks)
	}
	s, err := m.capture(ctx, ref, request.FilesOnly)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err := m.discard(s); err != nil {
			slog.Error("clearing up after a fork", "id", s.Sandbox, "error", err)
		}
	}()
	parent, _ := m.Inspect(s.Sandbox) // one that has just gone has no labels to hand down
	forks := make([]api.Sandbox, count)
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(2 * runtime.NumCPU()) // a start also waits, for the disk and the host's kernel
	for i := range forks {
		group.Go(func() (err error) {
			if err = groupCtx.Err(); err == nil {
				plan := s.Record
				plan.Parent, plan.Tenancy.Labels = s.Sandbox, parent.Labels
				forks[i], err = m.createFrom(groupCtx, "", plan, s)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		for _, fork := range forks {
			if fork.ID != "" {
				err = errors.Join(err, m.Remove(context.WithoutCancel(ctx), fork.ID, true))
			}
		}
		return nil, err
	}
	return forks, nil
}

// planFromSnapshot is plan for a request whose image is a snapshot. What the
// guest's kernel was booted with comes from the snapshot, and the rest from the request.
func (m *Manager) planFromSnapshot(request api.CreateRequest, s *snapshot) (record, error) {
	kept := s.Record
	refuse := func(what string) (record, error) {
		return record{}, api.Errorf(api.Invalid, "a sandbox that starts from snapshot %s cannot have another %s", s.name, what).
			WithHint("It has the snapshot's. Leave the setting out.")
	}
	asksMounts := len(request.Shares)+len(request.Volumes) > 0
	switch asked := request.Limits; {
	case request.Workspace != nil:
		return refuse("workspace")
	case asksMounts && (kept.Memory || len(kept.Shares)+len(kept.Volumes) > 0):
		return refuse("set of shares or volumes")
	case cmp.Or(request.Isolation, kept.Isolation) != kept.Isolation:
		return refuse("isolation tier")
	case kept.Memory && cmp.Or(asked.Processes, kept.Limits.Processes) != kept.Limits.Processes:
		return refuse("process limit")
	}
	request.Isolation = kept.Isolation
	request.Env = slices.Concat(kept.Env, request.Env)
	request.Limits.CPUs = cmp.Or(request.Limits.CPUs, kept.Asked.CPUs)
	request.Limits.MemoryBytes = cmp.Or(request.Limits.MemoryBytes, kept.Asked.MemoryBytes)
	request.Limits.DiskBytes = cmp.Or(request.Limits.DiskBytes, kept.Asked.DiskBytes)
	request.Limits.Processes = cmp.Or(request.Limits.Processes, kept.Asked.Processes)
	plan, err := m.planRequest(request)
	if asksMounts {
		kept.Shares, kept.Volumes = plan.Shares, plan.Volumes
	}
	plan.takeDisk(kept)
	plan.Parent = s.Sandbox
	return plan, err
}

// takeDisk makes the record's files and memory those of a snapshot's record.
func (r *record) takeDisk(kept record) {
	r.ImageName, r.Image, r.Workspace, r.Shares = kept.ImageName, kept.Image, kept.Workspace, kept.Shares
	r.Volumes, r.TrustLayer = kept.Volumes, kept.TrustLayer
	r.Pinned, r.Pinning, r.Memory, r.SavedToken = kept.Pinned, "", kept.Memory, kept.SavedToken
}

// populate gives a sandbox without a guest a snapshot's folders, in place of its
// own. Its record already names the snapshot's layers. It may be repeated.
func (m *Manager) populate(b *box, s *snapshot) error {
	if err := errors.Join(layer.RemoveAll(b.dir), os.MkdirAll(m.layerDirs(b, b.snapshot())[0], 0o700)); err != nil {
		return err
	}
	return errors.Join(m.Bases.HoldSame(s.id, b.id), copyState(s.dir, b.dir), saved.LinkTree(filepath.Join(s.dir, memoryFolder), b.memoryDir()))
}

// Rollback returns a sandbox to a snapshot. It keeps its name, limits, environment and network.
func (m *Manager) Rollback(ctx context.Context, ref string, request api.RollbackRequest) (api.Sandbox, error) {
	s, done, err := m.useSnapshot(request.Snapshot)
	if err != nil {
		return api.Sandbox{}, err
	}
	defer done()
	b, unlock, err := m.lockAll(ctx, ref)
	if err != nil {
		return api.Sandbox{}, err
	}
	defer unlock()
	if err := m.ensureLocal(ctx, b); err != nil {
		return api.Sandbox{}, err
	}
	next := b.snapshot()
	if err := checkRollback(next, s); err != nil {
		return api.Sandbox{}, err
	}
	next.State, next.Reason, next.Notice, next.RollingBack = api.Stopped, "", "", s.name
	next.Token = "" // a new one, which also detaches the commands whose callers are long gone
	if next.takeDisk(s.Record); next.Memory {
		next.State = api.Paused
	}
	if err := m.persist(ctx, b, next); err != nil {
		return api.Sandbox{}, err
	}
	err = m.endRun(ctx, b, next)
	if m.publish(b, next, nil); err == nil {
		err = m.finishRollback(ctx, b, s)
	}
	if err == nil {
		err = m.ensureRunning(ctx, b)
	}
	return b.describe(), err
}

// checkRollback finds what it can before the sandbox's own state is given up.
func checkRollback(rec record, s *snapshot) error {
	if s.Record.Isolation != rec.Isolation || s.Record.Memory && s.Record.Limits.Processes != rec.Limits.Processes {
		return api.Errorf(api.Invalid, "snapshot %s was taken with another isolation tier or process limit", s.name).
			WithHint("Start a new sandbox from it: paddock create --image %s", s.name)
	}
	if !s.Record.Memory {
		return nil
	}
	return saved.Verify(filepath.Join(s.dir, memoryFolder))
}

func (m *Manager) finishRollback(ctx context.Context, b *box, s *snapshot) error {
	if err := m.populate(b, s); err != nil {
		return err
	}
	next := b.snapshot()
	next.RollingBack = ""
	return m.commit(ctx, b, next)
}

// resumeRollback finishes one that a failure or the daemon's end cut short.
func (m *Manager) resumeRollback(ctx context.Context, b *box) error {
	name := b.snapshot().RollingBack
	if name == "" {
		return nil
	}
	// Op is held, so this must not wait for a removal. And the name may have passed to a later snapshot.
	if s := m.findSnapshot(name); s != nil && s.use.TryRLock() {
		defer s.use.RUnlock()
		if rec := b.snapshot(); !s.removed && slices.Equal(s.Record.Pinned, rec.Pinned) && (!rec.Memory || s.Record.SavedToken == rec.SavedToken) {
			return m.finishRollback(ctx, b, s)
		}
	}
	return api.Errorf(api.Conflict, "sandbox %s was being rolled back to snapshot %s, which has been removed", b.ref(), name).
		WithHint("Roll it back to another snapshot.")
}

func halfRolledBack(b *box) error {
	return api.Errorf(api.Conflict, "sandbox %s is half rolled back", b.ref()).WithHint("Finish with `paddock start %s`.", b.ref())
}
