//go:build linux

package saved

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// Layers stores pinned layers, which never change. It counts who holds each one,
// in memory: every owner states its holds again after a restart, before any changes them.
type Layers struct {
	dir string

	mu     sync.Mutex
	held   map[string][]string // by owner
	counts map[string]int      // by layer
}

// OpenLayers opens the store in dir, and makes it if need be.
func OpenLayers(dir string) (*Layers, error) {
	return &Layers{dir: dir, held: map[string][]string{}, counts: map[string]int{}}, os.MkdirAll(dir, 0o700)
}

// NewID makes up the name of a layer, a sandbox or a snapshot.
func NewID() string { return strings.ToLower(rand.Text()[:12]) }

// Dir is the folder of a layer. Hold an id before putting its folder there.
func (l *Layers) Dir(id string) string { return filepath.Join(l.dir, id) }

// Dirs is Dir for several.
func (l *Layers) Dirs(ids []string) []string {
	dirs := make([]string, len(ids))
	for i, id := range ids {
		dirs[i] = l.Dir(id)
	}
	return dirs
}

// Hold makes ids all that owner holds, and deletes what no one holds any more.
func (l *Layers) Hold(owner string, ids ...string) error {
	var unheld []string
	l.mu.Lock()
	for _, id := range ids {
		l.counts[id]++
	}
	for _, id := range l.held[owner] {
		if l.counts[id]--; l.counts[id] == 0 {
			delete(l.counts, id)
			unheld = append(unheld, id)
		}
	}
	if l.held[owner] = slices.Clone(ids); len(ids) == 0 {
		delete(l.held, owner)
	}
	l.mu.Unlock()
	var err error
	for _, id := range unheld {
		err = errors.Join(err, layer.RemoveAll(l.Dir(id)))
	}
	return err
}

// Unheld lists the folders that no one holds, which only a crash leaves behind.
func (l *Layers) Unheld() ([]string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	entries, err := os.ReadDir(l.dir)
	var dirs []string
	for _, entry := range entries {
		if l.counts[entry.Name()] == 0 {
			dirs = append(dirs, l.Dir(entry.Name()))
		}
	}
	return dirs, err
}

// Merge makes one layer that stands for ids, by hard links. Owner, who must hold
// ids, then holds the new one as well.
func (l *Layers) Merge(owner string, ids []string) (string, error) {
	merged := NewID()
	if err := l.Hold(owner, append(slices.Clone(ids), merged)...); err != nil {
		return "", err
	}
	var sources []layer.Source
	for _, dir := range l.Dirs(ids) {
		sources = append(sources, layer.Source{Path: dir, Owner: api.DefaultUID})
	}
	if err := layer.Merge(l.Dir(merged), sources); err != nil {
		return "", errors.Join(err, l.Hold(owner, ids...))
	}
	return merged, nil
}
