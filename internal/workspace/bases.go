//go:build linux

package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	// keptProjects is how many projects keep their newest base when nothing
	// holds it, so that the next copy costs only what changed.
	keptProjects = 8
	// uploadGrace is how long a client has to get a new base held.
	uploadGrace = 10 * time.Minute

	baseTreeName     = "tree"
	baseManifestName = "manifest.json"
	baseDigestName   = "digest"
)

// Bases stores the immutable copies of projects. It is safe for concurrent use.
//
//	ready/ID/tree           what /workspace shows
//	ready/ID/manifest.json  an api.Manifest
//	ready/ID/digest         its digest, if it has one
//	ready/ID/unsynced       the boot that wrote it, until it is surely on the disk
//	holds/ID.OWNER          a pin
//	scratch/                uploads and deletions under way; emptied at start
//
// An id is the project's key, a dash and random text. The time of ready/ID is
// that of its latest upload.
type Bases struct {
	dir string

	mu      sync.Mutex
	bases   map[string]*storedBase
	uploads map[string]*baseUpload // those that wait for their content
}

type storedBase struct {
	uploaded time.Time
	owners   map[string]bool
	// awaited counts the uploads that no Hold has followed yet.
	awaited int
	// readers counts the uploads that are linking files from it.
	readers int
	// suspect marks a base that a power cut may have damaged.
	suspect bool
}

// OpenBases opens the store in dir, and makes it if need be.
func OpenBases(dir string) (*Bases, error) {
	b := &Bases{dir: dir, bases: map[string]*storedBase{}, uploads: map[string]*baseUpload{}}
	if err := os.RemoveAll(b.path("scratch")); err != nil {
		return nil, err
	}
	for _, name := range []string{"ready", "holds", "scratch"} {
		if err := os.MkdirAll(b.path(name), 0o700); err != nil {
			return nil, err
		}
	}
	if err := b.loadBases(); err != nil {
		return nil, err
	}
	return b, b.loadHolds()
}

func (b *Bases) path(names ...string) string {
	return filepath.Join(append([]string{b.dir}, names...)...)
}

func (b *Bases) loadBases() error {
	found, err := os.ReadDir(b.path("ready"))
	if err != nil {
		return err
	}
	for _, entry := range found {
		info, err := entry.Info()
		if err != nil {
			return err
		}
		// A client of the last daemon may yet come to hold it.
		b.bases[entry.Name()] = &storedBase{
			uploaded: info.ModTime(), owners: map[string]bool{}, awaited: 1, suspect: b.recoverSync(entry.Name()),
		}
	}
	return nil
}

func (b *Bases) loadHolds() error {
	found, err := os.ReadDir(b.path("holds"))
	for _, entry := range found {
		id, owner, _ := strings.Cut(entry.Name(), ".")
		if base := b.bases[id]; base != nil {
			base.owners[owner], base.awaited = true, 0
		}
	}
	return err
}

// Hold keeps a base until its owner is released, across restarts, and returns
// its folder. It may be repeated.
func (b *Bases) Hold(id, owner string) (dir string, err error) {
	if owner == "" || strings.ContainsAny(owner, "/\x00") {
		return "", api.Errorf(api.Invalid, "%q cannot hold a base", owner)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	base := b.bases[id]
	if base == nil {
		return "", noSuchBase(id)
	}
	if !base.owners[owner] {
		if err := os.WriteFile(b.path("holds", id+"."+owner), nil, 0o600); err != nil {
			return "", err
		}
		if err := syncPath(b.path("holds")); err != nil {
			return "", err
		}
		base.owners[owner], base.awaited = true, max(base.awaited-1, 0)
	}
	return b.path("ready", id, baseTreeName), nil
}

// Dir is where a base is for as long as it is kept. It does not hold it.
func (b *Bases) Dir(id string) string { return b.path("ready", filepath.Base(id), baseTreeName) }

// HoldSame gives to all the holds that from has.
func (b *Bases) HoldSame(from, to string) error {
	var ids []string
	b.mu.Lock()
	for id, base := range b.bases {
		if base.owners[from] {
			ids = append(ids, id)
		}
	}
	b.mu.Unlock()
	for _, id := range ids {
		if _, err := b.Hold(id, to); err != nil {
			return err
		}
	}
	return nil
}

// Release drops all of an owner's holds, and frees the bases that are not needed.
func (b *Bases) Release(owner string) error {
	return errors.Join(b.dropHolds(owner), b.collect())
}

// ReleasePrefix is Release for each owner whose name begins so.
func (b *Bases) ReleasePrefix(prefix string) error {
	holds, err := os.ReadDir(b.path("holds"))
	for _, hold := range holds {
		if _, owner, _ := strings.Cut(hold.Name(), "."); strings.HasPrefix(owner, prefix) {
			err = errors.Join(err, b.Release(owner))
		}
	}
	return err
}

func (b *Bases) dropHolds(owner string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for id, base := range b.bases {
		if !base.owners[owner] {
			continue
		}
		if err := os.Remove(b.path("holds", id+"."+owner)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		delete(base.owners, owner)
	}
	return nil
}

// collect deletes outside the lock, since a large tree takes a while.
func (b *Bases) collect() error {
	doomed, err := b.retireUnneeded()
	for _, dir := range doomed {
		err = errors.Join(err, os.RemoveAll(dir))
	}
	return err
}

func (b *Bases) retireUnneeded() (doomed []string, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	projects := map[string]bool{}
	for _, id := range b.newestFirst() {
		base := b.bases[id]
		project, _, _ := strings.Cut(id, "-")
		if !base.suspect && project != importedKey && !projects[project] && len(projects) < keptProjects {
			projects[project] = true
			continue
		}
		if len(base.owners) > 0 || base.readers > 0 || base.awaited > 0 && time.Since(base.uploaded) < uploadGrace {
			continue
		}
		if err := os.Rename(b.path("ready", id), b.path("scratch", id)); err != nil {
			return doomed, fmt.Errorf("freeing a workspace's base: %w", err)
		}
		delete(b.bases, id)
		doomed = append(doomed, b.path("scratch", id))
	}
	return doomed, nil
}

// newestFirst needs b.mu.
func (b *Bases) newestFirst() []string {
	ids := make([]string, 0, len(b.bases))
	for id := range b.bases {
		ids = append(ids, id)
	}
	slices.SortFunc(ids, func(x, y string) int { return b.bases[y].uploaded.Compare(b.bases[x].uploaded) })
	return ids
}

// Manifest describes a base.
func (b *Bases) Manifest(id string) (*api.Manifest, error) {
	b.mu.Lock()
	base := b.bases[id]
	b.mu.Unlock()
	if base == nil {
		return nil, noSuchBase(id)
	}
	return ManifestOf(b.path("ready", id, baseTreeName))
}

func noSuchBase(id string) error {
	return api.Errorf(api.NotFound, "there is no uploaded workspace %q", id).
		WithHint("An upload that nothing uses is dropped after %s. Upload the folder again.", uploadGrace)
}
