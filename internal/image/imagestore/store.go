//go:build linux

// Package imagestore keeps OCI images: their blobs as they came, and each layer
// unpacked once, in the format of package layer, for all sandboxes to share.
//
//	index.json       the images and their names; an image exists once it is here
//	blobs/HEX        manifests, configurations and layers, by SHA-256
//	layers/HEX/      an unpacked layer, by chain id, since it depends on those below
//	setup/HEX/       what Paddock adds to the image with that digest
//	tmp/             drafts and rubbish, emptied at each start
//
// An image is put together in a Draft, and appears whole or not at all.
package imagestore

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/durable"
	"github.com/paddock-sandbox/paddock/internal/layer"
	"github.com/paddock-sandbox/paddock/internal/suggest"
)

const (
	formatVersion = 1
	indexFile     = "index.json"
	blobsDir      = "blobs"
	layersDir     = "layers"
	setupDir      = "setup"
	tmpDir        = "tmp"
)

// Store is the images of one installation. Set its fields before its first use.
type Store struct {
	// MaxBytes is the most that one image may take, both packed and unpacked.
	MaxBytes int64
	// Users names, by digest, what keeps each image from being removed. It is
	// called with the store locked. Whoever starts to use an image must first
	// become visible to Users, and then check that Has still holds.
	Users func() map[string][]string
	// CheckName may refuse a new name, given without a tag of "latest".
	CheckName func(name string) error

	// Pulled is signalled after a pull, for whoever calls Evict.
	Pulled chan struct{}

	dir      string
	measured map[string]int64 // the sizes of files, for Evict alone

	mu    sync.Mutex
	index index
	pins  map[string]int // paths, relative to dir, that work in progress relies on
	// usedAt is when each image was last asked for, since the store was opened.
	usedAt map[string]time.Time
}

type index struct {
	Version int               `json:"version"`
	Images  map[string]record `json:"images"` // by digest
	Names   map[string]string `json:"names"`  // to digests
}

type record struct {
	AddedAt   time.Time `json:"added_at"`
	SizeBytes int64     `json:"size_bytes"`
	// Step and Keys are for the cache of builds.
	Step bool     `json:"step,omitempty"`
	Keys []string `json:"keys,omitempty"`
	// PulledAs lists the names under which a registry had the image.
	PulledAs []string `json:"pulled_as,omitempty"`
}

// Open loads the store in dir, and clears away what a killed daemon left.
func Open(dir string, maxBytes int64) (*Store, error) {
	s := &Store{
		dir: dir, MaxBytes: maxBytes, pins: map[string]int{}, usedAt: map[string]time.Time{}, Pulled: make(chan struct{}, 1),
		Users: func() map[string][]string { return nil }, CheckName: func(string) error { return nil },
		index: index{Version: formatVersion, Images: map[string]record{}, Names: map[string]string{}},
	}
	if err := layer.RemoveAll(s.path(tmpDir)); err != nil {
		return nil, err
	}
	for _, name := range []string{blobsDir, layersDir, setupDir, tmpDir} {
		if err := os.MkdirAll(s.path(name), 0o700); err != nil {
			return nil, err
		}
	}
	data, err := os.ReadFile(s.path(indexFile))
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &s.index)
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", s.path(indexFile), err)
	}
	if s.index.Version != formatVersion {
		return nil, api.Errorf(api.Unsupported, "the images in %s were stored by a newer Paddock", dir).WithHint("Upgrade Paddock.")
	}
	return s, nil
}

func (s *Store) path(relative string) string { return filepath.Join(s.dir, relative) }

// TempDir makes a scratch folder on the store's file system. The next daemon
// removes it if the caller does not.
func (s *Store) TempDir() (string, error) { return os.MkdirTemp(s.path(tmpDir), "") }

// change edits a copy of the index, and keeps it if it could be written. The caller holds mu.
func (s *Store) change(edit func(*index)) error {
	next := index{formatVersion, maps.Clone(s.index.Images), maps.Clone(s.index.Names)}
	edit(&next)
	data, err := json.Marshal(next)
	if err == nil {
		err = durable.WriteFile(s.path(indexFile), data)
	}
	if err == nil {
		s.index = next
	}
	return err
}

