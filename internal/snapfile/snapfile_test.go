//go:build linux

package snapfile

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, items func(*Writer)) []byte {
	var file bytes.Buffer
	w, err := NewWriter(t.Context(), &file)
	must(t, err)
	items(w)
	must(t, w.Finish())
	return file.Bytes()
}

func unpack(t *testing.T, file []byte, dir string) error {
	r, err := NewReader(t.Context(), bytes.NewReader(file), 32<<20)
	if err != nil {
		return err
	}
	defer r.Close()
	if err := r.Layer(layer.Source{Path: dir, Owner: api.DefaultUID}); err != nil {
		return err
	}
	return r.Finish()
}

// sampleLayer has one of everything that a layer can hold.
func sampleLayer(t *testing.T) string {
	dir := t.TempDir()
	add := func(path string, attr layer.Attr, target string) *os.File {
		fd, err := layer.Make(unix.AT_FDCWD, filepath.Join(dir, path), attr, target, api.DefaultUID)
		must(t, err)
		file := os.NewFile(uintptr(fd), path)
		t.Cleanup(func() { file.Close() })
		return file
	}
	user := func(mode uint32) layer.Attr { return layer.Attr{UID: api.DefaultUID, GID: api.DefaultUID, Mode: mode} }
	must(t, layer.SetOpaque(int(add("opaque", layer.Attr{Mode: unix.S_IFDIR | 0o1500}, "").Fd())))
	_, err := add("opaque/odd\xff\nname", layer.Attr{UID: 7, GID: 8, Mode: unix.S_IFREG | 0o4111}, "").WriteString("set-id")
	must(t, err)
	sparse := add("sparse", user(unix.S_IFREG|0o644), "")
	_, err = sparse.WriteAt([]byte("middle"), 1<<20)
	must(t, err)
	must(t, sparse.Truncate(1<<40))
	must(t, layer.SetXattrs(int(add("empty", user(unix.S_IFREG|0o600), "").Fd()), layer.Xattrs{layer.Capability: "\x01\xff"}))
	add("link", user(unix.S_IFLNK|0o777), "/etc/passwd")
	add("roots-link", layer.Attr{Mode: unix.S_IFLNK | 0o777}, "../up")
	must(t, os.Link(filepath.Join(dir, "opaque/odd\xff\nname"), filepath.Join(dir, "twin")))
	must(t, os.Link(filepath.Join(dir, "link"), filepath.Join(dir, "link-twin")))
	must(t, layer.Whiteout(unix.AT_FDCWD, filepath.Join(dir, "gone")))
	// With the clock's times, each run would pack other bytes, and so damage others.
	moment := unix.Timespec{Sec: 1_700_000_000, Nsec: 123_456_789}
	must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		moment.Sec++
		return unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{moment, moment}, unix.AT_SYMLINK_NOFOLLOW)
	}))
	return dir
}

// listing describes a tree as the host has it, without this package's help.
func listing(t *testing.T, dir string) (lines string) {
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
		var st unix.Stat_t
		must(t, unix.Lstat(path, &st))
		if layer.IsWhiteout(&st) {
			st.Mtim = unix.Timespec{}
		}
		target, _ := os.Readlink(path)
		lines += fmt.Sprintf("%q %o %d %v %q", strings.TrimPrefix(path, dir), st.Mode, st.Nlink, st.Mtim, target)
		data := make([]byte, 2<<20)
		for _, name := range []string{"user.paddock.stat", "user.overlay.opaque", "user.paddock.xattrs"} {
			n, _ := unix.Lgetxattr(path, name, data[:100])
			lines += " " + string(data[:max(n, 0)])
		}
		if entry.Type().IsRegular() {
			file, err := os.Open(path)
			must(t, err)
			defer file.Close()
			n, _ := file.Read(data)
			lines += fmt.Sprintf(" %d %q at %d", st.Size, bytes.Trim(data[:n], "\x00"), n-len(bytes.TrimLeft(data[:n], "\x00")))
		}
		lines += "\n"
		return nil
	}))
	return lines
}

