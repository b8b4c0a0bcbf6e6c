//go:build linux

package tarcopy

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Each line is an entry, as archive takes them. A changed byte in a real archive would only break a checksum.
func FuzzUnpack(f *testing.F) {
	f.Add("a/\na/b\nc -> ../outside\nc/canary\n")
	f.Add("out/canary\n")
	f.Add("d = ../outside/canary\nd\n.GIT/\n.git/config\ndevice\n../outside/new\n")
	f.Fuzz(func(t *testing.T, script string) {
		entries := slices.DeleteFunc(strings.Split(script, "\n"), func(entry string) bool {
			return strings.Contains(entry, "\x00") || strings.Contains(entry, "/ ") // no tar holds these
		})
		root := t.TempDir()
		must(t, os.Mkdir(root+"/outside", 0o755))
		must(t, os.WriteFile(root+"/outside/canary", nil, 0o644))
		before := describe(t, root)
		must(t, os.Mkdir(root+"/dest", 0o755))
		must(t, os.Symlink("../outside", root+"/dest/out"))
		_, _ = Unpack(archive(t, entries...), root+"/dest", Options{}) // it may refuse
		must(t, filepath.WalkDir(root+"/dest", func(path string, entry fs.DirEntry, err error) error {
			if info, bad := entry.Info(); bad == nil && (info.Mode()&^(fs.ModePerm|fs.ModeDir|fs.ModeSymlink) != 0 || strings.EqualFold(entry.Name(), ".git")) {
				t.Errorf("%q was made, with the mode %s", path, info.Mode())
			}
			return nil
		}))
		must(t, os.RemoveAll(root+"/dest"))
		if after := describe(t, root); !maps.Equal(before, after) {
			t.Fatalf("outside was %q, and is %q", before, after)
		}
	})
}
