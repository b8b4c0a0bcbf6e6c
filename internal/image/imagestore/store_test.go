//go:build linux

package imagestore

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image/imagetest"
	"github.com/paddock-sandbox/paddock/internal/image/layertar"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

type entries = []imagetest.Entry

var (
	file, dir, symlink, link = imagetest.File, imagetest.Dir, imagetest.Symlink, imagetest.Link
	must                     = imagetest.Must
)

func newStore(t *testing.T) *Store {
	t.Helper()
	s, err := Open(t.TempDir(), 16<<20)
	must(t, err)
	return s
}

func tryImport(t *testing.T, s *Store, name string, layers ...entries) error {
	t.Helper()
	_, err := s.Import(t.Context(), bytes.NewReader(imagetest.Saved(t, imagetest.Image(t, v1.Config{}, layers...))), name)
	return err
}

func imported(t *testing.T, s *Store, name string, layers ...entries) *Image {
	t.Helper()
	must(t, tryImport(t, s, name, layers...))
	img, err := s.Get(name)
	must(t, err)
	t.Cleanup(img.Release)
	return img
}

// listing describes each name as a guest would see it.
func listing(t *testing.T, sources ...layer.Source) map[string]string {
	t.Helper()
	var archive bytes.Buffer
	packer := layertar.NewPacker(&archive)
	must(t, packer.Changes(sources, nil))
	must(t, packer.Close())
	all := map[string]string{}
	for reader := tar.NewReader(&archive); ; {
		h, err := reader.Next()
		if err != nil {
			return all
		}
		content, _ := io.ReadAll(reader)
		all[h.Name] = strings.TrimSpace(fmt.Sprintf("%c %o %d %s%s", h.Typeflag, h.Mode, h.Uid, content, h.Linkname))
		for key, value := range h.PAXRecords {
			all[h.Name] += " " + strings.TrimPrefix(key, "SCHILY.xattr.") + "=" + value
		}
	}
}

func wantListing(t *testing.T, got, want map[string]string) {
	t.Helper()
	if !maps.Equal(got, want) {
		t.Fatalf("\n got %q\nwant %q", got, want)
	}
}

func TestLayersComeOutRight(t *testing.T) {
	img := imported(t, newStore(t), "a",
		entries{
			dir("usr"), dir("usr/bin"), symlink("bin", "usr/bin"), dir("home").With(0o2750, 7).Xattr("user.a", "1"),
			file("usr/bin/su", "su").With(0o4111, 0).Xattr("security.capability", "cap"), file("gone", ""),
			dir("opaque"), file("opaque/old", ""), dir("again"), file("again/old", ""), symlink("own", "gone").With(0o777, 9),
		},
		entries{
			file("home/new", "n").Xattr("user.paddock.stat", "0:0:104755"), file("bin/through", "t"), link("su2", "bin/su"), file(".wh.gone", ""),
			file("opaque/before", ""), file("opaque/.wh..wh..opq", ""), file(".wh.again", ""), file("again/new", ""),
			{Header: tar.Header{Name: "null", Typeflag: tar.TypeChar}},
		})
	wantListing(t, listing(t, img.Sources()...), map[string]string{
		"again/": "5 755 0", "again/new": "0 644 0", "bin": "2 777 0 usr/bin", "own": "2 777 9 gone",
		"home/": "5 2750 7 user.a=1", "home/new": "0 644 0 n user.paddock.stat=0:0:104755",
		"opaque/": "5 755 0", "opaque/before": "0 644 0", "su2": "0 4111 0 su security.capability=cap",
		"usr/": "5 755 0", "usr/bin/": "5 755 0", "usr/bin/su": "1 4111 0 su2 security.capability=cap", "usr/bin/through": "0 644 0 t",
	})
}

