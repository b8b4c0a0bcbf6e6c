//go:build linux

package disk

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
)

type shareSpec = api.Share

func openTestShare(t testing.TB, dir string, spec shareSpec) Node {
	quota, own := testQuota(t, dir, 1<<30)
	root, err := OpenShare(dir, spec, quota, own)
	must(t, err)
	return root
}

func TestShareGuardsGitAndHiddenFiles(t *testing.T) {
	dir := t.TempDir()
	writeFiles(t, dir, "file", "app/.env", "app/main", "plain/file", "sub/.git", "app/build/out", "app/BUILD",
		".git/config", ".git/index", ".git/hooks/pre-commit", ".git/refs/heads/main", ".git/modules/refs/config")
	must(t, os.Symlink("file", filepath.Join(dir, "link")))
	w := &walker{root: openTestShare(t, dir, shareSpec{
		Writable: true, Hidden: []api.Text{"app/.env", "app/build"},
		Replaced: []api.Replacement{{Path: ".git/config", Content: []byte("clean")}},
	})}
	const file, folder = unix.S_IFREG | 0o644, unix.S_IFDIR | 0o755
	_, readHidden := w.at("app/.env")
	for what, err := range map[string]error{
		"read a hidden file":         readHidden,
		"replace a hidden file":      w.rename("file", "app/.env", 0),
		"make its other case":        w.make("app/.ENV", file),
		"move its folder":            w.rename("app", "elsewhere", 0),
		"write the configuration":    w.write(".git/config", []byte("x"), 0),
		"replace the configuration":  w.rename("file", ".git/config", 0),
		"write a submodule's":        w.write(".git/modules/refs/config", []byte("x"), 0),
		"write a hook":               w.write(".git/hooks/pre-commit", []byte("x"), 0),
		"switch a hook on":           w.set(".git/hooks/pre-commit", Change{Perm: new(uint32(0o755))}),
		"add a hook":                 w.make(".git/hooks/post-commit", file),
		"link to a hook":             w.link(".git/hooks/pre-commit", "alias"),
		"move the hooks":             w.rename(".git/hooks", ".git/old", 0),
		"move .git":                  w.rename(".git", "old", 0),
		"move a folder into .git":    w.rename("plain", ".git/modules/new", 0),
		"move a folder out of .git":  w.rename(".git/modules", "out", 0),
		"move a link into .git":      w.rename("link", ".git/link", 0),
		"redirect git":               w.make(".git/commondir", file),
		"redirect a submodule":       w.write("sub/.git", []byte("x"), 0),
		"make a repository":          w.make("plain/.GIT", folder),
		"make one for NTFS":          w.make("plain/git~1", folder),
		"make one for HFS+":          w.make("plain/.g\u200cit", folder),
		"respell a hidden file":      w.make("app/.env.", file),
		"respell a setting":          w.make(".git/conﬁg.worktree", file),
		"make a third spelling":      w.make("app/Build", file),
		"make a bare repository":     w.make("plain/HEAD", file),
		"exchange with what is held": w.rename("plain", "app", unix.RENAME_EXCHANGE),
	} {
		if err == nil {
			t.Errorf("the guest could %s", what)
		}
	}
	for what, err := range map[string]error{
		"edit beside a hidden file":   w.write("app/main", []byte("x"), 0),
		"remove a hidden name's twin": w.remove("app/BUILD", false),
		"make the twin again":         w.make("app/BUILD", file),
		"lock the index":              w.make(".git/index.lock", file),
		"replace the index":           w.rename(".git/index.lock", ".git/index", 0),
		"name a branch config":        w.make(".git/refs/heads/config", file),
		"move a plain folder":         w.rename("plain", "moved", 0),
		"link a plain file":           w.link("file", "alias"),
	} {
		if err != nil {
			t.Errorf("the guest could not %s: %v", what, err)
		}
	}
	config, err := w.at(".git/config")
	must(t, err)
	buf := make([]byte, 100)
	if n, _ := config.ReadAt(buf, 0); string(buf[:n]) != "clean" {
		t.Errorf("the guest sees the configuration %q", buf[:n])
	}
}

