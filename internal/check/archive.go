package check

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
)

// Images are written and read here by hand, so that the check does not lean on the code that it checks.

const (
	ociType        = "application/vnd.oci.image."
	maxExportBytes = 64 * mib
)

type file struct {
	name    string
	content []byte
}

func (t *trial) program(name string) (file, error) {
	content, err := os.ReadFile(t.options.Program)
	return file{name, content}, err
}

func pack(files ...file) *bytes.Buffer {
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for _, f := range files { // a buffer takes all that it is given
		_ = archive.WriteHeader(&tar.Header{Name: path.Clean(f.name), Mode: 0o755, Size: int64(len(f.content))})
		_, _ = archive.Write(f.content)
	}
	_ = archive.Close()
	return &out
}

func unpack(stream io.Reader) (map[string][]byte, error) {
	files := map[string][]byte{}
	for archive := tar.NewReader(io.LimitReader(stream, maxExportBytes)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		} else if err != nil {
			return nil, err
		}
		if files[path.Clean(header.Name)], err = io.ReadAll(io.LimitReader(archive, maxExportBytes)); err != nil {
			return nil, err
		}
	}
}

type descriptor struct {
	MediaType string `json:"mediaType"`
	Digest    string `json:"digest"`
	Size      int    `json:"size"`
}

// document is an index or a manifest.
type document struct {
	SchemaVersion int          `json:"schemaVersion"`
	MediaType     string       `json:"mediaType"`
	Manifests     []descriptor `json:"manifests,omitempty"`
	Config        descriptor   `json:"config,omitzero"`
	Layers        []descriptor `json:"layers,omitempty"`
}

func digestOf(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }

func blobPath(digest string) string { return "blobs/" + strings.Replace(digest, ":", "/", 1) }

func toJSON(value any) []byte {
	text, _ := json.Marshal(value) // these are plain values
	return text
}

// imageArchive returns an OCI layout, as a tar, with an image of one layer.
func imageArchive(workdir, variable string, files []file) io.Reader {
	layout := []file{{"oci-layout", []byte(`{"imageLayoutVersion":"1.0.0"}`)}}
	add := func(kind string, content []byte) descriptor {
		digest := digestOf(content)
		layout = append(layout, file{blobPath(digest), content})
		return descriptor{ociType + kind, digest, len(content)}
	}
	type object = map[string]any
	layer := add("layer.v1.tar", pack(files...).Bytes())
	config := add("config.v1+json", toJSON(object{
		"architecture": runtime.GOARCH, "os": "linux", "rootfs": object{"type": "layers", "diff_ids": []string{layer.Digest}},
		"config": object{"WorkingDir": workdir, "Env": []string{variable}, "Labels": object{mark: "true"}},
	}))
	manifest := add("manifest.v1+json", toJSON(document{SchemaVersion: 2, MediaType: ociType + "manifest.v1+json", Config: config, Layers: []descriptor{layer}}))
	index := toJSON(document{SchemaVersion: 2, MediaType: ociType + "index.v1+json", Manifests: []descriptor{manifest}})
	return pack(append(layout, file{"index.json", index})...)
}

// findInImage checks an OCI layout from its index down, and that a layer has a file with that content.
func findInImage(archive io.Reader, content string) error {
	layout, err := unpack(archive)
	if err != nil {
		return err
	}
	var index, manifest document
	if layout["oci-layout"] == nil || json.Unmarshal(layout["index.json"], &index) != nil || len(index.Manifests) == 0 {
		return errors.New("it has no index")
	}
	if json.Unmarshal(layout[blobPath(index.Manifests[0].Digest)], &manifest) != nil {
		return errors.New("it has no manifest")
	}
	for _, d := range append([]descriptor{index.Manifests[0], manifest.Config}, manifest.Layers...) {
		if blob := layout[blobPath(d.Digest)]; digestOf(blob) != d.Digest || len(blob) != d.Size {
			return fmt.Errorf("%.80s does not match its digest", d.Digest)
		}
	}
	if !slices.ContainsFunc(manifest.Layers, func(d descriptor) bool { return layerHolds(layout[blobPath(d.Digest)], content) }) {
		return errors.New("a file is missing from its layers")
	}
	return nil
}

func layerHolds(blob []byte, content string) bool {
	var layer io.Reader = bytes.NewReader(blob)
	if unzipped, err := gzip.NewReader(bytes.NewReader(blob)); err == nil {
		layer = unzipped
	}
	files, _ := unpack(layer) // one that cannot be read holds nothing
	for _, found := range files {
		if string(found) == content {
			return true
		}
	}
	return false
}
