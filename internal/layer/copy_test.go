//go:build linux

package layer

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestACopyKeepsItsContentWhenTheSourceChanges(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	source, target := t.TempDir(), filepath.Join(t.TempDir(), "copy")
	top, err := unix.Open(source, dirFlags, 0)
	must(err)
	defer unix.Close(top)
	dir, err := Make(top, "dir", Attr{Mode: unix.S_IFDIR | 0o755}, "", 0)
	must(err)
	defer unix.Close(dir)
	owned := Attr{UID: 7, GID: 8, Mode: unix.S_IFREG | 0o4750}
	file, err := Make(dir, "file", owned, "", 0)
	must(err)
	defer unix.Close(file)
	_, err = unix.Write(file, []byte("before"))
	must(errors.Join(err, SetOpaque(dir), Whiteout(top, "gone"), unix.Linkat(dir, "file", top, "twin", 0),
		unix.Symlinkat("/etc/passwd", top, "link"), unix.Mkfifoat(top, "pipe", 0o600)))

	must(Copy(target, Source{Path: source}))
	_, err = unix.Write(file, []byte(" and after"))
	must(err)

	data, err := os.ReadFile(filepath.Join(target, "dir/file"))
	if must(err); string(data) != "before" {
		t.Errorf("the copy holds %q", data)
	}
	if to, _ := os.Readlink(filepath.Join(target, "link")); to != "/etc/passwd" {
		t.Errorf("the link leads to %q", to)
	}
	var first, twin, gone unix.Stat_t
	must(errors.Join(unix.Lstat(target+"/dir/file", &first), unix.Lstat(target+"/twin", &twin), unix.Lstat(target+"/gone", &gone)))
	if first.Ino != twin.Ino || !IsWhiteout(&gone) {
		t.Errorf("inodes %d and %d; the deleted name has mode %o", first.Ino, twin.Ino, gone.Mode)
	}
	copied, err := Open(Source{Path: target})
	must(err)
	defer copied.Close()
	if entry, err := copied.Lookup("twin"); err != nil || entry.Attr != owned {
		t.Errorf("got %+v, %v", entry.Attr, err)
	}
	copiedDir, err := unix.Open(target+"/dir", dirFlags, 0)
	must(err)
	defer unix.Close(copiedDir)
	if !IsOpaque(copiedDir) {
		t.Error("the folder no longer hides those below")
	}
}