func TestAHostileLayerStaysInside(t *testing.T) {
	s, outside := newStore(t), t.TempDir()
	secret := filepath.Join(outside, "secret")
	must(t, os.WriteFile(secret, []byte("kept"), 0o600))
	img := imported(t, s, "links", entries{
		symlink("abs", outside), file("abs/secret", "x"), symlink("up", strings.Repeat("../", 20)+outside), file("up/new", "y"),
		symlink("last", secret), file("last", "z"), file("abs/.wh.secret", ""),
	})
	if got := listing(t, img.Sources()...); got[secret[1:]] != "0 644 0 x" || got[outside[1:]+"/new"] != "0 644 0 y" {
		t.Fatalf("the files did not land inside the image: %q", got)
	}
	for name, layer := range map[string]entries{
		"dots":     {file("../x", "")},
		"hardlink": {link("x", secret)},
		"via link": {symlink("d", outside), link("x", "d/secret")},
		"loop":     {symlink("a", "a"), file("a/x", "")},
		"whiteout": {file("d/.wh...", "")},
		"deep":     {file(strings.Repeat("d/", 300)+"x", "")},
	} {
		if err := tryImport(t, s, "bad", layer); !api.IsKind(err, api.Invalid) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	wantListing(t, listing(t, layer.Source{Path: outside}), map[string]string{"secret": "0 600 0 kept"})
}

func TestTheLimitCoversAllLayers(t *testing.T) {
	s := newStore(t)
	large := func(name string) entries { return entries{file(name, strings.Repeat("\x00", 9<<20))} }
	if err := tryImport(t, s, "bomb", large("a"), large("b")); !api.IsKind(err, api.Exhausted) {
		t.Fatalf("got %v", err)
	}
	wantEmpty(t, s)
	must(t, tryImport(t, s, "fits", large("a")))
}

func wantEmpty(t *testing.T, s *Store) {
	t.Helper()
	if left, _ := filepath.Glob(s.path("*/*")); len(left) > 0 || len(s.index.Images) > 0 {
		t.Fatalf("left: %q, %v", left, s.index)
	}
}

func TestADamagedArchiveLeavesNothing(t *testing.T) {
	s := newStore(t)
	root := imagetest.Tar(t, file("a", strings.Repeat("a", 9000)))
	whole := imagetest.Saved(t, imagetest.Image(t, v1.Config{}, entries{file("a", "a")}))
	wrong := bytes.Replace(whole, []byte(`"diff_ids":["sha256:`), []byte(`"diff_ids":["sha256:0000`), 1)
	at := bytes.Index(wrong, []byte("sha256:0000")) + 11
	wrong = slices.Delete(wrong, at, at+4)
	for name, archive := range map[string][]byte{"empty": nil, "text": []byte("hello"), "cut root": root[:4000], "cut": whole[:1100], "wrong": wrong} {
		if _, err := s.Import(t.Context(), bytes.NewReader(archive), "x"); !api.IsKind(err, api.Invalid) {
			t.Errorf("%s: got %v", name, err)
		}
		wantEmpty(t, s)
	}
}

func TestRemovalKeepsWhatIsShared(t *testing.T) {
	s := newStore(t)
	shared := entries{file("shared", "s")}
	one, two := imported(t, s, "one", shared, entries{file("1", "")}), imported(t, s, "two", shared)
	s.Users = func() map[string][]string { return map[string][]string{two.Digest: {"box"}} }
	must(t, s.Tag("one", "two")) // which leaves the second with a user and no name
	one.Release()
	two.Release()
	must(t, s.Remove("one"))
	must(t, s.Remove("docker.io/library/two:latest"))
	pruned, err := s.Prune(false)
	if must(t, err); len(pruned.Images) > 0 || !api.IsKind(s.Remove(two.Digest[7:19]), api.Conflict) {
		t.Fatalf("an image in use was not kept: %v", pruned)
	}
	wantListing(t, listing(t, two.Sources()...), map[string]string{"shared": "0 644 0 s"})
	s.Users = func() map[string][]string { return nil }
	for _, dryRun := range []bool{true, false} {
		if pruned, err = s.Prune(dryRun); err != nil || len(pruned.Images) != 1 || pruned.Bytes == 0 {
			t.Fatalf("got %v, %v", pruned, err)
		}
	}
	wantEmpty(t, s)
}

// randomLayers names only folders that are there, as the tools that make layers do.
func randomLayers(random *rand.Rand) (layers []entries) {
	for i := range 4 {
		var layer entries
		var add func(at string, depth int)
		add = func(at string, depth int) {
			for _, name := range []string{"a", "b", "c"} {
				switch path := at + name; random.IntN(7) {
				case 0:
					layer = append(layer, file(at+".wh."+name, ""))
				case 1:
					layer = append(layer, file(path, fmt.Sprint(i)).With(0o640, 0), link(path+fmt.Sprint(i), path).With(0o640, 0))
				case 2:
					layer = append(layer, symlink(path, "nowhere"))
				case 3, 4, 5:
					if layer = append(layer, dir(path).With(0o750+int64(i), 0)); random.IntN(4) == 0 {
						layer = append(layer, file(path+"/.wh..wh..opq", ""))
					}
					if depth < 2 {
						add(path+"/", depth+1)
					}
				}
			}
		}
		add("", 0)
		layers = append(layers, layer)
	}
	return layers
}

func TestUnpackingAndExportAgreeWithUmoci(t *testing.T) {
	s := newStore(t)
	for seed := range uint64(8) {
		layers := randomLayers(rand.New(rand.NewPCG(seed, 1)))
		whole, lower := imported(t, s, "whole", layers...), imported(t, s, "lower", layers[:2]...)
		repacked, err := s.Derive(t.Context(), lower, Change{Layer: func(out io.Writer) error {
			packer := layertar.NewPacker(out)
			must(t, packer.Changes(whole.Sources()[:2], lower.Sources()))
			return packer.Close()
		}})
		must(t, err)
		for _, img := range []*Image{whole, repacked} {
			wantListing(t, withoutLinks(listing(t, whole.Sources()...)), withoutLinks(listing(t, unpackedByUmoci(t, img))))
		}
	}
}

// withoutLinks gives each hard link its file's description.
func withoutLinks(all map[string]string) map[string]string {
	for name, text := range all {
		if text[0] == tar.TypeLink {
			all[name] = all[strings.Fields(text)[3]]
		}
	}
	return all
}

func unpackedByUmoci(t *testing.T, img *Image) layer.Source {
	t.Helper()
	var archive bytes.Buffer
	must(t, img.Export(&archive, "app:v1"))
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", "mkdir oci; tar -xC oci; umoci unpack --rootless --image oci:v1 out")
	cmd.Dir, cmd.Stdin = t.TempDir(), &archive
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return layer.Source{Path: filepath.Join(cmd.Dir, "out", "rootfs"), Plain: true}
}

func TestAConfinedDraftTellsNothingOfOtherImages(t *testing.T) {
	holding := newStore(t)
	theirs := imported(t, holding, "theirs", entries{file("secret", "made up")})
	// claim offers rubbish as that image's layer.
	claim := func(s *Store, own ...string) (hasBlob bool, refusal string) {
		d, err := s.Begin()
		must(t, err)
		defer d.Close()
		d.Confine(own)
		rubbish, err := d.AddBlob(strings.NewReader("no archive"))
		must(t, err)
		_, err = d.unpackAll(t.Context(), &v1.Manifest{Layers: []v1.Descriptor{rubbish}}, theirs.Config.RootFS.DiffIDs, false, nil)
		return d.HasBlob(theirs.Manifest.Layers[0].Digest) || d.HasBlob(theirs.Manifest.Config.Digest), fmt.Sprint(err)
	}
	_, absent := claim(newStore(t))
	if has, refusal := claim(holding); has || refusal != absent {
		t.Errorf("a stranger has the blobs: %v, and reads %q in place of %q", has, refusal, absent)
	}
	if has, refusal := claim(holding, "theirs"); !has || refusal == absent {
		t.Errorf("the owner has the blobs: %v, and reads %q", has, refusal)
	}
}