// find returns the digest that ref stands for, and the name if it is one. The caller holds mu.
func (s *Store) find(ref string) (digest, name string, err error) {
	name, nameErr := NormalName(ref)
	if digest, ok := s.index.Names[name]; ok {
		return digest, name, nil
	}
	var matches []string
	if hex := digestPattern.FindStringSubmatch(ref); hex != nil {
		for digest := range s.index.Images {
			if strings.HasPrefix(digest, "sha256:"+hex[1]) {
				matches = append(matches, digest)
			}
		}
	} else if nameErr != nil {
		return "", "", nameErr
	}
	switch len(matches) {
	case 1:
		return matches[0], "", nil
	case 0:
		return "", "", s.notFound(ref, name)
	}
	return "", "", api.Errorf(api.Invalid, "several images have a digest that begins %s", ref).WithHint("Give more of it.")
}

func (s *Store) notFound(ref, name string) error {
	failure := api.Errorf(api.NotFound, "there is no image %q", ref)
	switch ShortName(name) {
	case api.HostImage:
		return failure.WithHint("That name stands for this machine's own programs, which are not stored.")
	case api.BaseImage:
		return failure.WithHint("It is made on first use, or by `paddock image pull %s`.", api.BaseImage)
	}
	if near := suggest.Nearest(name, slices.Sorted(maps.Keys(s.index.Names))); near != "" {
		return failure.WithHint("Did you mean %s? List them with `paddock image ls`.", ShortName(near))
	}
	return failure.WithHint("List them with `paddock image ls`.")
}

// Has reports whether there is an image by that name or digest.
func (s *Store) Has(ref string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, _, err := s.find(ref)
	return err == nil
}

// Get returns an image by name or digest. Its files stay until it is released.
func (s *Store) Get(ref string) (*Image, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	digest, _, err := s.find(ref)
	if err != nil {
		return nil, err
	}
	return s.hold(digest)
}

// Inspect describes an image.
func (s *Store) Inspect(ref string) (api.Image, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	digest, _, err := s.find(ref)
	if err != nil {
		return api.Image{}, err
	}
	return s.describe(digest, s.Users())
}

// List describes all images, the latest to be added first.
func (s *Store) List() ([]api.Image, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	all, users := []api.Image{}, s.Users()
	for digest := range s.index.Images {
		described, err := s.describe(digest, users)
		if err != nil {
			return nil, err
		}
		if !s.onlyCached(described) {
			all = append(all, described)
		}
	}
	slices.SortFunc(all, func(a, b api.Image) int { return cmp.Or(b.AddedAt.Compare(a.AddedAt), cmp.Compare(a.Digest, b.Digest)) })
	return all, nil
}

func (s *Store) describe(digest string, users map[string][]string) (api.Image, error) {
	img, err := s.load(digest)
	if err != nil {
		return api.Image{}, err
	}
	rec, config := s.index.Images[digest], img.Config.Config
	return api.Image{
		Digest: digest, Names: s.namesOf(digest), Platform: img.Config.OS + "/" + img.Config.Architecture,
		CreatedAt: img.Config.Created.Time, AddedAt: rec.AddedAt, SizeBytes: rec.SizeBytes, Layers: len(img.Manifest.Layers),
		User: config.User, Workdir: config.WorkingDir, Env: config.Env, Entrypoint: config.Entrypoint, Cmd: config.Cmd,
		Labels: config.Labels, Template: img.Template(), UsedBy: append([]string{}, slices.Sorted(slices.Values(users[digest]))...),
	}, nil
}

func (s *Store) namesOf(digest string) []string {
	names := []string{}
	for name, target := range s.index.Names {
		if target == digest {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Tag gives an image more names, all at once.
func (s *Store) Tag(ref string, names ...string) error {
	moved := map[string]bool{}
	for _, name := range names {
		name, err := s.NewTag(name)
		if err != nil {
			return err
		}
		moved[name] = true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	digest, _, err := s.find(ref)
	if err != nil {
		return err
	}
	return s.change(func(next *index) {
		for name := range moved {
			next.Names[name] = digest
		}
	})
}
