//go:build linux

// Package imagetest makes layers and images for tests.
package imagetest

import (
	"archive/tar"
	"bytes"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/compression"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Entry is one name in a layer.
type Entry struct {
	tar.Header
	Content string
}

func entry(kind byte, name string, mode int64) Entry {
	return Entry{Header: tar.Header{Typeflag: kind, Name: name, Mode: mode, ModTime: time.Unix(1e9, 0)}}
}

// File is a file of root's that all may read.
func File(name, content string) Entry {
	e := entry(tar.TypeReg, name, 0o644)
	e.Content, e.Size = content, int64(len(content))
	return e
}

// Dir is a folder of root's.
func Dir(name string) Entry { return entry(tar.TypeDir, name+"/", 0o755) }

// Symlink is a symbolic link.
func Symlink(name, target string) Entry {
	e := entry(tar.TypeSymlink, name, 0o777)
	e.Linkname = target
	return e
}

// Link is a hard link.
func Link(name, target string) Entry {
	e := Symlink(name, target)
	e.Typeflag = tar.TypeLink
	return e
}

// With sets the mode, and the owner and group.
func (e Entry) With(mode int64, owner int) Entry {
	e.Mode, e.Uid, e.Gid = mode, owner, owner
	return e
}

// Xattr sets one extended attribute.
func (e Entry) Xattr(name, value string) Entry {
	e.PAXRecords = map[string]string{"SCHILY.xattr." + name: value}
	return e
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Tar returns the archive of the entries.
func Tar(t testing.TB, entries ...Entry) []byte {
	t.Helper()
	var archive bytes.Buffer
	out := tar.NewWriter(&archive)
	for _, e := range entries {
		Must(t, out.WriteHeader(&e.Header))
		_, err := io.WriteString(out, e.Content)
		Must(t, err)
	}
	Must(t, out.Close())
	return archive.Bytes()
}

// Busybox is a root with Debian's busybox-static, whose programs are hard links as in the official image.
func Busybox(t testing.TB) []Entry {
	t.Helper()
	program, err := os.ReadFile("/bin/busybox")
	Must(t, err)
	names, err := exec.CommandContext(t.Context(), "/bin/busybox", "--list").Output()
	Must(t, err)
	entries := []Entry{Dir("usr"), Dir("usr/bin"), Symlink("bin", "usr/bin"), File("usr/bin/busybox", string(program)).With(0o755, 0)}
	for applet := range strings.FieldsSeq(string(names)) {
		if applet != "busybox" {
			entries = append(entries, Link("usr/bin/"+applet, "usr/bin/busybox"))
		}
	}
	return entries
}

// Image is an OCI image for this machine, with the layers in gzip.
func Image(t testing.TB, config v1.Config, layers ...[]Entry) v1.Image {
	t.Helper()
	img, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, Config: config, RootFS: v1.RootFS{Type: "layers"}})
	Must(t, err)
	img = mutate.ConfigMediaType(mutate.MediaType(img, types.OCIManifestSchema1), types.OCIConfigJSON)
	var all []v1.Layer
	for _, entries := range layers {
		all = append(all, Layer(t, false, entries...))
	}
	img, err = mutate.AppendLayers(img, all...)
	Must(t, err)
	return img
}

// Layer is one layer, in gzip or zstd.
func Layer(t testing.TB, zstd bool, entries ...Entry) v1.Layer {
	t.Helper()
	archive := Tar(t, entries...)
	options := []tarball.LayerOption{tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching}
	if zstd {
		options = []tarball.LayerOption{tarball.WithCompression(compression.ZStd), tarball.WithMediaType(types.OCILayerZStd)}
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil }, options...)
	Must(t, err)
	return layer
}

// Saved returns the image as `docker save` would, without a name.
func Saved(t testing.TB, img v1.Image) []byte {
	t.Helper()
	digest, err := img.Digest()
	Must(t, err)
	ref, err := name.NewDigest("unnamed.invalid/image@" + digest.String())
	Must(t, err)
	var archive bytes.Buffer
	Must(t, tarball.Write(ref, img, &archive))
	return archive.Bytes()
}
