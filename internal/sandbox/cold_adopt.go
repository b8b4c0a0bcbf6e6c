//go:build linux

package sandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/store"
)

const passportReaders = 16

func (m *Manager) passportAt(ctx context.Context, at shelf) (passport, error) {
	data, err := m.Bucket.Get(ctx, at.passport())
	if err != nil {
		return passport{}, err
	}
	p, err := readPassport(data)
	if stored := p.Record.Archive; err == nil && (p.ID != at.id || stored == nil || stored.Generation != at.generation) {
		err = api.Errorf(api.Invalid, "%s in the bucket describes something else", at.passport())
	}
	return p, err
}

// passports reads those of the sandboxes whose ids begin so, newest first. One that cannot be read must not hide the rest.
func (m *Manager) passports(ctx context.Context, idPrefix string) (all []passport, unreadable, err error) {
	if err := m.needBucket(); err != nil {
		return nil, nil, err
	}
	keys, err := m.Bucket.List(ctx, passportsPrefix+idPrefix)
	if err != nil {
		return nil, nil, err
	}
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(passportReaders)
	for _, key := range keys {
		if at, ok := parseShelf(key); ok {
			group.Go(func() error {
				p, err := m.passportAt(ctx, at)
				mu.Lock()
				defer mu.Unlock()
				switch {
				case err == nil:
					all = append(all, p)
				case api.IsKind(err, api.Unavailable) || ctx.Err() != nil:
					return err
				case !api.IsKind(err, api.NotFound):
					unreadable = err
				}
				return nil
			})
		}
	}
	err = group.Wait()
	slices.SortFunc(all, func(a, b passport) int { return b.Record.Archive.At.Compare(a.Record.Archive.At) })
	return all, unreadable, err
}

// Archives lists the bucket's sandboxes, from all hosts, newest first.
func (m *Manager) Archives(ctx context.Context) ([]api.ArchivedSandbox, error) {
	all, unreadable, err := m.passports(ctx, "")
	if unreadable != nil {
		notify(ctx, "the list leaves out what cannot be read: %v", unreadable)
	}
	list := []api.ArchivedSandbox{}
	for _, p := range all {
		list = append(list, api.ArchivedSandbox{
			ID: p.ID, Name: p.Name, Image: p.Record.ImageName, Team: p.Record.Tenancy.Team, Host: p.From.Name, ArchiveInfo: p.Record.Archive.describe(),
		})
	}
	return list, err
}

// findArchive leaves a cluster's archives alone: one may be the last save of a sandbox that runs.
func (m *Manager) findArchive(ctx context.Context, ref string) (passport, error) {
	const hint = "Run `paddock resume` or `paddock rm` through a replica."
	if m.Clustered {
		return passport{}, api.Errorf(api.Unsupported, "a node neither wakes nor deletes archives by itself").WithHint(hint)
	}
	p, err := m.searchPassports(ctx, ref)
	if err == nil && p.Record.Archive.Clustered {
		return passport{}, api.Errorf(api.Conflict, "sandbox %s belongs to a cluster", p.ID).WithHint(hint)
	}
	return p, err
}

func (m *Manager) searchPassports(ctx context.Context, ref string) (passport, error) {
	if validID.MatchString(ref) {
		if all, unreadable, err := m.passports(ctx, ref); len(all) > 0 && err == nil {
			return all[0], nil
		} else if err = cmp.Or(err, unreadable); err != nil {
			return passport{}, err
		}
	}
	all, unreadable, err := m.passports(ctx, "")
	all = slices.DeleteFunc(all, func(p passport) bool { return p.Name != ref })
	switch {
	case err != nil:
		return passport{}, err
	case len(all) == 0:
		return passport{}, cmp.Or[error](unreadable, api.Errorf(api.NotFound, "%s has no sandbox %q", m.Bucket, ref).WithHint("List them with `paddock archive ls`."))
	case slices.ContainsFunc(all, func(p passport) bool { return p.ID != all[0].ID }):
		return passport{}, api.Errorf(api.Conflict, "%s has several sandboxes named %q", m.Bucket, ref).WithHint("Give an id from `paddock archive ls`.")
	}
	return all[0], nil
}

// Adopt fetches a sandbox that any host has archived, and makes it this one's. It does not wake it.
func (m *Manager) Adopt(ctx context.Context, ref string, request api.AdoptRequest) (api.Sandbox, error) {
	p, err := m.findArchive(ctx, ref)
	if err != nil {
		return api.Sandbox{}, err
	}
	if known, _ := m.find(p.ID); known != nil && !request.FilesOnly {
		if kept := known.snapshot().Archive; kept != nil && kept.Generation == p.Record.Archive.Generation {
			return m.withOp(ctx, p.ID, func(b *box) error { return m.ensureLocal(ctx, b) })
		}
	}
	rec, err := m.naturalize(ctx, p, request)
	if err != nil {
		return api.Sandbox{}, fmt.Errorf("sandbox %s cannot come to this host: %w", cmp.Or(p.Name, p.ID), err)
	}
	stored := *rec.Archive
	stored.State, stored.BuildSHA256 = rec.State, ""
	rec.State, rec.Memory, rec.Archive = api.Archived, false, &stored
	b, err := m.enter(ctx, p.ID, cmp.Or(request.Name, p.Name), p.CreatedAt, rec)
	if err != nil {
		return api.Sandbox{}, err
	}
	defer b.op.unlock()
	if err := m.ensureLocal(ctx, b); err != nil {
		return api.Sandbox{}, errors.Join(err, m.forget(context.WithoutCancel(ctx), b))
	}
	m.noteWhatStayed(ctx, p)
	return b.describe(), nil
}