func TestShareReachesNothingElse(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	writeFiles(t, outside, "file")
	target := filepath.Join(outside, "file")
	must(t, os.Symlink(target, filepath.Join(dir, "link")))
	must(t, unix.Mkfifo(filepath.Join(dir, "pipe"), 0o666))
	before, err := os.Stat(target)
	must(t, err)
	w := &walker{root: openTestShare(t, dir, shareSpec{Writable: true})}

	wantErrno(t, "write through a link", w.write("link", []byte("x"), 0), unix.EINVAL)
	must(t, w.set("link", Change{Perm: new(uint32(0)), Mtime: &unix.Timespec{Sec: 1}}))
	must(t, w.link("link", "second"))
	after, err := os.Stat(target)
	must(t, err)
	second, err := os.Lstat(filepath.Join(dir, "second"))
	must(t, err)
	if after.Mode() != before.Mode() || !after.ModTime().Equal(before.ModTime()) || second.Mode().IsRegular() {
		t.Error("a link was followed")
	}
	_, err = w.at("pipe")
	wantErrno(t, "a host pipe", err, unix.ENOENT)
	_, _, err = w.root.Lookup("..")
	wantErrno(t, "the parent", err, unix.EINVAL)

	must(t, w.make("program", unix.S_IFREG|0o6755))
	must(t, w.set("program", Change{Perm: new(uint32(0o6711))}))
	if info, _ := os.Stat(filepath.Join(dir, "program")); info.Mode() != 0o711 {
		t.Errorf("the host has mode %v", info.Mode())
	}
}

func TestReadOnlyShareRefusesEveryChange(t *testing.T) {
	dir := t.TempDir()
	writeFiles(t, dir, "dir/file")
	w := &walker{root: openTestShare(t, dir, shareSpec{})}
	for what, err := range map[string]error{
		"write": w.write("dir/file", []byte("x"), 0), "make": w.make("dir/new", unix.S_IFREG), "remove": w.remove("dir/file", false),
		"rename": w.rename("dir", "new", 0), "truncate": w.set("dir/file", Change{Size: new(int64(0))}),
	} {
		wantErrno(t, what, err, unix.EROFS)
	}
}

func TestWritingPastTheLimitThroughALentDescriptorIsAnOverrun(t *testing.T) {
	dir := t.TempDir()
	writeFiles(t, dir, "file")
	quota, own := testQuota(t, dir, 1<<20)
	overrun := make(chan bool, 1)
	quota.onOverrun = func(hostIsFull bool) { overrun <- hostIsFull }
	root, err := OpenShare(dir, shareSpec{Writable: true}, quota, own)
	must(t, err)
	file, _, err := root.Lookup("file")
	must(t, err)
	defer file.Release()
	fd, err := file.Open(unix.O_WRONLY)
	must(t, err)
	defer closeFD(fd)
	must(t, unix.Ftruncate(fd, OverrunMargin))
	if quota.poll(); len(overrun) != 0 {
		t.Fatal("an overrun inside the margin")
	}
	growTo := func(size int64) (hostIsFull bool) {
		must(t, unix.Ftruncate(fd, size))
		select {
		case hostIsFull = <-overrun:
		case <-time.After(time.Minute):
			t.Fatal("no overrun")
		}
		return hostIsFull
	}
	full, err := os.Open("/proc") // it has no free blocks
	must(t, err)
	defer full.Close()
	quota.mu.Lock()
	quota.hostFD = int(full.Fd())
	quota.mu.Unlock()
	if !growTo(OverrunMargin + 2*BlockSize) {
		t.Error("the guest's limit is blamed for the host's full disk")
	}
	if growTo(2 * OverrunMargin) {
		t.Error("the host is blamed for the guest's overrun")
	}
}
