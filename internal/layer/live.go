//go:build linux

package layer

import (
	"errors"

	"golang.org/x/sys/unix"
)

// What follows is for drivers that hand layers to the host's own overlayfs.

// Descend is OpenDir for a folder that no source need have. It also reports
// whether something below the last source would show through there.
func (d *Dir) Descend(name string) (child *Dir, reachesBottom bool, err error) {
	return d.descend(name)
}

// HasAttr reports whether the open file or folder fd records an owner or mode.
func HasAttr(fd int) bool {
	_, err := unix.Fgetxattr(fd, attrName, nil)
	return err == nil
}

// ForgetAttr removes that record.
func ForgetAttr(fd int) error {
	if err := unix.Fremovexattr(fd, attrName); !errors.Is(err, unix.ENODATA) {
		return err
	}
	return nil
}