// AdoptRow makes a sandbox this node's, as an archived one, from the row that a cluster's store has.
// The first call that needs it fetches it.
func (m *Manager) AdoptRow(ctx context.Context, row store.Sandbox) (api.Sandbox, error) {
	var rec record
	self, err := m.host()
	if err := errors.Join(err, m.needBucket(), json.Unmarshal(row.Details, &rec)); err != nil {
		return api.Sandbox{}, err
	}
	if rec.Archive == nil || row.State != api.Archived {
		return api.Sandbox{}, api.Errorf(api.Conflict, "sandbox %s is not archived", row.ID)
	}
	// A team's volumes are the cluster's, and the caller has brought them.
	if (len(rec.Shares) > 0 || len(rec.Volumes) > 0 && rec.Tenancy.Team == "") && rec.Archive.Host != self.ID {
		return api.Sandbox{}, api.Errorf(api.Conflict, "sandbox %s uses shares or volumes of another host", row.ID)
	}
	if err := m.rehome(ctx, &rec, nil); err != nil {
		return api.Sandbox{}, err
	}
	rec.State, rec.Memory = api.Archived, false
	b, err := m.enter(ctx, row.ID, row.Name, row.CreatedAt, rec)
	if err != nil {
		return api.Sandbox{}, err
	}
	defer b.op.unlock()
	return b.describe(), nil
}

// enter puts a sandbox from elsewhere on record, in place of what is left of its last stay here. It returns with op held.
func (m *Manager) enter(ctx context.Context, id, name string, createdAt time.Time, rec record) (*box, error) {
	if err := m.checkVacant(id, name); err != nil {
		return nil, err
	}
	if stale, unlock, err := m.lockAny(ctx, id); err == nil {
		if err = m.checkVacant(id, name); err == nil {
			err = m.forget(ctx, stale)
		}
		if unlock(); err != nil {
			return nil, err
		}
	}
	b := m.newBox(id, name, createdAt)
	b.record = rec
	b.op <- struct{}{}
	if err := m.add(b); err != nil {
		return nil, err
	}
	if err := m.commit(ctx, b, rec); err != nil {
		b.update(func(r *record) { r.State = api.Removing })
		m.drop(b)
		b.op.unlock()
		return nil, err
	}
	return b, nil
}

func (m *Manager) checkVacant(id, name string) error {
	if b, _ := m.find(id); b != nil && !slices.Contains([]api.State{api.Archived, api.Moving, api.Removing}, b.snapshot().State) {
		return api.Errorf(api.Conflict, "sandbox %s is on this host already", b.ref())
	}
	if b, _ := m.find(name); b != nil && b.id != id {
		return api.Errorf(api.Conflict, "there is already a sandbox named %q", name).WithHint("Give it another with --name.")
	}
	return nil
}

// Forget ends and deletes this host's copy of a sandbox, in any state, and leaves its archive.
func (m *Manager) Forget(ctx context.Context, ref string) error {
	b, unlock, err := m.lockAny(ctx, ref)
	if err != nil {
		return err
	}
	defer unlock()
	return m.forget(ctx, b)
}

func (m *Manager) forget(ctx context.Context, b *box) error {
	if err := m.offer(ctx, b); err != nil { // with no sandbox to want it, a note would have the archive deleted
		return err
	}
	next := b.snapshot()
	next.State, next.Pinned, next.Archive = api.Removing, nil, nil
	err := m.endRun(ctx, b, next)
	if m.publish(b, next, nil); err == nil {
		err = m.dropDisk(b)
	}
	if err == nil {
		err = m.Store.DeleteSandbox(context.WithoutCancel(ctx), b.id)
	}
	if err == nil {
		m.drop(b)
		m.forgetNetwork(next)
	}
	return err
}

// DeleteArchive deletes a sandbox from the bucket, whichever host put it there.
func (m *Manager) DeleteArchive(ctx context.Context, ref string) error {
	p, err := m.findArchive(ctx, ref)
	if err != nil {
		return err
	}
	if b, unlock, err := m.lockAll(ctx, p.ID); err == nil {
		defer unlock()
		if b.snapshot().State != api.Archived {
			return api.Errorf(api.Conflict, "sandbox %s is on this host", b.ref()).WithHint("Remove it with `paddock rm %s`.", b.ref())
		}
		if err := m.destroy(ctx, b); err != nil {
			return err
		}
	}
	at := shelf{p.ID, p.Record.Archive.Generation}
	if err := m.cold.note(at); err != nil {
		return err
	}
	defer m.cold.nudge()
	if err := m.emptyShelf(ctx, at); err != nil {
		return fmt.Errorf("sandbox %s was not deleted: %w", ref, err)
	}
	return nil
}
