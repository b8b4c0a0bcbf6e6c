//go:build linux

package tarcopy

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// enter makes a folder by script, and works in it.
func enter(t *testing.T, script string) {
	dir := t.TempDir()
	t.Chdir(dir)
	t.Cleanup(func() { _ = exec.Command("chmod", "-R", "u+rwx", dir).Run() })
	must(t, exec.Command("sh", "-ec", script).Run())
}

// describe maps each path below dir to its mode and content.
func describe(t *testing.T, dir string) map[string]string {
	tree := map[string]string{}
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		must(t, err)
		info, err := entry.Info()
		must(t, err)
		content, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			data, _ := os.ReadFile(path)
			content = fmt.Sprint(info.ModTime().UnixNano(), string(data))
		}
		name, _ := filepath.Rel(dir, path)
		tree[name] = info.Mode().String() + content
		return nil
	}))
	return tree
}

func copyPath(t *testing.T, source, dest string) error {
	var stream bytes.Buffer
	must(t, Pack(&stream, source))
	_, err := Unpack(&stream, dest, Options{Top: Top(source)})
	return err
}

func TestTreeArrivesIntact(t *testing.T) {
	enter(t, `mkdir -p src/empty src/locked; cd src; echo a >"$(printf 'odd\377\n name')"; echo b >locked/run
		echo c >$(printf %0200d 1); chmod 751 locked/run; chmod 555 locked; chmod 1777 empty
		ln -s locked folder-link; ln -s /no/where dangling`)
	must(t, copyPath(t, "src", "dst"))
	if want, got := describe(t, "src"), describe(t, "dst"); !maps.Equal(want, got) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNamesAreThoseOfCp(t *testing.T) {
	for _, c := range [][3]string{
		{"d/f", "new", "new"}, {"d/f", "old", "old"}, {"d/f", "into", "into/f"}, {"d/f", "link/", "into/f"},
		{"d", "new", "new/f"}, {"d/", "new/", "new/f"}, {"d", "into", "into/d/f"}, {"d/.", "into", "into/f"}, {"d/.", "new", "new/f"},
		{"d/f", "missing/f", ""}, {"d/f", "missing/", ""}, {"d", "old", ""}, {"d/.", "old", ""}, {"d/f", "link", ""}, {"d/f", "pipe", ""},
	} {
		enter(t, `mkdir d into; printf new >d/f; printf old >old; ln -s into link; mkfifo pipe`)
		before := describe(t, ".")
		err := copyPath(t, c[0], c[1])
		got, _ := os.ReadFile(c[2])
		if c[2] == "" && (err == nil || !maps.Equal(before, describe(t, "."))) || c[2] != "" && (err != nil || string(got) != "new") {
			t.Errorf("%q: got %q, %v", c, got, err)
		}
	}
}

// archive has a folder for "name/", a link for "name -> target", a hard link
// for "name = target", and otherwise a file.
func archive(t *testing.T, entries ...string) *bytes.Buffer {
	var stream bytes.Buffer
	writer := tar.NewWriter(&stream)
	for _, entry := range entries {
		header := &tar.Header{Name: entry, Mode: 0o6755, Size: 4}
		if name, target, ok := strings.Cut(entry, " -> "); ok {
			header = &tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}
		} else if name, target, ok := strings.Cut(entry, " = "); ok {
			header = &tar.Header{Name: name, Typeflag: tar.TypeLink, Linkname: target}
		} else if strings.HasSuffix(entry, "/") {
			header.Typeflag, header.Size = tar.TypeDir, 0
		} else if strings.HasSuffix(entry, "device") {
			header.Typeflag, header.Size = tar.TypeChar, 0
		}
		must(t, writer.WriteHeader(header))
		_, _ = writer.Write([]byte("evil")[:header.Size])
	}
	must(t, writer.Close())
	return &stream
}

func TestHostileStreamChangesNothingElse(t *testing.T) {
	for _, entries := range [][]string{
		{"../outside/f"}, {"top/../../outside/f"}, {"top/../sibling"}, {"sibling"}, {"/top/f"}, {"./"},
		{"top/l -> ../../outside", "top/l/f"}, {"top/l -> ../../outside/f", "top/l"}, {"top/l -> ..", "top/l/sibling"},
		{"top/planted/f"}, {"top/planted/"}, {"top/shared"}, {"top/h = ../outside/f", "top/h"},
		{"top/l -> .git", "top/l/config"}, {"top/.git/config"}, {"top/.git/hooks/x"}, {"top/.git -> ../../outside"},
	} {
		enter(t, `mkdir -p outside dest/top/.git; echo ok | tee outside/f dest/sibling dest/top/.git/config
			ln -s ../../outside dest/top/planted; ln outside/f dest/top/shared`)
		guarded := func() map[string]string {
			tree := describe(t, ".")
			maps.DeleteFunc(tree, func(name, _ string) bool { return filepath.Dir(name) == "dest/top" && name != "dest/top/.git" })
			return tree
		}
		before := guarded()
		_, err := Unpack(archive(t, entries...), "dest", Options{Top: "top"})
		if after := guarded(); !maps.Equal(before, after) {
			t.Errorf("%q (%v): now %q", entries, err, after)
		}
	}
}

func TestWhatOnlyATrustedStreamMayMake(t *testing.T) {
	entries := []string{"d/", "d/f", "d/h = d/f", "d/device", ".git/config", "d/.GIT", "d/.g\u200cit/x", "d/GIT~1", "d/.git. ", ".gitignore"}
	enter(t, "true")
	result, err := Unpack(archive(t, entries...), "hostile", Options{})
	must(t, err)
	tree := describe(t, "hostile")
	if want := (api.CopyResult{Files: 2, Bytes: 8, SkippedSpecial: 2, SkippedGit: 5}); result != want ||
		!slices.Equal(slices.Sorted(maps.Keys(tree)), []string{".", ".gitignore", "d", "d/f"}) ||
		tree["d"] != "drwxr-xr-x" || !strings.HasPrefix(tree["d/f"], "-rwxr-xr-x") {
		t.Errorf("got %+v, %q", result, tree)
	}
	_, err = Unpack(archive(t, entries...), "trusted", Options{Trusted: true})
	must(t, err)
	if tree := describe(t, "trusted"); !strings.HasPrefix(tree["d/h"], "ugrwx") || tree[".git/config"] == "" {
		t.Errorf("got %q", tree)
	}
}

func TestStreamCutShortKeepsTheOldFile(t *testing.T) {
	enter(t, `echo old >f`)
	before := describe(t, ".")
	for _, name := range []string{"f", "new"} {
		stream := archive(t, name)
		stream.Truncate(512 + 2)
		if _, err := Unpack(stream, ".", Options{}); err == nil || !maps.Equal(before, describe(t, ".")) {
			t.Errorf("%s: got %v, %q", name, err, describe(t, "."))
		}
	}
}
