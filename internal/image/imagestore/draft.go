//go:build linux

package imagestore

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/durable"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

const (
	// MaxLayers is the most that an image may have.
	MaxLayers = 500
	// MaxJSONBytes bounds a manifest or a configuration.
	MaxJSONBytes = 8 << 20

	// An unpacked layer is a folder with these two in it.
	filesDir = "files"
	sizeFile = "size"
)

// Draft gathers the blobs and layers of new images, out of sight. It must be
// closed. HasBlob and AddBlob are safe for concurrent use.
type Draft struct {
	store *Store
	dir   string // laid out like the store
	step  bool
	// made says that each layer was written here or is a stored image's, so none needs a check.
	made bool
	// known, unless it is nil, has the only files of the store that may spare the draft any work.
	known map[string]bool

	mu     sync.Mutex
	pinned []string
	packed int64

	// unpacked counts the new layers of all the draft's images, which share one limit.
	unpacked int64
}

// Begin starts a draft.
func (s *Store) Begin() (*Draft, error) {
	dir, err := s.TempDir()
	if err != nil {
		return nil, err
	}
	for _, name := range []string{blobsDir, layersDir} {
		if err := os.Mkdir(filepath.Join(dir, name), 0o700); err != nil {
			return nil, err
		}
	}
	return &Draft{store: s, dir: dir}, nil
}

// Close drops all that has not been committed.
func (d *Draft) Close() {
	_ = layer.RemoveAll(d.dir) // or else the next daemon does
	d.store.unpin(d.pinned)
	d.pinned = nil
}

// locate returns where the store or else the draft has a file, or "". It stays there.
func (d *Draft) locate(relative string) string {
	d.mu.Lock()
	d.pinned = append(d.pinned, relative)
	d.mu.Unlock()
	d.store.mu.Lock()
	d.store.pins[relative]++
	d.store.mu.Unlock()
	for _, path := range []string{d.store.path(relative), filepath.Join(d.dir, relative)} {
		if _, err := os.Lstat(path); err == nil {
			return path
		}
	}
	return ""
}

// HasBlob reports whether a blob need not be added.
func (d *Draft) HasBlob(digest v1.Hash) bool { return d.has(blobPath(digest)) }

func (d *Draft) has(relative string) bool {
	return (d.known == nil || d.known[relative]) && d.locate(relative) != ""
}

// Confine has the draft act as if the store held these images alone. Whoever wrote a
// manifest then gets no other blob for its digest, and does not learn that it is here.
func (d *Draft) Confine(refs []string) {
	d.known = map[string]bool{}
	for _, ref := range refs {
		if img, err := d.store.Get(ref); err == nil {
			for _, file := range img.files() {
				d.known[file] = true
			}
			img.Release()
		}
	}
}

// AddBlob stores content under its digest.
func (d *Draft) AddBlob(content io.Reader) (v1.Descriptor, error) {
	return d.writeBlob(func(blob io.Writer) error {
		_, err := io.CopyBuffer(blob, struct{ io.Reader }{content}, make([]byte, chunkSize))
		return err
	})
}

func (d *Draft) writeBlob(write func(io.Writer) error) (v1.Descriptor, error) {
	file, err := os.CreateTemp(d.dir, "blob")
	if err != nil {
		return v1.Descriptor{}, err
	}
	blob := &blobWriter{draft: d, file: file, hash: sha256.New()}
	if err := errors.Join(write(blob), file.Close()); err != nil {
		_, _ = d.charge(-blob.size), os.Remove(file.Name())
		return v1.Descriptor{}, err
	}
	digest := digestOf(blob.hash)
	return v1.Descriptor{Digest: digest, Size: blob.size}, os.Rename(file.Name(), filepath.Join(d.dir, blobPath(digest)))
}

func digestOf(h hash.Hash) v1.Hash {
	return v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(h.Sum(nil))}
}

type blobWriter struct {
	draft         *Draft
	file          *os.File
	hash          hash.Hash
	size, flushed int64
}

func (w *blobWriter) Write(data []byte) (int, error) {
	w.size += int64(len(data))
	if err := w.draft.charge(int64(len(data))); err != nil {
		return 0, err
	}
	if len(data) < chunkSize/8 {
		w.hash.Write(data)
	} else {
		var hashing sync.WaitGroup
		hashing.Go(func() { w.hash.Write(data) })
		defer hashing.Wait()
	}
	n, err := w.file.Write(data)
	// The disk starts now on what Commit will wait for.
	if w.size-w.flushed > 8<<20 {
		_ = unix.SyncFileRange(int(w.file.Fd()), w.flushed, 0, unix.SYNC_FILE_RANGE_WRITE)
		w.flushed = w.size
	}
	return n, err
}

func (d *Draft) charge(bytes int64) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.packed += bytes; d.packed > d.store.MaxBytes {
		return d.store.tooLarge()
	}
	return nil
}

func (s *Store) tooLarge() error {
	return api.Errorf(api.Exhausted, "the image is larger than the limit of %s", humanize.IBytes(uint64(s.MaxBytes))).
		WithHint("If you trust it, raise image-limit in daemon.toml, and run `paddock daemon stop`.")
}

// readJSON returns a blob that is small enough to hold in memory.
func (d *Draft) readJSON(digest v1.Hash) ([]byte, error) {
	file, err := d.openBlob(digest)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxJSONBytes+1))
	if len(data) > MaxJSONBytes {
		return nil, errLargeDescription()
	}
	return data, err
}

func errLargeDescription() error {
	return api.Errorf(api.Invalid, "the image's manifest, index or configuration is larger than 8 MiB")
}

