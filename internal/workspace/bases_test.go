//go:build linux

package workspace_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

type baseStore struct {
	*workspace.Bases
	t   *testing.T
	dir string
}

func openBaseStore(t *testing.T, dir string) baseStore {
	t.Helper()
	bases, err := workspace.OpenBases(dir)
	s := baseStore{bases, t, dir}
	s.must(err)
	return s
}

func (s baseStore) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// flatManifest lists files whose content is their name.
func flatManifest(folder string, names ...string) *api.Manifest {
	manifest := &api.Manifest{Version: api.ManifestVersion, Folder: api.Text(folder)}
	for _, name := range names {
		manifest.Entries = append(manifest.Entries,
			api.ManifestEntry{Path: api.Text(name), Type: api.EntryFile, Mode: 0o644, Size: int64(len(name)), Stamp: "1"})
	}
	return manifest
}

func framed(content string, mark uint32) []byte {
	chunk := append(binary.BigEndian.AppendUint32(nil, uint32(len(content))), content...)
	return binary.BigEndian.AppendUint32(chunk, mark)
}

func (s baseStore) upload(folder string, names ...string) api.BaseUpload {
	s.t.Helper()
	begun, err := s.Begin(flatManifest(folder, names...))
	s.must(err)
	var content []byte
	for _, i := range begun.Missing {
		content = append(content, framed(names[i], api.ContentEnd)...)
	}
	if len(content) > 0 {
		s.must(s.Complete(begun.ID, bytes.NewReader(content)))
	}
	return begun
}

func (s baseStore) hold(id, owner string) string {
	s.t.Helper()
	dir, err := s.Hold(id, owner)
	s.must(err)
	return dir
}

func (s baseStore) has(id string) bool {
	_, err := s.Manifest(id)
	_, statErr := os.Stat(filepath.Join(s.dir, "ready", id))
	if (err == nil) != (statErr == nil) {
		s.t.Errorf("the store and the disk disagree: %v, %v", err, statErr)
	}
	return err == nil
}

func TestBasesAskOnlyForWhatIsNew(t *testing.T) {
	s := openBaseStore(t, t.TempDir())
	first := s.upload("/p", "a", "b")
	if again := s.upload("/p", "a", "b"); again.ID != first.ID || len(again.Missing) != 0 {
		t.Errorf("the same manifest gave %+v after %+v", again, first)
	}
	second := s.upload("/p", "a", "c")
	if !slices.Equal(second.Missing, []int{1}) {
		t.Errorf("missing = %v", second.Missing)
	}
	if content, err := os.ReadFile(filepath.Join(s.hold(second.ID, "s"), "a")); string(content) != "a" {
		t.Errorf("a = %q, %v", content, err)
	}
	if other := s.upload("/other", "a", "c"); len(other.Missing) != 2 {
		t.Errorf("another project's files were used: %v", other.Missing)
	}
}

func TestBasesAreFreedOnceUnneeded(t *testing.T) {
	s := openBaseStore(t, t.TempDir())
	old, fresh, newest := s.upload("/p", "a").ID, s.upload("/p", "b").ID, s.upload("/p", "c").ID
	s.hold(old, "one")
	s.hold(old, "two")
	s.hold(newest, "one")
	s = openBaseStore(t, s.dir)
	s.must(s.Release("one"))
	if !s.has(old) || !s.has(fresh) || !s.has(newest) {
		t.Fatal("a base that is held, just uploaded or the newest was freed")
	}
	s.must(s.Release("two"))
	if s.has(old) {
		t.Error("a base that nothing needs was kept")
	}
	for i := range 8 {
		s.upload(fmt.Sprint("/project", i), "a")
	}
	s.must(s.Release("nobody"))
	if s.has(newest) {
		t.Error("the ninth most recent project kept its base")
	}
}

func TestBasesDoNotBuildOnWhatAPowerCutMayHaveTorn(t *testing.T) {
	s := openBaseStore(t, t.TempDir())
	id := s.upload("/p", "a").ID
	if missing := openBaseStore(t, s.dir).upload("/p", "a").Missing; len(missing) != 0 {
		t.Errorf("a mere restart lost the base: %v", missing)
	}
	s.must(os.WriteFile(filepath.Join(s.dir, "ready", id, "unsynced"), []byte("another boot"), 0o600))
	if missing := openBaseStore(t, s.dir).upload("/p", "a").Missing; len(missing) != 1 {
		t.Errorf("missing = %v", missing)
	}
}

func TestBasesRefuseManifestsThatAreNoTree(t *testing.T) {
	s := openBaseStore(t, t.TempDir())
	outside := t.TempDir()
	link := api.ManifestEntry{Path: "link", Type: api.EntryLink, Target: api.Text(outside)}
	for _, name := range []string{"../x", "/x", "", ".", "a/../x", "link/x", "link", "absent/x", "x/", "x\x00"} {
		manifest := flatManifest("/p")
		manifest.Entries = []api.ManifestEntry{link, {Path: api.Text(name), Type: api.EntryDir}}
		if _, err := s.Begin(manifest); !api.IsKind(err, api.Invalid) {
			t.Errorf("%q: %v", name, err)
		}
	}
	if found, _ := os.ReadDir(outside); len(found) > 0 {
		t.Errorf("made %v outside", found)
	}
	if _, err := s.Begin(&api.Manifest{Version: api.ManifestVersion, Entries: []api.ManifestEntry{link}}); err != nil {
		t.Errorf("the link alone: %v", err)
	}
	if _, err := s.Begin(&api.Manifest{Version: 99}); !api.IsKind(err, api.Unsupported) {
		t.Errorf("a later version: %v", err)
	}
}

func TestBasesKeepNothingOfABrokenUpload(t *testing.T) {
	s := openBaseStore(t, t.TempDir())
	begun, err := s.Begin(flatManifest("/p", "a", "b"))
	s.must(err)
	if err := s.Complete(begun.ID, bytes.NewReader(framed("a", api.ContentEnd))); !api.IsKind(err, api.Invalid) {
		t.Errorf("half an upload: %v", err)
	}
	if left, _ := filepath.Glob(filepath.Join(s.dir, "*", "*")); len(left) > 0 || s.has(begun.ID) {
		t.Errorf("left %v", left)
	}
}

func TestBasesRecordFilesThatChangedDuringTheUpload(t *testing.T) {
	s := openBaseStore(t, t.TempDir())
	begun, err := s.Begin(flatManifest("/p", "a", "b"))
	s.must(err)
	s.must(s.Complete(begun.ID, bytes.NewReader(append(framed("longer", api.ContentChanged), framed("", api.ContentGone)...))))
	manifest, err := s.Manifest(begun.ID)
	s.must(err)
	if len(manifest.Entries) != 1 || manifest.Entries[0].Size != 6 || !slices.Equal(manifest.LeftOut, []api.Text{"b"}) {
		t.Errorf("manifest = %+v", manifest)
	}
	if missing := s.upload("/p", "a", "b").Missing; len(missing) != 2 {
		t.Errorf("missing = %v", missing)
	}
}
