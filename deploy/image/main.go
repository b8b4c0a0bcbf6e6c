// Command image packs Paddock's programs and the CAs that this machine trusts as a
// container image, in the form of `docker save`. It needs no Docker, and no network.
package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// The variables put the settings in /etc/paddock, and the state in /var/lib/paddock.
var config = v1.Config{
	Cmd: []string{"paddock", "serve"},
	Env: []string{"PATH=/usr/local/bin", "HOME=/root", "XDG_CONFIG_HOME=/etc", "XDG_DATA_HOME=/var/lib"},
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run() error {
	tag := flag.String("t", "paddock:dev", "the image's `name`")
	output := flag.String("o", "paddock-image.tar", "the `file` to write")
	arch := flag.String("arch", runtime.GOARCH, "the `architecture` that the programs are built for")
	roots := flag.String("ca", "/etc/ssl/certs/ca-certificates.crt", "the `file` of the CAs to trust")
	flag.Parse()
	ref, err := name.NewTag(*tag)
	if err != nil {
		return err
	}
	if flag.NArg() == 0 {
		return errors.New("name the programs to put in it")
	}
	files, err := pack(flag.Args(), *roots)
	if err != nil {
		return err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files)), nil }, tarball.WithCompressedCaching)
	if err != nil {
		return err
	}
	img, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: *arch, Config: config, RootFS: v1.RootFS{Type: "layers"}})
	if err == nil {
		img, err = mutate.AppendLayers(img, layer)
	}
	if err != nil {
		return err
	}
	return tarball.WriteToFile(*output, ref, img)
}

// pack writes no times, so the same programs make the same image.
func pack(programs []string, roots string) ([]byte, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	var errs []error
	add := func(name string, mode int64, source string) {
		header, content := &tar.Header{Name: name, Mode: mode, Typeflag: tar.TypeDir}, []byte(nil)
		if source != "" {
			var err error
			content, err = os.ReadFile(source)
			header.Typeflag, header.Size, errs = tar.TypeReg, int64(len(content)), append(errs, err)
		}
		errs = append(errs, w.WriteHeader(header))
		_, err := w.Write(content)
		errs = append(errs, err)
	}
	for _, folder := range []string{"etc/", "etc/ssl/", "etc/ssl/certs/", "root/", "usr/", "usr/local/", "usr/local/bin/", "var/", "var/lib/"} {
		add(folder, 0o755, "")
	}
	add("tmp/", 0o1777, "")
	add("etc/ssl/certs/ca-certificates.crt", 0o644, roots)
	for _, program := range programs {
		add("usr/local/bin/"+filepath.Base(program), 0o755, program)
	}
	errs = append(errs, w.Close())
	return archive.Bytes(), errors.Join(errs...)
}
