//go:build linux

package registry

import (
	"context"
	"io"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image/imagestore"
)

// Push sends an image to a registry, byte for byte as it was stored, so that it
// keeps its digest. Auth and progress may be nil.
func (c *Client) Push(ctx context.Context, img *imagestore.Image, ref string, auth *api.RegistryAuth, progress func(api.ImageProgress)) error {
	parsed, err := c.parse(ref)
	if err != nil {
		return err
	}
	whole, err := partial.CompressedToImage(&stored{img, imagestore.NewMeter("Uploading", img.Manifest.Layers, progress)})
	if err != nil {
		return err
	}
	if err := remote.Write(parsed, whole, c.options(ctx, parsed, auth)...); err != nil {
		return explain(ctx, "push", parsed, err)
	}
	return nil
}

// stored is an image in the form that go-containerregistry asks for.
type stored struct {
	img   *imagestore.Image
	meter *imagestore.Meter
}

func (s *stored) RawManifest() ([]byte, error) { return s.img.RawManifest, nil }

func (s *stored) RawConfigFile() ([]byte, error) {
	return os.ReadFile(s.img.BlobFile(s.img.Manifest.Config.Digest))
}

func (s *stored) MediaType() (types.MediaType, error) {
	if s.img.Manifest.MediaType == "" {
		return types.OCIManifestSchema1, nil
	}
	return s.img.Manifest.MediaType, nil
}

func (s *stored) LayerByDigest(digest v1.Hash) (partial.CompressedLayer, error) {
	for _, blob := range append([]v1.Descriptor{s.img.Manifest.Config}, s.img.Manifest.Layers...) {
		if blob.Digest == digest {
			return storedBlob{s, blob}, nil
		}
	}
	return nil, os.ErrNotExist
}

type storedBlob struct {
	of   *stored
	blob v1.Descriptor
}

func (b storedBlob) Digest() (v1.Hash, error)            { return b.blob.Digest, nil }
func (b storedBlob) Size() (int64, error)                { return b.blob.Size, nil }
func (b storedBlob) MediaType() (types.MediaType, error) { return b.blob.MediaType, nil }

func (b storedBlob) Compressed() (io.ReadCloser, error) {
	file, err := os.Open(b.of.img.BlobFile(b.blob.Digest))
	if err != nil {
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{io.TeeReader(file, b.of.meter), file}, nil
}
