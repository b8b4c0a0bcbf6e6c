//go:build linux

// Package volume keeps named folders that outlive sandboxes. Each is a folder
// in the form that disk.OpenVolume serves, with a description beside its files.
package volume

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/disk"
	"github.com/paddock-sandbox/paddock/internal/durable"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

const (
	formatVersion   = 1
	descriptionFile = "volume.json"
	scratchDir      = ".tmp"
	defaultSize     = 10 << 30
	minSize         = 1 << 20
	maxSize         = 1 << 60
)

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)

// Store is the volumes of one installation.
type Store struct {
	// Users names the sandboxes that have each volume. A new one must become
	// visible to Users before its last call of Locate.
	Users func() map[string][]string

	dir string
	mu  sync.Mutex // held while a volume is located, or gains or loses its name
}

type description struct {
	Version   int       `json:"version"`
	SizeBytes int64     `json:"size_bytes"`
	CreatedAt time.Time `json:"created_at"`
}

// Open clears away what a killed daemon left in dir.
func Open(dir string) (*Store, error) {
	s := &Store{dir: dir, Users: func() map[string][]string { return nil }}
	scratch := filepath.Join(dir, scratchDir)
	return s, errors.Join(layer.RemoveAll(scratch), os.MkdirAll(scratch, 0o700))
}

// Create makes an empty volume.
func (s *Store) Create(request api.CreateVolumeRequest) (api.Volume, error) {
	d := description{formatVersion, cmp.Or(request.SizeBytes, defaultSize), time.Now().UTC()}
	if !validName.MatchString(request.Name) {
		return api.Volume{}, api.Errorf(api.Invalid, "%.100q cannot be a volume's name", request.Name).
			WithHint("Use up to 63 letters, digits, dots, dashes and underscores, and begin with a letter or digit.")
	}
	if d.SizeBytes < minSize || d.SizeBytes > maxSize {
		return api.Volume{}, api.Errorf(api.Invalid, "a volume cannot have %d bytes", d.SizeBytes).WithHint("Give at least 1M.")
	}
	draft, err := os.MkdirTemp(filepath.Join(s.dir, scratchDir), "")
	if err != nil {
		return api.Volume{}, err
	}
	defer func() { _ = os.RemoveAll(draft) }()
	data, err := json.Marshal(d)
	if err := errors.Join(err, disk.MakeVolume(draft), durable.WriteFile(filepath.Join(draft, descriptionFile), data)); err != nil {
		return api.Volume{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	err = os.Rename(draft, filepath.Join(s.dir, request.Name))
	if errors.Is(err, fs.ErrExist) {
		return api.Volume{}, api.Errorf(api.Conflict, "there is already a volume named %q", request.Name).
			WithHint("Use it as it is, or choose another name.")
	}
	return api.Volume{Name: request.Name, SizeBytes: d.SizeBytes, CreatedAt: d.CreatedAt, UsedBy: []string{}}, errors.Join(err, durable.Flush(s.dir))
}

// Locate returns a volume's folder and its cap.
func (s *Store) Locate(name string) (dir string, sizeBytes int64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	d, err := s.read(name)
	return filepath.Join(s.dir, name), d.SizeBytes, err
}

func (s *Store) read(name string) (d description, err error) {
	data, err := []byte(nil), fs.ErrNotExist
	if validName.MatchString(name) {
		data, err = os.ReadFile(filepath.Join(s.dir, name, descriptionFile))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return d, api.Errorf(api.NotFound, "there is no volume %.100q", name).
			WithHint("List them with `paddock volume ls`, or make one with `paddock volume create NAME`.")
	}
	if err == nil {
		err = json.Unmarshal(data, &d)
	}
	if err != nil {
		return d, fmt.Errorf("reading volume %s: %w", name, err)
	}
	if d.Version != formatVersion {
		return d, api.Errorf(api.Unsupported, "volume %s was made by a newer Paddock", name).WithHint("Upgrade Paddock.")
	}
	return d, nil
}

// List describes all volumes, by name. It measures each.
func (s *Store) List() ([]api.Volume, error) {
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return nil, err
	}
	all, users := []api.Volume{}, s.Users()
	for _, entry := range entries {
		name := entry.Name()
		d, err := s.read(name)
		if api.IsKind(err, api.NotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		all = append(all, api.Volume{
			Name: name, SizeBytes: d.SizeBytes, UsedBytes: disk.MeasureVolume(filepath.Join(s.dir, name)), CreatedAt: d.CreatedAt,
			UsedBy: append([]string{}, slices.Sorted(slices.Values(users[name]))...),
		})
	}
	return all, nil
}

// Remove deletes a volume that no sandbox has, with its files.
func (s *Store) Remove(name string) error {
	rubbish, err := s.takeAway(name)
	if err != nil {
		return err
	}
	return layer.RemoveAll(rubbish)
}

func (s *Store) takeAway(name string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	d, err := s.read(name)
	if err != nil {
		return "", err
	}
	if users := slices.Sorted(slices.Values(s.Users()[name])); len(users) > 0 {
		return "", api.Errorf(api.Conflict, "volume %s is in use by %.300s", name, strings.Join(users, ", ")).WithHint("Remove those first.")
	}
	rubbish := filepath.Join(s.dir, scratchDir, fmt.Sprintf("%s-%d", name, d.CreatedAt.UnixNano()))
	return rubbish, os.Rename(filepath.Join(s.dir, name), rubbish)
}
