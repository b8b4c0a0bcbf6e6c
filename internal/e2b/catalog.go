//go:build linux

package e2b

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/durable"
)

const (
	catalogVersion = 1
	catalogFile    = "catalog.json"
	// maxCatalogBytes bounds the file that each change of a team's holdings writes anew.
	maxCatalogBytes = 8 << 20
)

// holdings are what one team has, other than sandboxes. They are the only way from
// a name that a key gives to a thing of the daemon's. Fields may be added, never changed.
type holdings struct {
	Version   int           `json:"version"`
	Templates []*template   `json:"templates,omitempty"`
	Volumes   []*volume     `json:"volumes,omitempty"`
	Secrets   []*secretInfo `json:"secrets,omitempty"`
	// Garbage is what the team has let go of, and the daemon has yet to free.
	Garbage []source `json:"garbage,omitempty"`
}

// catalog keeps each team's holdings in a folder of its own.
type catalog struct {
	dir string
	// changing is held across a write, so that mu never is.
	changing sync.Mutex
	// changeShared takes the place of change on a node of a cluster.
	changeShared func(team string, edit func(*holdings) error) error

	mu     sync.Mutex
	byTeam map[string]*holdings // which are replaced, never changed
}

func openCatalog(dir string) (*catalog, error) {
	c := &catalog{dir: dir, byTeam: map[string]*holdings{}}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		path, h := filepath.Join(dir, entry.Name(), catalogFile), &holdings{}
		data, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err := errors.Join(err, json.Unmarshal(data, h)); err != nil {
			return nil, fmt.Errorf("reading %s: %w", path, err)
		}
		if h.Version != catalogVersion {
			return nil, api.Errorf(api.Unsupported, "%s was written by a newer Paddock", path).WithHint("Upgrade Paddock.")
		}
		c.byTeam[entry.Name()] = h
	}
	return c, nil
}

func (c *catalog) teams() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(maps.Keys(c.byTeam))
}

// of returns a team's holdings, which must not be changed.
func (c *catalog) of(team string) *holdings {
	c.mu.Lock()
	defer c.mu.Unlock()
	if h := c.byTeam[team]; h != nil {
		return h
	}
	return &holdings{Version: catalogVersion}
}

// change gives edit a copy of a team's holdings, and keeps it unless edit fails.
func (c *catalog) change(team string, edit func(*holdings) error) error {
	if c.changeShared != nil {
		return c.changeShared(team, edit)
	}
	c.changing.Lock()
	defer c.changing.Unlock()
	next, after, err := edited(c.of(team), edit)
	if next == nil {
		return err
	}
	return c.keep(team, next, after)
}

var errTooMuch = api.Errorf(api.Exhausted, "the team has too many templates, snapshots, volumes and secrets").WithHint("Remove some.")

// edited returns what edit makes of a copy, also as JSON. That is nil if it fails, or changes nothing.
func edited(h *holdings, edit func(*holdings) error) (*holdings, []byte, error) {
	next := &holdings{}
	before, err := json.Marshal(h)
	if err := errors.Join(err, json.Unmarshal(before, next)); err != nil {
		return nil, nil, err
	}
	if err := edit(next); err != nil {
		return nil, nil, err
	}
	after, err := json.Marshal(next)
	switch {
	case err != nil || slices.Equal(before, after):
		return nil, nil, err
	case len(after) > maxCatalogBytes && len(after) > len(before):
		return nil, nil, errTooMuch
	}
	return next, after, nil
}

func (c *catalog) keep(team string, next *holdings, after []byte) error {
	dir := filepath.Join(c.dir, team)
	if err := errors.Join(os.MkdirAll(dir, 0o700), durable.WriteFile(filepath.Join(dir, catalogFile), after)); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byTeam[team] = next
	return nil
}

// first returns the first item that is wanted, or nil.
func first[T any](items []*T, wanted func(*T) bool) *T {
	if at := slices.IndexFunc(items, wanted); at >= 0 {
		return items[at]
	}
	return nil
}

func without[T any](items []*T, item *T) []*T {
	return slices.DeleteFunc(items, func(other *T) bool { return other == item })
}
