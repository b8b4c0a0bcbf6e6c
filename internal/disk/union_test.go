//go:build linux

package disk

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErrno(t testing.TB, what string, err error, want unix.Errno) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s: got %v, want %v", what, err, want)
	}
}

func writeFiles(t testing.TB, dir string, names ...string) {
	for _, name := range names {
		must(t, os.MkdirAll(filepath.Join(dir, path.Dir(name)), 0o755))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte("base "+name), 0o644))
	}
}

func testQuota(t testing.TB, dir string, limit int64) (*Quota, OwnFDs) {
	host, err := os.Open(dir)
	must(t, err)
	own, err := os.Open("/proc/self/fd")
	must(t, err)
	t.Cleanup(func() { host.Close(); own.Close() })
	return NewQuota(limit, int(host.Fd()), func(bool) { t.Error("overrun") }), OwnFDs(own.Fd())
}

func openUnion(t testing.TB, top, base string, limit int64, binds ...image.Bind) (Node, *Quota) {
	return openStack(t, []string{top}, base, limit, binds...)
}

func openStack(t testing.TB, layers []string, base string, limit int64, binds ...image.Bind) (Node, *Quota) {
	quota, own := testQuota(t, layers[0], limit)
	var sources []layer.Source
	for _, dir := range layers {
		sources = append(sources, layer.Source{Path: dir, Owner: 1000})
	}
	root, err := OpenUnion(UnionConfig{Sources: append(sources, layer.Source{Path: base, Plain: true}), Binds: binds}, quota, own)
	must(t, err)
	return root, quota
}

func userAttr(mode uint32) layer.Attr { return layer.Attr{UID: 1000, GID: 1000, Mode: mode} }

// walker reaches nodes by path. Like a guest's kernel, it holds on to them for a while.
type walker struct {
	root Node
	held []Node
}

func (w *walker) hold(node Node, _ Stat, err error) (Node, error) {
	if err == nil {
		w.held = append(w.held, node)
	}
	return node, err
}

func (w *walker) releaseAll() {
	for _, node := range w.held {
		node.Release()
	}
	w.held = nil
}

func (w *walker) at(p string) (Node, error) {
	if p == "." {
		return w.root, nil
	}
	return w.inParent(p, func(dir Node, name string) (Node, error) { return w.hold(dir.Lookup(name)) })
}

func (w *walker) inParent(p string, do func(dir Node, name string) (Node, error)) (Node, error) {
	dir, err := w.at(path.Dir(p))
	if err != nil {
		return nil, err
	}
	return do(dir, path.Base(p))
}

func (w *walker) make(p string, mode uint32) error {
	_, err := w.inParent(p, func(dir Node, name string) (Node, error) { return w.hold(dir.Make(name, userAttr(mode), "nowhere")) })
	return err
}

func (w *walker) remove(p string, isDir bool) error {
	_, err := w.inParent(p, func(dir Node, name string) (Node, error) { return nil, dir.Remove(name, isDir) })
	return err
}

func (w *walker) rename(from, to string, flags uint32) error {
	_, err := w.inParent(from, func(dir Node, name string) (Node, error) {
		return w.inParent(to, func(toDir Node, toName string) (Node, error) { return nil, dir.Rename(name, toDir, toName, flags) })
	})
	return err
}

func (w *walker) link(from, to string) error {
	file, err := w.at(from)
	if err == nil {
		_, err = w.inParent(to, func(dir Node, name string) (Node, error) { return w.hold(dir.Link(file, name)) })
	}
	return err
}

func (w *walker) write(p string, data []byte, offset int64) error {
	file, err := w.at(p)
	if err == nil {
		_, err = file.WriteAt(data, offset)
	}
	return err
}

func (w *walker) set(p string, change Change) error {
	node, err := w.at(p)
	if err == nil {
		err = node.SetStat(change)
	}
	return err
}

func describeNode(t *testing.T, dir Node, prefix string) (lines []string) {
	entries, err := dir.List()
	must(t, err)
	for _, entry := range entries {
		node, stat, err := dir.Lookup(entry.Name)
		must(t, err)
		if entry.Ino != stat.Ino {
			t.Fatalf("%s%s is listed with another inode", prefix, entry.Name)
		}
		line := fmt.Sprintf("%s%s %o", prefix, entry.Name, stat.Mode)
		if stat.IsRegular() {
			data := make([]byte, stat.Size)
			_, err := node.ReadAt(data, 0)
			must(t, err)
			line += fmt.Sprintf(" %d %x", stat.Links, strings.ReplaceAll(string(data), "\x00", "")) + fmt.Sprint(" ", stat.Size)
		}
		lines = append(lines, line)
		if stat.IsDir() {
			lines = append(lines, describeNode(t, node, prefix+entry.Name+"/")...)
		}
		node.Release()
	}
	slices.Sort(lines)
	return lines
}

