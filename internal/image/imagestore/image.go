//go:build linux

package imagestore

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock-sandbox/paddock/internal/layer"
)

// Image is a stored image. Its files stay until Release, even if it is removed meanwhile.
type Image struct {
	Digest      string
	RawManifest []byte
	Manifest    *v1.Manifest
	Config      *v1.ConfigFile
	// Release may be called more than once.
	Release func()

	store *Store
}

func blobPath(digest v1.Hash) string { return filepath.Join(blobsDir, digest.Hex) }

func hexOf(digest string) string { return strings.TrimPrefix(digest, "sha256:") }

func (s *Store) load(digest string) (_ *Image, err error) {
	img := &Image{Digest: digest, store: s}
	if img.RawManifest, err = os.ReadFile(s.path(blobPath(v1.Hash{Hex: hexOf(digest)}))); err == nil {
		img.Manifest, err = v1.ParseManifest(bytes.NewReader(img.RawManifest))
	}
	var config []byte
	if err == nil {
		config, err = os.ReadFile(img.BlobFile(img.Manifest.Config.Digest))
	}
	if err == nil {
		img.Config, err = v1.ParseConfigFile(bytes.NewReader(config))
	}
	if err != nil {
		return nil, fmt.Errorf("reading image %s: %w", digest, err)
	}
	return img, nil
}

// hold loads an image and pins its files. The caller holds mu.
func (s *Store) hold(digest string) (*Image, error) {
	img, err := s.load(digest)
	if err != nil {
		return nil, err
	}
	s.usedAt[digest] = time.Now()
	files := img.files()
	for _, file := range files {
		s.pins[file]++
	}
	img.Release = sync.OnceFunc(func() { s.unpin(files) })
	return img, nil
}

func (s *Store) unpin(files []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, file := range files {
		if s.pins[file]--; s.pins[file] == 0 {
			delete(s.pins, file)
		}
	}
}

// files lists all that the image has in the store.
func (img *Image) files() []string {
	own := hexOf(img.Digest)
	files := []string{filepath.Join(blobsDir, own), filepath.Join(setupDir, own), blobPath(img.Manifest.Config.Digest)}
	for _, blob := range img.Manifest.Layers {
		files = append(files, blobPath(blob.Digest))
	}
	return append(files, layerPaths(img.Config.RootFS.DiffIDs)...)
}

// layerPaths names each layer by its chain id, lowest first.
func layerPaths(diffIDs []v1.Hash) (paths []string) {
	var chain string
	for i, id := range diffIDs {
		if i == 0 {
			chain = id.Hex
		} else {
			sum := sha256.Sum256([]byte("sha256:" + chain + " " + id.String()))
			chain = hex.EncodeToString(sum[:])
		}
		paths = append(paths, filepath.Join(layersDir, chain))
	}
	return paths
}

// BlobFile is the path of one of the image's blobs.
func (img *Image) BlobFile(digest v1.Hash) string { return img.store.path(blobPath(digest)) }

// LayerDirs are the folders of the image's own layers, topmost first.
func (img *Image) LayerDirs() (dirs []string) {
	for _, path := range slices.Backward(layerPaths(img.Config.RootFS.DiffIDs)) {
		dirs = append(dirs, filepath.Join(img.store.path(path), filesDir))
	}
	return dirs
}

// Sources is LayerDirs for package layer.
func (img *Image) Sources() (sources []layer.Source) {
	for _, dir := range img.LayerDirs() {
		sources = append(sources, layer.Source{Path: dir})
	}
	return sources
}
