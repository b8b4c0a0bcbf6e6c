//go:build linux

package layer

import (
	"errors"
	"maps"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// On the host's kernel, a guest can write these attributes itself.
func FuzzAttributes(f *testing.F) {
	f.Add([]byte("7:8:104755"))
	f.Add([]byte("\x06user.a\x01b\x06user.c\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := os.Create(t.TempDir() + "/file")
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		fd, st := int(file.Fd()), &unix.Stat_t{}
		if errors.Join(unix.Fsetxattr(fd, attrName, data, 0), unix.Fsetxattr(fd, xattrsName, data, 0), unix.Fstat(fd, st)) != nil {
			t.Skip("it is too long for the file system")
		}
		if attr, err := GetAttr(fd, st, 0); err == nil {
			err = errors.Join(SetAttr(fd, attr, 0), unix.Fstat(fd, st))
			if again, _ := GetAttr(fd, st, 0); err != nil || again != attr || !attr.IsRegular() && !attr.IsSymlink() || st.Mode&0o7000 != 0 {
				t.Fatalf("%+v came back as %+v, on a file of mode %o: %v", attr, again, st.Mode, err)
			}
		}
		if xattrs, err := GetXattrs(fd); err == nil {
			err = SetXattrs(fd, xattrs)
			if again, _ := GetXattrs(fd); err != nil || !maps.Equal(again, xattrs) {
				t.Fatalf("%q came back as %q: %v", xattrs, again, err)
			}
		}
	})
}
