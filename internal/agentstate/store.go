//go:build linux

// Package agentstate keeps a coding agent's history from one of a project's
// sandboxes to the next.
//
// A guest wrote all of it. So only regular files are kept, up to a limit, and
// nothing on the host reads them but to hand them to the project's next guest.
package agentstate

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/tarcopy"
)

const formatFolder = "v1"

// limits are those of one agent in one project. Past them, the oldest files go.
var limits = struct {
	bytes               int64
	files, names, depth int
	projects            int
}{bytes: 128 << 20, files: 5000, names: 50_000, depth: 12, projects: 64}

// Store is the state of all projects: v1/PROJECT-AGENT/ mirrors part of the guest's home.
type Store struct {
	Dir string

	mu sync.Mutex
}

// Slot names one agent's state in one project.
type Slot struct {
	Project api.Text
	Agent   api.Agent
	// Home is the guest's, and is no part of the name.
	Home string
}

// Seen holds, by path, the times of the files that a sandbox has been given or
// has saved. One that it has no more was deleted on purpose.
type Seen map[string]int64

// stateFile is a file of the store, or of a guest's home.
type stateFile struct {
	path     string
	size     int64
	modified time.Time
}

func (s *Store) folder(slot Slot) string {
	sum := sha256.Sum256([]byte(slot.Project))
	return filepath.Join(s.Dir, formatFolder, hex.EncodeToString(sum[:16])+"-"+slot.Agent.Name)
}

func (slot Slot) holds(name string) bool {
	return slices.ContainsFunc(slot.Agent.State, func(top string) bool { return strings.HasPrefix(name+"/", top+"/") })
}

// Has reports whether there is anything to restore.
func (s *Store) Has(slot Slot) bool {
	_, err := os.Stat(s.folder(slot))
	return err == nil
}

// Pack writes the state as a tar stream for a guest's home. It takes no lock, for
// a guest can be slow to read: files are replaced whole, so each is sound.
func (s *Store) Pack(w io.Writer, slot Slot) (Seen, error) {
	root, err := os.OpenRoot(s.folder(slot))
	if err != nil {
		return nil, err
	}
	defer root.Close()
	archive, seen := tarcopy.NewWriter(w), Seen{}
	for _, file := range list(root) {
		if !slot.holds(file.path) {
			continue
		}
		if err := packFile(archive, root, file.path, seen); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return seen, archive.Close()
}

func packFile(archive *tarcopy.Writer, root *os.Root, name string, seen Seen) error {
	content, err := root.Open(name)
	if err != nil {
		return err
	}
	defer content.Close()
	info, err := content.Stat()
	if err != nil {
		return err
	}
	seen[name] = info.ModTime().UnixNano()
	return archive.Add(tarcopy.Entry{Name: name, Type: tar.TypeReg, Perm: 0o600, Modified: info.ModTime(), Size: info.Size()}, content)
}

// list passes over what it cannot read, which another sandbox's save has just removed.
func list(root *os.Root) (files []stateFile) {
	_ = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				files = append(files, stateFile{name, info.Size(), info.ModTime()})
			}
		}
		return nil
	})
	return files
}

// newest returns as many of the latest files as the limits allow.
func newest(files []stateFile) (kept []stateFile) {
	slices.SortStableFunc(files, func(a, b stateFile) int { return b.modified.Compare(a.modified) })
	room := limits.bytes
	for _, file := range files {
		if file.size <= room && len(kept) < limits.files {
			kept, room = append(kept, file), room-file.size
		}
	}
	return kept
}

// forgetOldProjects needs s.mu.
func (s *Store) forgetOldProjects() error {
	entries, err := os.ReadDir(filepath.Join(s.Dir, formatFolder))
	var folders []stateFile
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			folders = append(folders, stateFile{path: entry.Name(), modified: info.ModTime()})
		}
	}
	slices.SortFunc(folders, func(a, b stateFile) int { return b.modified.Compare(a.modified) })
	for _, old := range folders[min(len(folders), limits.projects):] {
		err = errors.Join(err, os.RemoveAll(filepath.Join(s.Dir, formatFolder, old.path)))
	}
	return err
}
