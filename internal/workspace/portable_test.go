//go:build linux

package workspace

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/snapfile"
)

func TestAHostileCopyIsRefused(t *testing.T) {
	outside := t.TempDir()
	link := api.ManifestEntry{Path: "link", Type: api.EntryLink, Target: api.Text(outside)}
	gitDir := api.ManifestEntry{Path: ".git", Type: api.EntryDir}
	repository := func(r api.Repository) portable { return portable{Entries: 2, Repositories: []api.Repository{r}} }
	for name, items := range map[string][]any{
		"control":            {portable{Entries: 2, Moved: 1, Repositories: []api.Repository{{Branch: "refs/heads/main"}}}, link, gitDir, movedFile{Path: "gone"}},
		"entry outside":      {portable{Entries: 1}, api.ManifestEntry{Path: "../x", Type: api.EntryDir}},
		"entry below a link": {portable{Entries: 2}, link, api.ManifestEntry{Path: "link/x", Type: api.EntryDir}},
		"change outside":     {portable{Moved: 1}, movedFile{Path: "../x"}},
		"change to a hook":   {portable{Moved: 1}, movedFile{Path: ".GIT/hooks/pre-commit"}},
		"object outside":     {portable{Moved: 1}, movedFile{Path: "x", Version: &api.FileVersion{Type: api.RegularFile, SHA256: "../../secret"}}},
		"option for git":     {repository(api.Repository{Head: "--output=x"}), link, gitDir},
		"pack that is a link": {
			repository(api.Repository{Packs: []api.GitPack{{Files: []api.ManifestEntry{{Path: "link/x.idx"}}}}}), link, gitDir,
		},
	} {
		err := importItems(t, items)
		if name == "control" && err != nil || name != "control" && !api.IsKind(err, api.Invalid) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if written, _ := os.ReadDir(outside); len(written) > 0 {
		t.Errorf("written outside: %v", written)
	}
}

func importItems(t *testing.T, items []any) error {
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	var file bytes.Buffer
	w, err := snapfile.NewWriter(t.Context(), &file)
	check(err)
	for _, item := range items {
		check(w.Value(item))
	}
	check(w.Finish())
	r, err := snapfile.NewReader(t.Context(), &file, 1<<20)
	check(err)
	defer r.Close()
	bases, err := OpenBases(t.TempDir())
	check(err)
	_, err = bases.Import(r, filepath.Join(t.TempDir(), "state"))
	return err
}
