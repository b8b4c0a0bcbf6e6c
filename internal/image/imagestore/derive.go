//go:build linux

package imagestore

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"runtime"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/gzip"

	"github.com/paddock-sandbox/paddock/api"
)

// Change is the step from one image to the next.
type Change struct {
	// Layer, if set, writes the uncompressed tar of a new layer. Package layertar can.
	Layer func(io.Writer) error
	// Edit, if set, changes the configuration.
	Edit func(*v1.Config)
	// CreatedBy goes into the image's history.
	CreatedBy string
	// Step marks a step of a build. List leaves it out while it has neither a name nor a user.
	Step bool
}

// Derive stores the image that is parent with a change. A nil parent is the empty image.
// With no names, the image lasts until it is released and pruned.
func (s *Store) Derive(ctx context.Context, parent *Image, change Change, names ...string) (*Image, error) {
	d, err := s.Begin()
	if err != nil {
		return nil, err
	}
	defer d.Close()
	d.step = change.Step
	config, layers, lower := emptyConfig(), []v1.Descriptor{}, []string(nil)
	if parent != nil {
		config, layers, lower = parent.Config.DeepCopy(), asOCI(parent.Manifest).Layers, parent.LayerDirs()
	}
	if change.Layer != nil {
		blob, id, err := d.addLayer(ctx, change.Layer, config.RootFS.DiffIDs, lower)
		if err != nil {
			return nil, err
		}
		layers, config.RootFS.DiffIDs = append(layers, blob), append(config.RootFS.DiffIDs, id)
	}
	if change.Edit != nil {
		change.Edit(&config.Config)
	}
	config.Created = v1.Time{Time: time.Now().UTC()}
	if parent == nil || len(config.History) > 0 { // a history must cover all layers or none
		config.History = append(config.History, v1.History{Created: config.Created, CreatedBy: change.CreatedBy, EmptyLayer: change.Layer == nil})
	}
	return d.commitNew(ctx, config, layers, names)
}

// addLayer compresses and unpacks what write writes, in one pass.
func (d *Draft) addLayer(ctx context.Context, write func(io.Writer) error, below []v1.Hash, lower []string) (blob v1.Descriptor, id v1.Hash, err error) {
	var writeErr error
	blob, err = d.writeBlob(func(out io.Writer) error {
		packed, _ := gzip.NewWriterLevel(out, gzip.BestSpeed) // fails only for a level that does not exist
		plain := produce(func(w io.Writer) error {
			writeErr = write(io.MultiWriter(w, packed))
			return writeErr
		})
		id, err = d.unpack(ctx, plain, below, lower, nil, d.store.MaxBytes)
		if plain.Close(); err != nil {
			return err
		}
		return packed.Close()
	})
	if writeErr != nil && api.AsError(writeErr).Kind != api.Internal {
		err = writeErr // the cause, and not the broken archive that followed
	}
	blob.MediaType = types.OCILayer
	return blob, id, err
}

func emptyConfig() *v1.ConfigFile {
	return &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{}}}
}

func (d *Draft) commitNew(ctx context.Context, config *v1.ConfigFile, layers []v1.Descriptor, names []string) (*Image, error) {
	raw, err := json.Marshal(config)
	if err != nil {
		return nil, err
	}
	blob, err := d.AddBlob(bytes.NewReader(raw))
	if err != nil {
		return nil, err
	}
	if raw, err = json.Marshal(asOCI(&v1.Manifest{Config: blob, Layers: layers})); err != nil {
		return nil, err
	}
	d.made = true
	return d.Commit(ctx, raw, names, nil)
}

// asOCI returns a manifest for the same blobs with OCI's media types.
func asOCI(manifest *v1.Manifest) *v1.Manifest {
	out := &v1.Manifest{
		SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Layers: []v1.Descriptor{},
		Config: v1.Descriptor{MediaType: types.OCIConfigJSON, Digest: manifest.Config.Digest, Size: manifest.Config.Size},
	}
	for _, blob := range manifest.Layers {
		switch blob.MediaType {
		case types.DockerLayer, types.DockerForeignLayer:
			blob.MediaType = types.OCILayer
		case types.DockerUncompressedLayer:
			blob.MediaType = types.OCIUncompressedLayer
		default:
		}
		out.Layers = append(out.Layers, blob)
	}
	return out
}
