//go:build linux

package build

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/image/layertar"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

const (
	caPath         = "/.paddock/certs/ca.pem"
	maxBundleBytes = 4 << 20
)

var (
	// anchorName matches the files by which a sandbox trusts the gateway, and update-ca-certificates' links to them.
	anchorName = regexp.MustCompile(`^paddock-\d+\.(crt|pem)$`)
	bundleName = regexp.MustCompile(`\.(crt|pem)$`)
)

// packChanges writes what a command wrote as a layer on below, less all that is
// Paddock's own. Root is what the sandbox started from.
func packChanges(out io.Writer, written []layer.Source, root image.Image, below []layer.Source, covered []string) error {
	var sources []layer.Source
	for _, dir := range root.Layers {
		sources = append(sources, layer.Source{Path: dir})
	}
	started, err := openTree("the image", sources...)
	if err != nil {
		return err
	}
	defer started.Close()
	pack := func(out io.Writer) error {
		packer := layertar.NewPacker(out)
		packer.Skip = func(at string, _ layer.Entry) bool {
			return at == path.Dir(driver.AgentPath) || slices.Contains(covered, at)
		}
		return errors.Join(packer.Changes(written, below), packer.Close())
	}
	ca := started.read(caPath)
	if ca == "" {
		return pack(out)
	}
	archive, packed := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		packed.CloseWithError(pack(packed))
	}()
	err = withoutCA(tar.NewWriter(out), tar.NewReader(archive), []byte(ca))
	archive.Close()
	<-done
	return err
}

// withoutCA copies an archive. A command that rebuilds or extends the list of
// trusted roots takes the gateway's in, and the image must not trust that elsewhere.
func withoutCA(out *tar.Writer, in *tar.Reader, ca []byte) error {
	for buffer := make([]byte, 256<<10); ; {
		h, err := in.Next()
		if errors.Is(err, io.EOF) {
			return out.Close()
		} else if err != nil {
			return err
		}
		var content io.Reader = in
		switch {
		case h.Typeflag == tar.TypeSymlink && anchorName.MatchString(path.Base(h.Linkname)),
			h.Typeflag == tar.TypeReg && anchorName.MatchString(path.Base(h.Name)):
			continue
		case h.Typeflag == tar.TypeReg && h.Size <= maxBundleBytes && bundleName.MatchString(h.Name) && !strings.Contains(h.Name, whiteoutPrefix):
			bundle, err := io.ReadAll(in)
			if err != nil {
				return err
			}
			bundle = bytes.ReplaceAll(bundle, ca, nil)
			content, h.Size = bytes.NewReader(bundle), int64(len(bundle))
		}
		if err := out.WriteHeader(h); err != nil {
			return err
		}
		if _, err := io.CopyBuffer(out, content, buffer); err != nil {
			return err
		}
	}
}
