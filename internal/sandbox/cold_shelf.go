//go:build linux

package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/durable"
)

// shelf is the place of one archive in the bucket.
//
// Hosts that share nothing but the bucket settle whose it is by its claim, an object
// that only one can create. The writer holds it until its own copy is gone, and whoever
// wakes or deletes the sandbox takes it. In a cluster the store settles that, and there are no claims.
type shelf struct{ id, generation string }

const passportsPrefix = "sandboxes/"

func (s shelf) String() string   { return s.id + "." + s.generation }
func (s shelf) passport() string { return passportsPrefix + s.String() + ".json" }
func (s shelf) cargo() string    { return "data/" + s.String() }
func (s shelf) claim() string    { return "claims/" + s.String() }

func parseShelf(name string) (s shelf, ok bool) {
	s.id, s.generation, _ = strings.Cut(strings.TrimSuffix(strings.TrimPrefix(name, passportsPrefix), ".json"), ".")
	return s, validID.MatchString(s.id) && validID.MatchString(s.generation)
}

// coldNotes lists, on disk, the shelves on which this host may have left something
// half done. A note is written before the act, and tidyShelf finishes or undoes that.
type coldNotes struct {
	dir    string
	nudged chan struct{}
	// givenUp has, by shelf, when its unfinished upload was first deleted.
	givenUp *sync.Map
	again   *time.Timer
}

// lateWrites is how long a part may still land after its upload was given up.
const lateWrites = 5 * time.Minute

// mayStillFill has the shelf seen to again, ever more rarely, until nothing more can land there.
func (c coldNotes) mayStillFill(s shelf) bool {
	first, _ := c.givenUp.LoadOrStore(s, time.Now())
	since := time.Since(first.(time.Time))
	if since > lateWrites {
		c.givenUp.Delete(s)
		return false
	}
	c.again.Reset(max(since/2, time.Second))
	return true
}

func (c coldNotes) note(s shelf) error {
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return err
	}
	return durable.WriteFile(filepath.Join(c.dir, s.generation), []byte(s.String()))
}

func (c coldNotes) strike(s shelf) error {
	if err := os.Remove(filepath.Join(c.dir, s.generation)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return durable.Flush(c.dir)
}

func (c coldNotes) list() (all []shelf) {
	entries, _ := os.ReadDir(c.dir) // there is none before the first note
	for _, entry := range entries {
		name, _ := os.ReadFile(filepath.Join(c.dir, entry.Name())) // it may have been struck since
		if s, ok := parseShelf(string(name)); ok && s.generation == entry.Name() {
			all = append(all, s)
		}
	}
	return all
}

// nudge has the notes seen to soon.
func (c coldNotes) nudge() {
	select {
	case c.nudged <- struct{}{}:
	default:
	}
}

// claim fails as api.Conflict if another host holds the shelf. It may be repeated.
func (m *Manager) claim(ctx context.Context, s shelf) error {
	self, err := m.host()
	if err != nil || m.Clustered {
		return err
	}
	data, _ := json.Marshal(self) // strings always marshal
	if err := m.Bucket.PutNew(ctx, s.claim(), data); !api.IsKind(err, api.Conflict) {
		return err
	}
	holder, err := m.claimant(ctx, s)
	if err == nil && holder.ID != self.ID {
		return api.Errorf(api.Conflict, "another host, %.100q, has it", holder.Name).
			WithHint("If that host is gone for good, delete %s/%s and try again.", m.Bucket, s.claim())
	}
	return err
}

func (m *Manager) claimant(ctx context.Context, s shelf) (holder hostRef, err error) {
	data, err := m.Bucket.Get(ctx, s.claim())
	if err == nil {
		err = json.Unmarshal(data, &holder)
	} else if api.IsKind(err, api.NotFound) {
		err = nil
	}
	return holder, err
}

// takeOver looks for the passport after it has the claim: the last holder deletes the passport first, and its claim last.
func (m *Manager) takeOver(ctx context.Context, s shelf) error {
	if err := m.cold.note(s); err != nil {
		return err
	}
	if err := m.claim(ctx, s); err != nil {
		return err
	}
	return m.checkShelved(ctx, s)
}

func (m *Manager) checkShelved(ctx context.Context, s shelf) error {
	_, err := m.Bucket.Get(ctx, s.passport())
	if api.IsKind(err, api.NotFound) {
		return api.Errorf(api.Conflict, "it has been woken on another host, or deleted").
			WithHint("If it has been archived again, run `paddock archive wake %[1]s`. To forget it here, run `paddock rm --force %[1]s`.", s.id)
	}
	return err
}

// offer lets other hosts have the sandbox's archive, if this one has not yet. The caller holds op.
func (m *Manager) offer(ctx context.Context, b *box) error {
	if kept := b.snapshot().Archive; kept != nil && slices.Contains(m.cold.list(), shelf{b.id, kept.Generation}) {
		return m.tidyShelf(ctx, shelf{b.id, kept.Generation}, kept)
	}
	return nil
}

// tidyShelf lets go of a shelf that holds the sandbox's archive, kept, and empties any other.
func (m *Manager) tidyShelf(ctx context.Context, s shelf, kept *archive) (err error) {
	if kept != nil && kept.Generation == s.generation {
		err = m.release(ctx, s)
	} else if _, err = m.Bucket.Get(ctx, s.passport()); api.IsKind(err, api.NotFound) {
		if err = errors.Join(m.Bucket.DeleteAll(ctx, s.cargo()+"/"), m.release(ctx, s)); err == nil && m.cold.mayStillFill(s) {
			return nil
		}
	} else if err = m.emptyShelf(ctx, s); api.IsKind(err, api.Conflict) {
		err = nil // its holder will
	}
	if err != nil {
		return err
	}
	return m.cold.strike(s)
}

func (m *Manager) release(ctx context.Context, s shelf) error {
	self, err := m.host()
	if err != nil {
		return err
	}
	if holder, err := m.claimant(ctx, s); err != nil || holder.ID != self.ID {
		return err
	}
	return m.Bucket.Delete(ctx, s.claim())
}

func (m *Manager) emptyShelf(ctx context.Context, s shelf) error {
	if err := m.claim(ctx, s); err != nil {
		return err
	}
	if err := m.Bucket.Delete(ctx, s.passport()); err != nil {
		return err
	}
	if err := m.Bucket.DeleteAll(ctx, s.cargo()+"/"); err != nil {
		return err
	}
	return m.Bucket.Delete(ctx, s.claim())
}