func packed(t *testing.T, dir string) []byte {
	return write(t, func(w *Writer) { must(t, w.Layer(layer.Source{Path: dir, Owner: api.DefaultUID})) })
}

func TestALayerComesBackTheSame(t *testing.T) {
	from, to := sampleLayer(t), filepath.Join(t.TempDir(), "layer")
	must(t, unpack(t, packed(t, from), to))
	if got, want := listing(t, to), listing(t, from); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestDamageIsNamed(t *testing.T) {
	sample := sampleLayer(t)
	whole, scratch := packed(t, sample), t.TempDir()
	for i := 1; i < len(whole); i += 3 {
		if err := unpack(t, whole[:i], filepath.Join(scratch, fmt.Sprint("cut", i))); err == nil || !strings.Contains(err.Error(), "cut short") {
			t.Errorf("cut at %d of %d: %v", i, len(whole), err)
		}
		flipped, to := bytes.Clone(whole), filepath.Join(scratch, fmt.Sprint("flip", i))
		flipped[i] ^= 4
		// A few bits of a zstd frame's header mean nothing.
		if err := unpack(t, flipped, to); api.IsKind(err, api.Internal) || err == nil && listing(t, to) != listing(t, sample) {
			t.Errorf("a flipped bit at %d: %v", i, err)
		}
	}
	if err := unpack(t, append(whole, whole[len(magic)+4:]...), filepath.Join(scratch, "long")); !api.IsKind(err, api.Invalid) {
		t.Errorf("more after the end: %v", err)
	}
}

func TestHostileLayers(t *testing.T) {
	outside := t.TempDir()
	folder, end := func(name api.Text) node { return node{Type: typeFolder, Name: name} }, node{Type: typeEnd}
	escape := node{Type: typeSymlink, Name: "a", UID: api.DefaultUID, GID: api.DefaultUID, Target: api.Text(outside)}
	var deep, many []node
	for i := range 10000 {
		deep, many = append(deep, folder("d")), append(many, node{Type: typeWhiteout, Name: api.Text(fmt.Sprint(i))})
	}
	for name, c := range map[string]struct {
		nodes []node
		want  api.Kind
	}{
		"control":            {[]node{escape, folder("b"), end}, ""},
		"parent":             {[]node{folder(".."), folder("x"), end, end}, api.Invalid},
		"absolute":           {[]node{folder(api.Text(outside + "/x")), end}, api.Invalid},
		"through a link":     {[]node{escape, folder("a/x"), end}, api.Invalid},
		"folder over a link": {[]node{escape, folder("a"), folder("x"), end, end}, api.Invalid},
		"file over a link":   {[]node{escape, {Type: typeFile, Name: "a"}}, api.Invalid},
		"link to nothing":    {[]node{{Type: typeHardLink, Name: "a", Link: 1}}, api.Invalid},
		"device":             {[]node{{Type: "device", Name: "a", Perm: unix.S_IFBLK}}, api.Invalid},
		"work folder":        {[]node{folder(layer.WorkDir), end}, api.Invalid},
		"too deep":           {deep, api.Invalid},
		"too many":           {many, api.Exhausted},
	} {
		file := write(t, func(w *Writer) {
			for _, n := range append(append([]node{folder("")}, c.nodes...), end) {
				must(t, w.Value(n))
			}
		})
		to := filepath.Join(t.TempDir(), "layer")
		if err := unpack(t, file, to); (err != nil || c.want != "") && !api.IsKind(err, c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
		must(t, layer.RemoveAll(to))
	}
	if written, _ := os.ReadDir(outside); len(written) > 0 {
		t.Errorf("written outside: %v", written)
	}
}

func TestABombIsStopped(t *testing.T) {
	from := t.TempDir()
	must(t, os.WriteFile(filepath.Join(from, "bomb"), bytes.Repeat([]byte{1}, 40<<20), 0o600))
	to := filepath.Join(t.TempDir(), "layer")
	err := unpack(t, packed(t, from), to)
	if info, _ := os.Stat(filepath.Join(to, "bomb")); !api.IsKind(err, api.Exhausted) || info.Size() > 32<<20 {
		t.Errorf("got %v, and %d bytes", err, info.Size())
	}
}
