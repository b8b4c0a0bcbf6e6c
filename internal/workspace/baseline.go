//go:build linux

package workspace

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/durable"
)

// What change tracking keeps in Copy.StateDir. No file in it is changed in
// place, so a copy of the folder may be made of hard links.
//
//	baseline.json     a baseline
//	objects/SHA256    the content of its moved files
//	reviews/ID/       an open review
const (
	baselineName = "baseline.json"
	objectsName  = "objects"
	reviewsName  = "reviews"

	changesFormat = 1
)

// baseline is the last state that the host and the sandbox had in common: the
// base, except where an apply or a sync has moved it. Changes are measured from it.
type baseline struct {
	Format int `json:"format"`
	// These are from the latest manifest, which is too large to read for every diff.
	Dependencies []api.Text `json:"dependencies,omitempty"`
	LeftOut      []api.Text `json:"left_out,omitempty"`
	IgnoreRules  api.Text   `json:"ignore_rules,omitempty"`
	Moved        movedFiles `json:"moved"`
}

// movedFiles holds, by path, a file's version, or nil where there is no file.
type movedFiles map[string]*api.FileVersion

// movedFile is the stored form, since a JSON key has to be UTF-8.
type movedFile struct {
	Path    api.Text         `json:"path"`
	Version *api.FileVersion `json:"version,omitempty"`
}

func (m movedFiles) MarshalJSON() ([]byte, error) {
	list := make([]movedFile, 0, len(m))
	for path, version := range m {
		list = append(list, movedFile{api.Text(path), version})
	}
	return json.Marshal(list)
}

func (m *movedFiles) UnmarshalJSON(data []byte) error {
	var list []movedFile
	err := json.Unmarshal(data, &list)
	*m = make(movedFiles, len(list))
	for _, file := range list {
		(*m)[string(file.Path)] = file.Version
	}
	return err
}

func (c Copy) statePath(names ...string) string {
	return filepath.Join(append([]string{c.StateDir}, names...)...)
}

func (c Copy) loadBaseline() (*baseline, error) {
	b := &baseline{Format: changesFormat, Moved: movedFiles{}}
	err := readChangesJSON(c.statePath(baselineName), b)
	if !errors.Is(err, fs.ErrNotExist) {
		return b, err
	}
	manifest, err := ManifestOf(c.BaseDir)
	if err != nil {
		return nil, err
	}
	b.adopt(manifest)
	// Saving only spares the next call the manifest, so a full disk must not stop a diff.
	_ = c.saveBaseline(b)
	return b, nil
}

func readChangesJSON(file string, into any) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	var header struct{ Format int }
	if err := json.Unmarshal(data, &header); err == nil && header.Format != changesFormat {
		return api.Errorf(api.Unsupported, "%s has format %d, and this daemon knows %d", file, header.Format, changesFormat).
			WithHint("Upgrade Paddock, then run `paddock daemon stop`; sandboxes go on.")
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("reading %s: %w", file, err)
	}
	return nil
}

// adopt takes a manifest's rules. What was once a dependency stays one, because the sandbox still has it.
func (b *baseline) adopt(manifest *api.Manifest) {
	known := newPathSet(b.Dependencies)
	for _, path := range manifest.Dependencies {
		if !known[string(path)] {
			b.Dependencies = append(b.Dependencies, path)
		}
	}
	b.LeftOut, b.IgnoreRules = manifest.LeftOut, manifest.IgnoreRules
}

func (c Copy) saveBaseline(b *baseline) error {
	data, err := json.Marshal(b)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(c.StateDir, 0o700); err != nil {
		return err
	}
	return durable.WriteFile(c.statePath(baselineName), data)
}

// move records one step, unless a later apply or sync has moved that path already.
func (b *baseline) move(path api.Text, from, to *api.FileVersion) bool {
	if current, moved := b.Moved[string(path)]; moved && !current.Equal(from) {
		return false
	}
	b.Moved[string(path)] = to
	return true
}

// objects is the set of digests whose content the baseline needs.
func (b *baseline) objects() map[string]bool {
	needed := map[string]bool{}
	for _, version := range b.Moved {
		if version != nil {
			needed[version.SHA256] = true
		}
	}
	return needed
}

// dropObjects is housekeeping: what it fails to remove, the next call will.
func (c Copy) dropObjects(needed map[string]bool) {
	found, _ := os.ReadDir(c.statePath(objectsName))
	for _, entry := range found {
		if !needed[entry.Name()] {
			_ = os.Remove(c.statePath(objectsName, entry.Name()))
		}
	}
}

// pathSet is a set of files and folders.
type pathSet map[string]bool

func newPathSet(lists ...[]api.Text) pathSet {
	set := pathSet{}
	for _, list := range lists {
		for _, path := range list {
			set[string(path)] = true
		}
	}
	return set
}

// covers reports whether the set has path or a folder above it.
func (s pathSet) covers(path string) bool {
	for i := range len(path) {
		if path[i] == '/' && s[path[:i]] {
			return true
		}
	}
	return s[path]
}
