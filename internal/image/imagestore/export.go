//go:build linux

package imagestore

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"io"
	"os"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Export writes the image as a tar of an OCI layout, with the list that `docker load`
// wants as well. Name is what the archive calls it, and may be empty.
func (img *Image) Export(out io.Writer, name string) (err error) {
	raw := img.RawManifest
	if img.Manifest.Config.MediaType != types.OCIConfigJSON { // OCI's tools refuse Docker's types
		if raw, err = json.Marshal(asOCI(img.Manifest)); err != nil {
			return err
		}
	}
	own := v1.Descriptor{MediaType: types.OCIManifestSchema1, Annotations: map[string]string{ociRefAnnotation: latest[1:]}}
	if own.Digest, own.Size, err = v1.SHA256(bytes.NewReader(raw)); err != nil {
		return err
	}
	docker := dockerEntry{Config: layoutPath(img.Manifest.Config), Layers: []string{}}
	if name != "" && !strings.Contains(name, "@") {
		docker.RepoTags = []string{name}
		own.Annotations = map[string]string{nameAnnotation: fullName(name), ociRefAnnotation: name[strings.LastIndex(name, ":")+1:]}
	}
	for _, blob := range img.Manifest.Layers {
		docker.Layers = append(docker.Layers, layoutPath(blob))
	}
	w := &layoutWriter{out: tar.NewWriter(out), written: map[string]bool{}}
	w.json("oci-layout", map[string]string{"imageLayoutVersion": "1.0.0"})
	w.json("index.json", v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{own}})
	w.json("manifest.json", []dockerEntry{docker})
	w.add(layoutPath(own), own.Size, bytes.NewReader(raw))
	for _, blob := range append([]v1.Descriptor{img.Manifest.Config}, img.Manifest.Layers...) {
		w.file(layoutPath(blob), img.BlobFile(blob.Digest))
	}
	if w.err != nil {
		return w.err
	}
	return w.out.Close()
}

// fullName spells a normal name as containerd needs it.
func fullName(name string) string {
	switch parts := namePattern.FindStringSubmatch(name); {
	case parts == nil || parts[1] != "":
		return name
	case strings.Contains(name, "/"):
		return "docker.io/" + name
	}
	return "docker.io/library/" + name
}

func layoutPath(blob v1.Descriptor) string { return "blobs/sha256/" + blob.Digest.Hex }

// layoutWriter keeps the first error, and does nothing after one.
type layoutWriter struct {
	out     *tar.Writer
	written map[string]bool
	err     error
}

func (w *layoutWriter) add(name string, size int64, content io.Reader) {
	if w.err != nil || w.written[name] {
		return
	}
	w.written[name] = true
	if w.err = w.out.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: size}); w.err == nil {
		_, w.err = io.Copy(w.out, content)
	}
}

func (w *layoutWriter) json(name string, value any) {
	var data []byte
	if w.err == nil {
		data, w.err = json.Marshal(value)
	}
	w.add(name, int64(len(data)), bytes.NewReader(data))
}

func (w *layoutWriter) file(name, path string) {
	if w.err != nil {
		return
	}
	var file *os.File
	if file, w.err = os.Open(path); w.err != nil {
		return
	}
	defer file.Close()
	var info os.FileInfo
	if info, w.err = file.Stat(); w.err == nil {
		w.add(name, info.Size(), file)
	}
}
