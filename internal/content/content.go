// Package content reads versions of files by their digests.
package content

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"sync"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/linediff"
)

// Store opens one version at a time.
type Store interface {
	Open(version *api.FileVersion) (io.ReadCloser, error)
}

// Fetch returns the content of several versions end to end, so that a source
// across a network needs one request for them all.
type Fetch func(ctx context.Context, versions []*api.FileVersion) (io.ReadCloser, error)

// ErrMismatch says that content is not the version that it should be.
var ErrMismatch = errors.New("the content does not match its digest")

var buffers = sync.Pool{New: func() any { return new([128 << 10]byte) }}

// Of describes data as a version of the given type.
func Of(kind api.FileType, data []byte) *api.FileVersion {
	sum := sha256.Sum256(data)
	return &api.FileVersion{Type: kind, Size: int64(len(data)), SHA256: hex.EncodeToString(sum[:])}
}

// Digest copies r to w, and describes what passed as a version of the given type.
func Digest(ctx context.Context, w io.Writer, r io.Reader, kind api.FileType) (*api.FileVersion, error) {
	buffer, _ := buffers.Get().(*[128 << 10]byte)
	defer buffers.Put(buffer)
	hash := sha256.New()
	size, err := io.CopyBuffer(io.MultiWriter(hash, w), cancellable{ctx, r}, buffer[:])
	return &api.FileVersion{Type: kind, Size: size, SHA256: hex.EncodeToString(hash.Sum(nil))}, err
}

type cancellable struct {
	ctx context.Context
	r   io.Reader
}

func (c cancellable) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.r.Read(p)
}

// Copy copies the next bytes of r to w, and checks that they are the version's.
func Copy(ctx context.Context, w io.Writer, r io.Reader, version *api.FileVersion) error {
	got, err := Digest(ctx, w, io.LimitReader(r, version.Size), version.Type)
	if err == nil && !got.Equal(version) {
		return ErrMismatch
	}
	return err
}

// Read is Copy into memory, for a version that the caller knows to be small.
func Read(ctx context.Context, r io.Reader, version *api.FileVersion) ([]byte, error) {
	data := bytes.NewBuffer(make([]byte, 0, version.Size))
	err := Copy(ctx, data, r, version)
	return data.Bytes(), err
}

// Text returns a version's content if it is text. No file is an empty text.
func Text(store Store, version *api.FileVersion) (text []byte, isText bool, err error) {
	if version == nil || version.Size > linediff.MaxBytes {
		return nil, version == nil, nil
	}
	r, err := store.Open(version)
	if err != nil {
		return nil, false, err
	}
	defer r.Close()
	text = make([]byte, version.Size)
	if _, err := io.ReadFull(r, text); err != nil || !linediff.IsText(text) {
		return nil, false, err
	}
	return text, true, nil
}

// FetchFrom makes a Fetch of a Store.
func FetchFrom(store Store) Fetch {
	return func(_ context.Context, versions []*api.FileVersion) (io.ReadCloser, error) {
		return &chain{store: store, versions: versions}, nil
	}
}

type chain struct {
	store    Store
	versions []*api.FileVersion
	current  io.ReadCloser
}

func (c *chain) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil && len(p) > 0 {
		if c.current == nil {
			if len(c.versions) == 0 {
				return 0, io.EOF
			}
			if c.current, err = c.store.Open(c.versions[0]); err != nil {
				c.current = nil
				return 0, err
			}
			c.versions = c.versions[1:]
		}
		if n, err = c.current.Read(p); errors.Is(err, io.EOF) {
			err = c.Close()
		}
	}
	return n, err
}

func (c *chain) Close() error {
	if c.current == nil {
		return nil
	}
	defer func() { c.current = nil }()
	return c.current.Close()
}

// Memory is a Store in memory.
type Memory map[string][]byte

// Add stores data as a version of the given type.
func (m Memory) Add(kind api.FileType, data []byte) *api.FileVersion {
	version := Of(kind, data)
	m[version.SHA256] = data
	return version
}

// Open implements Store.
func (m Memory) Open(version *api.FileVersion) (io.ReadCloser, error) {
	data, ok := m[version.SHA256]
	if !ok {
		return nil, api.Errorf(api.NotFound, "no content has the digest %s", version.SHA256)
	}
	return io.NopCloser(bytes.NewReader(data)), nil
}