func (d *Draft) openBlob(digest v1.Hash) (*os.File, error) {
	path := d.locate(blobPath(digest))
	if path == "" {
		return nil, api.Errorf(api.Invalid, "the image's blob %s is missing or damaged", digest).WithHint("Fetch or save the image again.")
	}
	return os.Open(path)
}

// ParseManifest reads a manifest, and refuses one that is not of an image that could be stored.
func ParseManifest(raw []byte) (*v1.Manifest, error) {
	if len(raw) > MaxJSONBytes {
		return nil, errLargeDescription()
	}
	manifest, err := v1.ParseManifest(bytes.NewReader(raw))
	switch {
	case err != nil:
		return nil, api.Errorf(api.Invalid, "the image's manifest is damaged: %w", err)
	case manifest.SchemaVersion == 1:
		return nil, api.Errorf(api.Unsupported, "the image is in Docker's first format, schema 1").WithHint("Use a newer tag, or convert it with `skopeo copy`.")
	case !manifest.Config.MediaType.IsConfig():
		return nil, api.Errorf(api.Unsupported, "it is not a container image, but %.100q", manifest.Config.MediaType)
	}
	if err := checkLayerCount(len(manifest.Layers)); err != nil {
		return nil, err
	}
	for _, blob := range append([]v1.Descriptor{manifest.Config}, manifest.Layers...) {
		if blob.Digest.Algorithm != "sha256" || blob.Size < 0 {
			return nil, api.Errorf(api.Unsupported, "the image has a blob with no size or no SHA-256 digest")
		}
	}
	return manifest, nil
}

func checkLayerCount(count int) error {
	if count > MaxLayers {
		return api.Errorf(api.Exhausted, "the image has %d layers, and the limit is %d", count, MaxLayers)
	}
	return nil
}

// Config reads the configuration that a manifest names, and refuses an image that cannot run here.
func (d *Draft) Config(manifest *v1.Manifest) (*v1.ConfigFile, error) {
	raw, err := d.readJSON(manifest.Config.Digest)
	if err != nil {
		return nil, err
	}
	config, err := v1.ParseConfigFile(bytes.NewReader(raw))
	switch {
	case err != nil:
		return nil, api.Errorf(api.Invalid, "the image's configuration is damaged: %w", err)
	case !Runs(config.Platform()):
		return nil, wrongPlatform(config.Platform().String())
	case config.RootFS.Type != "layers" && config.RootFS.Type != "":
		return nil, api.Errorf(api.Unsupported, "the image's files are not layers, but %.100q", config.RootFS.Type)
	case len(config.RootFS.DiffIDs) != len(manifest.Layers):
		return nil, api.Errorf(api.Invalid, "the image's manifest and configuration list different layers")
	}
	return config, nil
}

// Commit unpacks the image that manifest describes, and makes it visible under
// the names. Its blobs must all be there. Progress may be nil.
func (d *Draft) Commit(ctx context.Context, rawManifest []byte, names []string, progress func(api.ImageProgress)) (*Image, error) {
	img, err := d.prepare(ctx, rawManifest, names, progress)
	if err == nil {
		err = d.publish(ctx, img)
	}
	if err != nil {
		return nil, err
	}
	return d.store.Get(img.digest)
}

// prepared is an image whose files are all in the draft or the store.
type prepared struct {
	digest string
	files  []string
	size   int64
	names  []string
}

func (d *Draft) prepare(ctx context.Context, rawManifest []byte, names []string, progress func(api.ImageProgress)) (*prepared, error) {
	manifest, err := ParseManifest(rawManifest)
	if err != nil {
		return nil, err
	}
	own, err := d.AddBlob(bytes.NewReader(rawManifest))
	if err != nil {
		return nil, err
	}
	config, err := d.Config(manifest)
	if err != nil {
		return nil, err
	}
	size, err := d.unpackAll(ctx, manifest, config.RootFS.DiffIDs, d.made || d.store.Has(own.Digest.String()), progress)
	if err != nil {
		return nil, err
	}
	normal := make([]string, len(names))
	for i, name := range names {
		if normal[i], err = d.store.NewName(name); err != nil {
			return nil, err
		}
	}
	d.locate(blobPath(own.Digest)) // which keeps a nameless image from Prune until the draft is closed
	img := &Image{Digest: own.Digest.String(), Manifest: manifest, Config: config}
	return &prepared{img.Digest, img.files(), size, normal}, nil
}

// publish makes all the images visible, or none.
func (d *Draft) publish(ctx context.Context, images ...*prepared) error {
	// Files are trusted by their names, so they must not come back from a power cut empty.
	if err := errors.Join(durable.FlushAll(d.dir), ctx.Err()); err != nil {
		return err
	}
	s := d.store
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, img := range images {
		for _, file := range img.files {
			err := unix.Renameat2(unix.AT_FDCWD, filepath.Join(d.dir, file), unix.AT_FDCWD, s.path(file), unix.RENAME_NOREPLACE)
			if err != nil && !errors.Is(err, unix.EEXIST) && !errors.Is(err, unix.ENOENT) {
				return fmt.Errorf("storing %s: %w", file, err)
			}
		}
	}
	if err := durable.Flush(s.path(blobsDir), s.path(layersDir)); err != nil {
		return err
	}
	return s.change(func(next *index) {
		for _, img := range images {
			if _, known := next.Images[img.digest]; !known {
				next.Images[img.digest] = record{AddedAt: time.Now().UTC(), SizeBytes: img.size, Step: d.step}
			}
			for _, name := range img.names {
				next.Names[name] = img.digest
			}
		}
	})
}
