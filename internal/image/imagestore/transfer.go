//go:build linux

package imagestore

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/klauspost/compress/zstd"

	"github.com/paddock-sandbox/paddock/api"
)

// Send writes the image's blobs as they are, so that it keeps its digest, which Export may change.
func (img *Image) Send(out io.Writer) error {
	compressor, err := zstd.NewWriter(out, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	w := &layoutWriter{out: tar.NewWriter(compressor), written: map[string]bool{}}
	w.add("blobs/"+strings.Replace(img.Digest, ":", "/", 1), int64(len(img.RawManifest)), strings.NewReader(string(img.RawManifest)))
	for _, blob := range append([]v1.Descriptor{img.Manifest.Config}, img.Manifest.Layers...) {
		w.file(layoutPath(blob), img.BlobFile(blob.Digest))
	}
	if w.err != nil {
		return w.err
	}
	return errors.Join(w.out.Close(), compressor.Close())
}

// Receive stores what Send wrote, with no name, if it is the image with that digest.
func (s *Store) Receive(ctx context.Context, in io.Reader, digest string) (*Image, error) {
	hash, err := v1.NewHash(digest)
	if err != nil || len(hash.Hex) != 2*sha256.Size {
		return nil, api.Errorf(api.Invalid, "%.100q is not an image's digest", digest)
	}
	d, err := s.Begin()
	if err != nil {
		return nil, err
	}
	defer d.Close()
	if err := (&saved{Draft: d, files: map[string]v1.Descriptor{}, links: map[string]string{}}).read(in); err != nil {
		return nil, fmt.Errorf("receiving image %s: %w", digest, err)
	}
	manifest, err := d.readJSON(hash)
	if err != nil {
		return nil, err
	}
	return d.Commit(ctx, manifest, nil, nil)
}
