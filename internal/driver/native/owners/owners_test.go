//go:build linux

package owners

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantAttrs(t *testing.T, dir string, want map[string]layer.Attr) {
	t.Helper()
	stored, err := layer.Open(layer.Source{Path: dir, Owner: api.DefaultUID})
	must(t, err)
	defer stored.Close()
	for name, attr := range want {
		entry, err := stored.Lookup(name)
		if err != nil || entry.Attr != attr {
			t.Errorf("%s is %+v (%v), and not %+v", name, entry.Attr, err, attr)
		}
		if int(entry.Host.Uid) != os.Geteuid() || entry.Host.Mode&unix.S_ISUID != 0 || entry.Host.Mode&0o600 != 0o600 {
			t.Errorf("on the host, %s is %d's, with mode %o", name, entry.Host.Uid, entry.Host.Mode)
		}
	}
}

func TestALayerComesBackAsItWas(t *testing.T) {
	// The default user is not the layer's default owner, as on an image with a USER of its own.
	m := Map{User: layer.Owner{UID: 7, GID: 8}, Self: layer.Owner{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())}}
	files := map[string]layer.Attr{
		"closed": {UID: 7, GID: 8, Mode: unix.S_IFREG},
		"folder": {UID: 7, GID: 8, Mode: unix.S_IFDIR | 0o500},
		"link":   {UID: 7, GID: 8, Mode: unix.S_IFLNK | 0o777},
	}
	if os.Geteuid() == 0 { // only root can give files away
		m.Many, m.Base = true, layer.Owner{UID: 3_000_000, GID: 4_000_000}
		files["sudo"] = layer.Attr{Mode: unix.S_IFREG | 0o4755}
		files["plain"] = layer.Attr{UID: api.DefaultUID, GID: api.DefaultUID, Mode: unix.S_IFREG | 0o644}
	}
	path := filepath.Join(t.TempDir(), "top")
	must(t, os.Mkdir(path, 0o700))
	top, err := unix.Open(path, dirFlags, 0)
	must(t, err)
	defer closeFD(top)
	for name, attr := range files {
		fd, err := layer.Make(top, name, attr, "target", api.DefaultUID)
		must(t, err, unix.Close(fd))
	}
	if m.Many {
		must(t, unix.Linkat(top, "plain", top, "twin", 0))
		files["twin"] = files["plain"]
	}

	must(t, m.Enliven(top))
	for name, attr := range files {
		var st unix.Stat_t
		if must(t, unix.Fstatat(top, name, &st, unix.AT_SYMLINK_NOFOLLOW)); m.guest(&st) != attr {
			t.Errorf("live, %s is %+v, and not %+v", name, m.guest(&st), attr)
		}
	}
	if m.Many {
		copied := filepath.Join(t.TempDir(), "copy")
		must(t, Job{Op: Copy, Map: m, Source: path, Target: copied}.Do())
		wantAttrs(t, copied, files)
	}

	// A guest can write the attribute itself, and nonsense there must not make the layer unreadable.
	forged := filepath.Join(path, "forged")
	must(t, os.WriteFile(forged, nil, 0o600), unix.Setxattr(forged, "user.paddock.stat", []byte("nonsense"), 0))
	files["forged"] = layer.Attr{UID: 7, GID: 8, Mode: unix.S_IFREG | 0o600}
	must(t, Job{Op: Store, Map: m, Source: path}.Do())
	wantAttrs(t, path, files)
}

func TestACopyKeepsHoles(t *testing.T) {
	const size = 1 << 30
	source, target := t.TempDir(), filepath.Join(t.TempDir(), "copy")
	file, err := os.Create(filepath.Join(source, "sparse"))
	must(t, err)
	_, err = file.WriteAt([]byte("middle"), size/2)
	must(t, err, file.Truncate(size), file.Close(), Job{Op: Copy, Source: source, Target: target}.Do())

	file, err = os.Open(filepath.Join(target, "sparse"))
	must(t, err)
	defer file.Close()
	var st unix.Stat_t
	middle := make([]byte, 6)
	_, err = file.ReadAt(middle, size/2)
	if must(t, err, unix.Fstat(int(file.Fd()), &st)); string(middle) != "middle" || st.Size != size || st.Blocks*512 > 8<<20 {
		t.Errorf("the copy has %q, %d bytes and %d blocks", middle, st.Size, st.Blocks)
	}
}
