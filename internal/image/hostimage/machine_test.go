//go:build linux

package hostimage

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

const (
	home   = "/home/ada"
	canary = "CANARY"
)

// machine is a made-up host, below a temporary folder.
type machine struct {
	t       *testing.T
	root    string
	tools   api.HostTools
	private []string
}

func newMachine(t *testing.T, files ...string) *machine {
	m := &machine{t: t, root: t.TempDir(), tools: api.HostTools{Home: home, Path: "/usr/bin"}}
	m.add("/usr/bin/sh ELF", "/usr/bin/bash ELF", "/bin -> usr/bin")
	m.add(files...)
	return m
}

func atHome(text string) string { return strings.ReplaceAll(text, "~", home) }

// add takes "PATH ELF" for a program, "PATH #!INTERPRETER" for a script,
// "PATH -> TARGET" for a link, and "PATH CONTENT" for any other file.
func (m *machine) add(files ...string) {
	m.t.Helper()
	for _, file := range files {
		name, content, _ := strings.Cut(atHome(file), " ")
		path := filepath.Join(m.root, name)
		must(m.t, os.MkdirAll(filepath.Dir(path), 0o755))
		target, isLink := strings.CutPrefix(content, "-> ")
		switch {
		case isLink:
			must(m.t, os.Symlink(target, path))
		case strings.HasPrefix(content, "ELF"):
			must(m.t, os.WriteFile(path, []byte("\x7f"+content), 0o755))
		case strings.HasPrefix(content, "#!"):
			must(m.t, os.WriteFile(path, []byte(content), 0o755))
		default:
			must(m.t, os.WriteFile(path, []byte(content), 0o644))
		}
	}
}

func (m *machine) withPath(path string, vars ...string) *machine {
	m.tools.Path = atHome(path) + ":/usr/bin"
	m.tools.Vars = map[string]string{}
	for _, pair := range vars {
		name, value, _ := strings.Cut(atHome(pair), "=")
		m.tools.Vars[name] = value
	}
	return m
}

func (m *machine) build() built {
	m.t.Helper()
	b, err := build(m.root, m.t.TempDir(), m.private, &m.tools)
	must(m.t, err)
	return b
}

// view is an image as a guest would see it.
type view struct {
	t       *testing.T
	image   image.Image
	flat    *survey // the merged files, for following links
	attrs   map[string]layer.Attr
	content map[string]string
}

func (m *machine) view() *view {
	m.t.Helper()
	img, below := m.build().image, m.t.TempDir()
	for i, bind := range img.Binds {
		if slices.ContainsFunc(img.Binds[:i], func(other image.Bind) bool { return within(bind.Target, other.Target) }) {
			m.t.Fatalf("the bind %s nests in another", bind.Target)
		}
		copyTree(m.t, bind.Source, filepath.Join(below, bind.Target))
	}
	dir, err := layer.Open(layer.Source{Path: img.Layers[0]}, layer.Source{Path: below, Plain: true})
	must(m.t, err)
	v := &view{t: m.t, image: img, flat: newSurvey(m.t.TempDir()), attrs: map[string]layer.Attr{}, content: map[string]string{}}
	v.flatten(dir, "/")
	return v
}

func copyTree(t *testing.T, from, to string) {
	must(t, os.MkdirAll(filepath.Dir(to), 0o755))
	if content, err := os.ReadFile(from); err == nil {
		must(t, os.WriteFile(to, content, 0o755))
		return
	}
	must(t, os.CopyFS(to, os.DirFS(from)))
}

func (v *view) flatten(dir *layer.Dir, at string) {
	defer dir.Close()
	entries, err := dir.List()
	must(v.t, err)
	for _, entry := range entries {
		path := filepath.Join(at, entry.Name)
		v.attrs[path] = entry.Attr
		switch {
		case entry.IsDir():
			must(v.t, os.Mkdir(v.flat.hostPath(path), 0o755))
			child, err := dir.OpenDir(entry.Name)
			must(v.t, err)
			v.flatten(child, path)
		case entry.IsSymlink():
			target, err := dir.Readlink(entry)
			must(v.t, err)
			must(v.t, os.Symlink(target, v.flat.hostPath(path)))
		default:
			f, err := dir.OpenFile(entry)
			must(v.t, err)
			content, err := io.ReadAll(f)
			must(v.t, err)
			must(v.t, f.Close())
			v.content[path] = string(content)
		}
	}
}

func (v *view) wantFiles(paths ...string) {
	v.t.Helper()
	for _, path := range paths {
		if _, ok := v.content[v.flat.resolve(atHome(path)).real]; !ok {
			v.t.Errorf("%s is missing; the binds are %v", path, v.image.Binds)
		}
	}
}

func (v *view) wantEnv(pairs ...string) {
	v.t.Helper()
	for _, pair := range pairs {
		if !slices.Contains(v.image.Env, atHome(pair)) {
			v.t.Errorf("%s is not in %q", pair, v.image.Env)
		}
	}
}

func (v *view) path() []string {
	return filepath.SplitList(strings.TrimPrefix(v.image.Env[0], "PATH="))
}

func (v *view) canaries() (paths []string) {
	for path, content := range v.content {
		if strings.Contains(content, canary) {
			paths = append(paths, path)
		}
	}
	return paths
}

func (v *view) wantNoCanary() {
	v.t.Helper()
	if found := v.canaries(); len(found) > 0 || strings.Contains(strings.Join(v.image.Env, " "), canary) {
		v.t.Errorf("secrets are exposed: %q, with the environment %q", found, v.image.Env)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
