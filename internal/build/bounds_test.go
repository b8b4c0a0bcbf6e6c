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

func TestInstructionsAndVariablesAreCounted(t *testing.T) {
	for _, c := range []struct{ before, each, after, want string }{
		{"", "FROM scratch AS s%d\n", "", "more than 2000 instructions"},
		{"ARG", " A%d=1", "\nFROM scratch", "Dockerfile:1: a build may set 2000 variables"},
		{"FROM scratch\nENV", " A%d=1", "", "Dockerfile:2: a build may set 2000 variables"},
	} {
		parse := func(count int) error {
			text := []byte(c.before)
			for i := range count {
				text = fmt.Appendf(text, c.each, i)
			}
			_, err := load(Request{BuildRequest: api.BuildRequest{Dockerfile: api.Text(string(text) + c.after)}})
			return err
		}
		if within, past := parse(2000), parse(2001); within != nil || past == nil || !strings.Contains(past.Error(), c.want) {
			t.Errorf("%q: got %v within the limit, and %v past it", c.each, within, past)
		}
	}
}

func TestReferencesCannotNestWithoutEnd(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("${A:-", depth) + "end" + strings.Repeat("}", depth) }
	expand := (&program{escape: '\\'}).expander(nil) // as for a listed step, which has no Dockerfile
	if got, err := expand(nested(maxReferences)); got != "end" {
		t.Errorf("got %.100q: %v", got, err)
	}
	_, listed := expand(nested(maxReferences + 1))
	_, written := load(Request{BuildRequest: api.BuildRequest{Dockerfile: api.Text("FROM scratch\nRUN <<END " + nested(maxReferences+1) + "\nEND")}})
	for _, err := range []error{listed, written} {
		if err == nil || !strings.Contains(err.Error(), "more than 5000 times") {
			t.Errorf("got %v", err)
		}
	}
}
