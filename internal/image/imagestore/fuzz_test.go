//go:build linux

package imagestore

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image/imagetest"
	"github.com/paddock-sandbox/paddock/internal/image/layertar"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

func FuzzName(f *testing.F) {
	for _, seed := range []string{"docker.io/library/debian", "localhost:5000/a_b/c:1.0", "[::1]/a@sha256:" + strings.Repeat("0", 64), strings.Repeat("a", maxNameLength)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, ref string) {
		name, err := NormalName(ref)
		if again, bad := NormalName(name); err == nil && (bad != nil || again != name) {
			t.Fatalf("%q became %q, then %q: %v", ref, name, again, bad)
		}
	})
}

// scripted has a line for each entry, since a changed byte in a real archive would only break a checksum.
func scripted(script string) (all entries) {
	for line := range strings.Lines(strings.NewReplacer("\x00", "", "//", "/").Replace(script)) {
		switch words := strings.Fields(line); {
		case len(words) == 3 && words[1] == ">":
			all = append(all, symlink(strings.TrimRight(words[0], "/"), words[2]))
		case len(words) == 3:
			all = append(all, link(strings.TrimRight(words[0], "/"), words[2]))
		case len(words) > 0 && strings.HasSuffix(words[0], "/"):
			all = append(all, dir(words[0]))
		case len(words) > 0:
			all = append(all, file(words[0], "text"))
		}
	}
	return all
}

func FuzzLayers(f *testing.F) {
	f.Add("a/\na/b\nup > ..\nc > a\n", "c/d\nup/canary\ne = a/b\na/.wh..wh..opq\n.wh.c\n")
	f.Add("a > ../canary\nb > b\n", "c = a\na\nb/c\n")
	f.Fuzz(func(t *testing.T, lower, upper string) {
		root := t.TempDir()
		must(t, os.WriteFile(root+"/canary", []byte("kept"), 0o600))
		var below []string
		for _, script := range []string{lower, upper} {
			to, err := os.MkdirTemp(root, "layer")
			must(t, err)
			size, err := layertar.Unpack(bytes.NewReader(imagetest.Tar(t, scripted(script)...)), to, below, 1<<20)
			if size > 1<<20 || api.IsKind(err, api.Internal) {
				t.Fatalf("got %d bytes, and %v", size, err)
			}
			if below = append(below, to); err != nil {
				break
			}
			listing(t, layer.Source{Path: to}) // what was unpacked can be packed
		}
		beside, _ := filepath.Glob(root + "/*")
		if canary, _ := os.ReadFile(root + "/canary"); string(canary) != "kept" || len(beside) != len(below)+1 {
			t.Fatalf("the canary is %q, beside %q", canary, beside)
		}
	})
}

func FuzzManifests(f *testing.F) {
	const config = `{"rootfs":{"type":"layers","diff_ids":["sha256:5f70bf18a086007016e948b04aed3b82103a36bea41755b6cddfaf10ace3c6ef"]},"config":{"User":"a"}}`
	f.Add("manifest.json", `[{"Config":"config","RepoTags":["a:1"],"Layers":["empty"]}]`, config)
	f.Add("index.json", `{"schemaVersion":2,"manifests":[{"digest":"sha256:`+strings.Repeat("0", 64)+`","size":1}]}`, config)
	f.Fuzz(func(t *testing.T, name, list, config string) {
		if name != "index.json" {
			name = "manifest.json"
		}
		s := newStore(t)
		err := importFiles(t, s, entries{file("empty", string(make([]byte, 1024))), file("config", config), file("oci-layout", "{}"), file(name, list)})
		if api.IsKind(err, api.Internal) {
			t.Fatalf("got %v", err)
		}
		if err != nil {
			wantEmpty(t, s)
		}
	})
}
