//go:build linux

package setupcache

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// files maps names to content. In an edit, empty content deletes a file.
type files map[string]string

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f files) write(t *testing.T, dir string) {
	for name, content := range f {
		if content != "" {
			must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
			must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		}
	}
}

func (f files) project(t *testing.T, edits files) Project {
	edited := maps.Clone(f)
	maps.Copy(edited, edits)
	p := Project{Dir: t.TempDir(), Manifest: &api.Manifest{Dependencies: []api.Text{"node_modules"}}}
	edited.write(t, p.Dir)
	must(t, fs.WalkDir(os.DirFS(p.Dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if name != "." {
			kind := map[bool]api.EntryType{true: api.EntryDir, false: api.EntryFile}[entry.IsDir()]
			p.Manifest.Entries = append(p.Manifest.Entries, api.ManifestEntry{Path: api.Text(name), Type: kind, Size: int64(len(edited[name]))})
		}
		return err
	}))
	return p
}

func TestKeyFollowsWhatSetupReads(t *testing.T) {
	start := files{"main.go": "1", "web/package-lock.json": "1", "tools/prepare.sh": "1", "Makefile": "1", "schema/a/b.sql": "1", "node_modules/x/package.json": "1"}
	key := func(edits files) string {
		key, err := start.project(t, edits).Key("image", "make deps && ./tools/prepare.sh", []string{"schema/"})
		must(t, err)
		return key
	}
	for name, matters := range map[string]bool{
		"main.go": false, "new.go": false, "node_modules/x/package.json": false, ".git/index.lock": false,
		"web/package-lock.json": true, "go.sum": true, "tools/prepare.sh": true, "Makefile": true, "schema/a/b.sql": true,
	} {
		if changed := key(files{name: "2"}) != key(nil); changed != matters {
			t.Errorf("an edit of %s changed the key: %v", name, changed)
		}
	}
}

func TestLayerNeverHidesANewerFile(t *testing.T) {
	start := files{"src/main.js": "1", "src/gen.js": "1", "gone": "1", "dist/a": "1", "lib/b": "1", ".git/index": "1"}
	written := t.TempDir()
	workspace := filepath.Join(written, "workspace")
	files{"src/gen.js": "2", "src/new.js": "2", "dist/b": "2", "lib/cache/b": "2", "node_modules/x": "2", ".git/index": "2"}.write(t, workspace)
	must(t, layer.Whiteout(unix.AT_FDCWD, filepath.Join(workspace, "gone")))
	dist, err := os.Open(filepath.Join(workspace, "dist"))
	must(t, err)
	defer dist.Close()
	must(t, layer.SetOpaque(int(dist.Fd())))
	marks, err := start.project(t, nil).Trace(written)
	must(t, err)
	if _, err := os.Stat(filepath.Join(workspace, ".git/index")); err == nil {
		t.Error("the refreshed index is still in the layer")
	}
	for _, c := range []struct {
		edits files
		want  api.Text
	}{
		{files{"src/main.js": "3", "src/other.js": "3", ".git/index": "3", "lib/c": "3"}, ""},
		{files{"src/gen.js": "3"}, "src/gen.js"},
		{files{"src/gen.js": ""}, "src/gen.js"},
		{files{"src/new.js": "3"}, "src/new.js"},
		{files{"gone": "3"}, "gone"},
		{files{"dist/c": "3"}, "dist"},
		{files{"lib/b": ""}, "lib"},
		{files{"lib/b": "", "lib": "now a file"}, "lib"},
		{files{"node_modules/y": "3"}, "node_modules"},
	} {
		if got, err := start.project(t, c.edits).Conflict(marks); got != c.want || err != nil {
			t.Errorf("%v conflicts at %q (%v), want %q", c.edits, got, err, c.want)
		}
	}
}
