//go:build linux

package build

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image/imagestore"
	"github.com/paddock-sandbox/paddock/internal/image/imagetest"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

func TestVariablesCannotGrowWithoutEnd(t *testing.T) {
	parse := func(lines string) (*program, error) {
		return load(Request{BuildRequest: api.BuildRequest{Dockerfile: api.Text("ARG A=1.2.3\n" + lines + "\nFROM scratch")}})
	}
	for _, lines := range []string{
		strings.Repeat("ARG A=$A$A\n", 23),
		"ARG A=" + strings.Repeat("${A//?/", 11) + "x" + strings.Repeat("}", 11),
	} {
		if _, err := parse(lines); err == nil || !strings.Contains(err.Error(), "16 MiB") {
			t.Errorf("%.40q: got %v", lines, err)
		}
	}
	p, err := parse("ARG A=${A//./_}-${A//./}")
	imagetest.Must(t, err)
	if got, _ := p.globals.Get("A"); got != "1_2_3-123" {
		t.Errorf("got %q", got)
	}
}

func TestAPatternCannotGoRoundLinksWithoutEnd(t *testing.T) {
	dir := t.TempDir()
	for i := range 320 {
		imagetest.Must(t, os.Symlink(".", filepath.Join(dir, fmt.Sprint(i))))
	}
	files, err := openTree(contextName, layer.Source{Path: dir, Plain: true})
	imagetest.Must(t, err)
	defer files.Close()
	if matches, err := files.glob("1/*"); len(matches) != 320 {
		t.Fatalf("%d matches, %v", len(matches), err)
	}
	if _, err := files.glob("*/*"); !api.IsKind(err, api.Exhausted) {
		t.Fatalf("got %v", err)
	}
}

func TestAnAddedArchiveIsBoundedAndStaysInside(t *testing.T) {
	r := &run{images: &imagestore.Store{MaxBytes: 1 << 20}}
	add := func(entries ...imagetest.Entry) error {
		return r.write(t.Context(), &state{}, io.Discard, true, func(w *writer) error {
			w.room = 100 * headerCost
			return (&copier{writer: w}).unpackArchive(bytes.NewReader(imagetest.Tar(t, entries...)), "/to")
		})
	}
	file := imagetest.File("a", "")
	imagetest.Must(t, add(file))
	for want, entries := range map[string][]imagetest.Entry{
		"leads out":            {imagetest.File("../a", "")},
		"too long a name":      {imagetest.File(strings.Repeat("a/", 3000)+"a", "")},
		"too many files":       slices.Repeat([]imagetest.Entry{file}, 100),
		"larger than an image": slices.Repeat([]imagetest.Entry{{Header: tar.Header{Name: "pipe", Typeflag: tar.TypeFifo}}}, 3000),
	} {
		if err := add(entries...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", want, err)
		}
	}
}
