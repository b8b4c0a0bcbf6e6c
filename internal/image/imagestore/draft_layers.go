//go:build linux

package imagestore

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image/layertar"
)

func (d *Draft) unpackAll(ctx context.Context, manifest *v1.Manifest, diffIDs []v1.Hash, checked bool, progress func(api.ImageProgress)) (total int64, err error) {
	meter := NewMeter("Unpacking", manifest.Layers, progress)
	var lower []string
	for i, relative := range layerPaths(diffIDs) {
		// Even for a layer that is unpacked already, the blob must be there for a push.
		blob, err := d.openBlob(manifest.Layers[i].Digest)
		if err != nil {
			return 0, err
		}
		// An uncompressed blob, as in `docker save`, was hashed when it was stored.
		content, isPlain := io.TeeReader(blob, meter), manifest.Layers[i].Digest == diffIDs[i]
		switch isNew := !d.has(relative); {
		case isNew && isPlain:
			var dir string
			if dir, err = d.unpackPlain(ctx, content, lower, d.store.MaxBytes-total); err == nil {
				err = d.keepLayer(dir, diffIDs[:i], diffIDs[i])
			}
		case isNew:
			_, err = d.unpack(ctx, content, diffIDs[:i], lower, &diffIDs[i], d.store.MaxBytes-total)
		case checked || isPlain:
			meter.Add(manifest.Layers[i].Size)
		default:
			err = d.verify(ctx, content, diffIDs[i])
		}
		if blob.Close(); err != nil {
			return 0, fmt.Errorf("layer %d of %d: %w", i+1, len(diffIDs), err)
		}
		dir := d.locate(relative)
		text, err := os.ReadFile(filepath.Join(dir, sizeFile))
		if err != nil {
			return 0, err
		}
		size, _ := strconv.ParseInt(string(text), 10, 64)
		total, lower = total+size, append([]string{filepath.Join(dir, filesDir)}, lower...)
	}
	return total, nil
}

// unpack adds the layer in blob, over the ones with the ids below and the folders
// lower. It returns the layer's diff id, which must be want unless that is nil.
func (d *Draft) unpack(ctx context.Context, blob io.Reader, below []v1.Hash, lower []string, want *v1.Hash, limit int64) (v1.Hash, error) {
	plain, _, err := decompress(blob)
	if err != nil {
		return v1.Hash{}, err
	}
	defer plain.Close()
	sum := sha256.New()
	dir, err := d.unpackPlain(ctx, io.TeeReader(plain, sum), lower, limit)
	if err != nil {
		return v1.Hash{}, err
	}
	id := digestOf(sum)
	if want != nil && id != *want {
		return id, wrongContent(id, *want)
	}
	return id, d.keepLayer(dir, below, id)
}

func wrongContent(got, want v1.Hash) error {
	return api.Errorf(api.Invalid, "its content has the digest %s, and should have %s", got, want).WithHint("Fetch or save the image again.")
}

// verify checks a blob whose layer is unpacked already. Otherwise an image could run
// as one thing here and be pushed as another, and so could builds that share its cache.
func (d *Draft) verify(ctx context.Context, blob io.Reader, want v1.Hash) error {
	plain, _, err := decompress(blob)
	if err != nil {
		return err
	}
	defer plain.Close()
	archive, sum := readAhead(ctx, plain, d.store.MaxBytes), sha256.New()
	defer archive.Close()
	switch _, err := io.Copy(sum, archive); {
	case errors.Is(err, layertar.ErrTooLarge):
		return d.store.tooLarge()
	case err != nil:
		return err
	case digestOf(sum) != want:
		return wrongContent(digestOf(sum), want)
	}
	return nil
}

// unpackPlain reads an uncompressed archive to its end, and returns its new folder.
func (d *Draft) unpackPlain(ctx context.Context, plain io.Reader, lower []string, limit int64) (string, error) {
	dir, err := os.MkdirTemp(d.dir, "layer")
	if err == nil {
		err = os.Mkdir(filepath.Join(dir, filesDir), 0o755)
	}
	if err != nil {
		return "", err
	}
	limit = min(limit, d.store.MaxBytes-d.unpacked)
	archive := readAhead(ctx, plain, limit)
	defer archive.Close()
	size, err := layertar.Unpack(archive, filepath.Join(dir, filesDir), lower, limit)
	if err == nil {
		_, err = io.Copy(io.Discard, archive) // the digest covers the padding too
	}
	if errors.Is(err, layertar.ErrTooLarge) {
		err = d.store.tooLarge()
	}
	if err != nil {
		return "", err
	}
	d.unpacked += size
	return dir, os.WriteFile(filepath.Join(dir, sizeFile), strconv.AppendInt(nil, size, 10), 0o600)
}

func (d *Draft) keepLayer(dir string, below []v1.Hash, id v1.Hash) error {
	relative := layerPaths(append(below[:len(below):len(below)], id))[len(below)]
	if d.locate(relative) != "" {
		return nil
	}
	return os.Rename(dir, filepath.Join(d.dir, relative))
}
