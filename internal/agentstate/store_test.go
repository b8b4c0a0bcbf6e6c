//go:build linux

package agentstate

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/layer"
	"github.com/paddock-sandbox/paddock/internal/tarcopy"
)

// guest is a disk that has been given a project's state.
type guest struct {
	t          *testing.T
	store      *Store
	slot       Slot
	disk, home string
	seen       Seen
}

func newGuest(t *testing.T, store *Store, project api.Text) *guest {
	g := &guest{t: t, store: store, slot: Slot{project, api.Agent{Name: "a", State: []string{".a/sessions", "log"}}, api.DefaultHome}, disk: t.TempDir(), seen: Seen{}}
	g.home = filepath.Join(g.disk, api.DefaultHome)
	g.must(os.MkdirAll(g.home, 0o700))
	if store.Has(g.slot) {
		var archive bytes.Buffer
		var err error
		g.seen, err = store.Pack(&archive, g.slot)
		g.must(err)
		_, err = tarcopy.Unpack(&archive, g.home, tarcopy.Options{Trusted: true})
		g.must(err)
	}
	return g
}

func (g *guest) must(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}

func (g *guest) write(name, content string, age time.Duration) {
	file := filepath.Join(g.home, name)
	g.must(os.MkdirAll(filepath.Dir(file), 0o700))
	g.must(os.WriteFile(file, []byte(content), 0o600))
	g.must(os.Chtimes(file, time.Time{}, time.Now().Add(-age)))
}

func (g *guest) save() {
	disk, err := layer.Open(layer.Source{Path: g.disk})
	g.must(err)
	defer disk.Close()
	g.must(g.store.Save(g.slot, disk, g.seen))
}

func (g *guest) want(files ...string) {
	g.t.Helper()
	var got []string
	g.must(fs.WalkDir(os.DirFS(g.home), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			content, _ := os.ReadFile(filepath.Join(g.home, name))
			got = append(got, strings.TrimPrefix(name, ".a/sessions/")+"="+string(content))
		}
		return err
	}))
	if !slices.Equal(got, files) {
		g.t.Errorf("got %q, want %q", got, files)
	}
}

func TestSandboxesOfOneProjectMergeTheirState(t *testing.T) {
	store := &Store{Dir: t.TempDir()}
	first := newGuest(t, store, "/p")
	first.write(".a/sessions/old", "1", time.Hour)
	first.write("log", "1", time.Hour)
	first.write(".a/settings", "not state", 0)
	first.save()
	left, right := newGuest(t, store, "/p"), newGuest(t, store, "/p")
	left.write(".a/sessions/left", "2", time.Minute)
	left.write("log", "2", time.Minute)
	left.must(os.Remove(filepath.Join(left.home, ".a/sessions/old")))
	right.write(".a/sessions/right", "3", time.Minute)
	left.save()
	right.save()
	first.save() // as when an old sandbox is removed at last
	newGuest(t, store, "/p").want("left=2", "right=3", "log=2")
	newGuest(t, store, "/other").want()
}

func TestHostileStateIsBoundedAndLeadsNowhere(t *testing.T) {
	usual := limits
	t.Cleanup(func() { limits = usual })
	limits.bytes, limits.files, limits.projects = 10, 3, 2
	store, outside := &Store{Dir: t.TempDir()}, t.TempDir()
	g := newGuest(t, store, "/p")
	g.must(os.WriteFile(filepath.Join(outside, "private"), []byte("x"), 0o600))
	for i, name := range []string{"a", "b", "c", "d"} {
		g.write(".a/sessions/"+name, name, time.Duration(i+1)*time.Hour)
	}
	g.write(".a/sessions/huge", strings.Repeat("x", 11), 0)
	g.write(".a/sessions/"+strings.Repeat("deep/", 20)+"x", "x", 0)
	g.must(os.Symlink(outside, filepath.Join(g.home, ".a/sessions/link")))
	g.must(os.Symlink(filepath.Join(outside, "private"), filepath.Join(g.home, "log")))
	g.must(unix.Mkfifo(filepath.Join(g.home, ".a/sessions/pipe"), 0o600))
	g.save()
	newGuest(t, store, "/p").want("a=a", "b=b", "c=c")

	for _, project := range []api.Text{"/q", "/r"} {
		other := newGuest(t, store, project)
		other.write("log", "x", 0)
		other.save()
	}
	if store.Has(g.slot) {
		t.Error("the oldest project's state was kept past the limit")
	}
}