// describeFolder reads a plain folder through a share, which is a thin layer over system calls.
func describeFolder(t *testing.T, dir string) []string {
	root := openTestShare(t, dir, shareSpec{})
	defer root.Release()
	return describeNode(t, root, "")
}

// randomStep does one thing to the union and to a plain folder, and returns both results.
func randomStep(r *rand.Rand, w *walker, model string, links bool) (what string, got, want error) {
	randomPath := func() string {
		parts := make([]string, 1+r.IntN(3))
		for i := range parts {
			parts[i] = string(rune('a' + r.IntN(3)))
		}
		return path.Join(parts...)
	}
	p, q := randomPath(), randomPath()
	hostP, hostQ := filepath.Join(model, p), filepath.Join(model, q)
	info, _ := os.Lstat(hostP)
	isFile := info != nil && info.Mode().IsRegular()
	switch op := r.IntN(11); {
	case op == 0:
		return "create " + p, w.make(p, unix.S_IFREG|0o644), unix.Mknod(hostP, unix.S_IFREG|0o644, 0)
	case op == 1:
		return "mkdir " + p, w.make(p, unix.S_IFDIR|0o755), unix.Mkdir(hostP, 0o755)
	case op == 2:
		return "symlink " + p, w.make(p, unix.S_IFLNK|0o777), unix.Symlink("nowhere", hostP)
	case op == 3:
		return "unlink " + p, w.remove(p, false), unix.Unlink(hostP)
	case op == 4:
		return "rmdir " + p, w.remove(p, true), unix.Rmdir(hostP)
	case op == 5 && links:
		return "link " + p + " " + q, w.link(p, q), unix.Link(hostP, hostQ)
	case op == 6 && isFile:
		data, offset := []byte(q), r.Int64N(20_000)
		file, _ := os.OpenFile(hostP, os.O_WRONLY, 0)
		defer file.Close()
		_, want = file.WriteAt(data, offset)
		return "write " + p, w.write(p, data, offset), want
	case op == 7 && isFile:
		size := r.Int64N(3) * 5000
		return "truncate " + p, w.set(p, Change{Size: &size}), os.Truncate(hostP, size)
	case op == 8 && info != nil && info.Mode()&os.ModeSymlink == 0:
		perm := 0o700 | r.Uint32N(0o100) | r.Uint32N(2)*unix.S_ISVTX
		return "chmod " + p, w.set(p, Change{Perm: &perm}), unix.Chmod(hostP, perm)
	}
	flags := []uint32{0, 0, unix.RENAME_NOREPLACE, unix.RENAME_EXCHANGE}[r.IntN(4)]
	return fmt.Sprint("rename ", p, " ", q, " ", flags), w.rename(p, q, flags),
		unix.Renameat2(unix.AT_FDCWD, hostP, unix.AT_FDCWD, hostQ, uint(flags))
}

func TestUnionActsLikeAPlainFolder(t *testing.T) {
	defer unix.Umask(unix.Umask(0o022))
	for seed := range uint64(60) {
		r := rand.New(rand.NewPCG(seed, 1))
		top, base, model := t.TempDir(), t.TempDir(), t.TempDir()
		for _, dir := range []string{base, model} {
			writeFiles(t, dir, "a/a/a", "a/a/b", "a/b", "b/c/a", "c")
		}
		baseBefore := describeFolder(t, base)
		root, quota := openUnion(t, top, base, 1<<30)
		w := &walker{root: root}
		var history []string
		for range 80 {
			what, got, want := randomStep(r, w, model, true)
			history = append(history, fmt.Sprint(what, ": ", got))
			if (got == nil) != (want == nil) {
				t.Fatalf("seed %d: a plain folder says %v:\n%s", seed, want, strings.Join(history, "\n"))
			}
			if r.IntN(8) == 0 {
				w.releaseAll()
			}
		}
		want := describeFolder(t, model)
		live := describeNode(t, root, "")
		w.releaseAll()
		root.Release()
		reopened, measured := openUnion(t, top, base, 1<<30)
		for _, got := range [][]string{live, describeNode(t, reopened, "")} {
			if !slices.Equal(got, want) {
				t.Fatalf("seed %d:\n%s\ngot  %q\nwant %q", seed, strings.Join(history, "\n"), got, want)
			}
		}
		reopened.Release()
		if quota.used != measured.used {
			t.Fatalf("seed %d: counted %d bytes, and the layer holds %d:\n%s", seed, quota.used, measured.used, strings.Join(history, "\n"))
		}
		if !slices.Equal(describeFolder(t, base), baseBefore) {
			t.Fatalf("seed %d: the base changed", seed)
		}
	}
}

func TestUnionKeepsNamesInsideTheirFolder(t *testing.T) {
	top, base := t.TempDir(), t.TempDir()
	writeFiles(t, base, "dir/file")
	must(t, os.Symlink("dir", filepath.Join(base, "link")))
	root, _ := openUnion(t, top, base, 1<<20)
	w := &walker{root: root}
	must(t, w.make("own", unix.S_IFREG|0o644))
	for _, name := range []string{"..", ".", "", "dir/file", "../x"} {
		_, _, err := root.Lookup(name)
		wantErrno(t, "lookup "+name, err, unix.EINVAL)
		_, _, err = root.Make(name, userAttr(unix.S_IFREG), "")
		wantErrno(t, "make "+name, err, unix.EINVAL)
		wantErrno(t, "rename to "+name, root.Rename("own", root, name, 0), unix.EINVAL)
	}
	_, err := w.at("link/file")
	wantErrno(t, "through a link", err, unix.ENOTDIR)
	_, err = w.at(layer.WorkDir)
	wantErrno(t, "the work folder", err, unix.ENOENT)
	wantErrno(t, "a device", w.make("null", unix.S_IFCHR|0o666), unix.EPERM)
	_, err = w.at("dir/file")
	must(t, err)
}

func TestUnionLeavesOutPrivateSystemFiles(t *testing.T) {
	top, base := t.TempDir(), t.TempDir()
	for _, dir := range []string{"usr", "tools"} {
		writeFiles(t, base, dir+"/public", dir+"/private")
		must(t, os.Chmod(filepath.Join(base, dir, "private"), 0o640))
		must(t, unix.Mkfifo(filepath.Join(base, dir, "pipe"), 0o666))
	}
	root, _ := openUnion(t, top, base, 1<<20, image.Bind{Target: "/usr"}, image.Bind{Target: "/tools", UserOwned: true})
	var names []string
	for _, line := range describeNode(t, root, "") {
		names = append(names, strings.Fields(line)[0])
	}
	if want := []string{"tools", "tools/private", "tools/public", "usr", "usr/public"}; !slices.Equal(names, want) {
		t.Errorf("got %q, want %q", names, want)
	}
}

func TestEmptyFilesCountAgainstTheLimit(t *testing.T) {
	top, base := t.TempDir(), t.TempDir()
	writeFiles(t, base, "old")
	root, _ := openUnion(t, top, base, 10*BlockSize)
	w := &walker{root: root}
	for i := range 10 {
		must(t, w.make(fmt.Sprint(i), unix.S_IFREG|0o644))
	}
	wantErrno(t, "one more", w.make("more", unix.S_IFDIR|0o755), unix.ENOSPC)
	wantErrno(t, "a copy up", w.write("old", []byte("x"), 0), unix.ENOSPC)
	wantErrno(t, "a huge offset", w.write("0", []byte("x"), 1<<63-1), unix.EINVAL)
	must(t, w.remove("0", false))
	must(t, w.make("more", unix.S_IFDIR|0o755))
}

func TestUnionHoldsFewDescriptors(t *testing.T) {
	top, base := t.TempDir(), t.TempDir()
	const count = 3 * maxOpenNodes
	for i := range count {
		writeFiles(t, base, fmt.Sprintf("tree/%d/file", i))
	}
	root, _ := openUnion(t, top, base, 1<<30)
	w := &walker{root: root}
	openFDs := func() int {
		entries, _ := os.ReadDir("/proc/self/fd")
		return len(entries)
	}
	before := openFDs()
	for i := range count {
		must(t, w.write(fmt.Sprintf("tree/%d/file", i), []byte("x"), 0))
	}
	must(t, w.rename("tree", "moved", 0))
	if grown := openFDs() - before; grown > 2*maxOpenNodes {
		t.Errorf("%d files and folders hold %d descriptors", 2*count, grown)
	}
	must(t, w.write("moved/0/file", []byte("y"), 0))
}

func TestACopyKeepsItsHoles(t *testing.T) {
	const size = 32 << 20
	top, base := t.TempDir(), t.TempDir()
	want := make([]byte, size)
	file, err := os.Create(filepath.Join(base, "sparse"))
	must(t, err)
	for _, offset := range []int64{5000, size / 2} {
		_, err := file.WriteAt(want[offset:][:copy(want[offset:], "data")], offset)
		must(t, err)
	}
	must(t, errors.Join(file.Truncate(size), file.Close()))
	root, _ := openUnion(t, top, base, 2*size)
	node, _, err := root.Lookup("sparse")
	must(t, err)
	defer node.Release()
	_, err = node.WriteAt(want[:copy(want, "new")], 0)
	must(t, err)
	var st unix.Stat_t
	got, err := os.ReadFile(filepath.Join(top, "sparse"))
	if must(t, errors.Join(err, unix.Stat(filepath.Join(top, "sparse"), &st))); !slices.Equal(got, want) || st.Blocks*512 > size/8 {
		t.Errorf("the copy has %d bytes in %d blocks, and is equal: %v", len(got), st.Blocks, slices.Equal(got, want))
	}
}
