//go:build linux

// Package layer is the format of a sandbox's disk: a stack of host folders, of
// which each holds what changed since the ones below.
//
// A layer is laid out like the upper folder of an overlayfs mounted with
// userxattr. A character device 0:0 (a whiteout) deletes a name, and a folder
// marked opaque hides the folders below it.
//
// Every file belongs to the one host user who runs Paddock, who can always read
// and remove it, and none has a set-id bit. Where the guest's view differs from
// the file's own mode and the layer's default owner, an extended attribute
// holds it. Symbolic links cannot carry one, so a link of another owner is a
// regular file that holds the target.
package layer

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	attrName   = "user.paddock.stat"
	opaqueName = "user.overlay.opaque"
)

// Attr is a file's owner, type and permissions as the guest sees them.
type Attr struct {
	UID, GID uint32
	Mode     uint32 // as in st_mode
}

// Type is the S_IFMT part of the mode.
func (a Attr) Type() uint32 { return a.Mode & unix.S_IFMT }

// IsDir reports whether the file is a folder.
func (a Attr) IsDir() bool { return a.Type() == unix.S_IFDIR }

// IsRegular reports whether the file is a regular file.
func (a Attr) IsRegular() bool { return a.Type() == unix.S_IFREG }

// IsSymlink reports whether the file is a symbolic link.
func (a Attr) IsSymlink() bool { return a.Type() == unix.S_IFLNK }

// HostPerm is the permissions of the host file that stands for a.
func (a Attr) HostPerm() uint32 {
	if a.IsDir() {
		return a.Mode&0o777 | 0o700
	}
	return a.Mode&0o777 | 0o600
}

// IsPlain reports whether a needs no attribute in a layer with the given default owner.
func (a Attr) IsPlain(owner uint32) bool {
	return a.UID == owner && a.GID == owner && a.Mode&0o7777 == a.HostPerm()
}

// SetAttr records a on the open file or folder fd, in a layer with the given default owner.
func SetAttr(fd int, a Attr, owner uint32) error {
	if err := unix.Fchmod(fd, a.HostPerm()); err != nil {
		return err
	}
	if !a.IsPlain(owner) || a.IsSymlink() {
		return unix.Fsetxattr(fd, attrName, fmt.Appendf(nil, "%d:%d:%o", a.UID, a.GID, a.Mode), 0)
	}
	if err := unix.Fremovexattr(fd, attrName); !errors.Is(err, unix.ENODATA) {
		return err
	}
	return nil
}

// GetAttr returns what SetAttr recorded on fd, whose status is st.
func GetAttr(fd int, st *unix.Stat_t, owner uint32) (Attr, error) {
	var buf [40]byte
	n, err := unix.Fgetxattr(fd, attrName, buf[:])
	if errors.Is(err, unix.ENODATA) {
		return Attr{UID: owner, GID: owner, Mode: st.Mode}, nil
	}
	if err != nil {
		return Attr{}, err
	}
	attr, ok := parseAttr(string(buf[:n]))
	hostType := st.Mode & unix.S_IFMT
	if !ok || attr.Type() != hostType && (!attr.IsSymlink() || hostType != unix.S_IFREG) {
		return Attr{}, unix.EUCLEAN
	}
	return attr, nil
}

func parseAttr(text string) (Attr, bool) {
	uidText, rest, _ := strings.Cut(text, ":")
	gidText, modeText, _ := strings.Cut(rest, ":")
	uid, uidErr := strconv.ParseUint(uidText, 10, 32)
	gid, gidErr := strconv.ParseUint(gidText, 10, 32)
	mode, modeErr := strconv.ParseUint(modeText, 8, 16)
	return Attr{UID: uint32(uid), GID: uint32(gid), Mode: uint32(mode)}, errors.Join(uidErr, gidErr, modeErr) == nil
}

// Make creates a regular file, a folder or a link to target in the folder dirfd,
// by a's type, and returns a descriptor of it. A file's can write.
func Make(dirfd int, name string, a Attr, target string, owner uint32) (fd int, err error) {
	switch {
	case a.IsSymlink() && a.UID == owner && a.GID == owner:
		if err := unix.Symlinkat(target, dirfd, name); err != nil {
			return -1, err
		}
		return unix.Openat(dirfd, name, unix.O_PATH|fileFlags, 0)
	case a.IsDir():
		if err := unix.Mkdirat(dirfd, name, 0o700); err != nil {
			return -1, err
		}
		fd, err = unix.Openat(dirfd, name, dirFlags, 0)
	case a.IsRegular(), a.IsSymlink():
		fd, err = unix.Openat(dirfd, name, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL|fileFlags, 0o600)
	default:
		return -1, unix.EPERM
	}
	if err != nil {
		return -1, err
	}
	if a.IsSymlink() {
		_, err = unix.Write(fd, []byte(target))
	}
	if err == nil {
		err = SetAttr(fd, a, owner)
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// ReadlinkFD returns the target of a symbolic link in either of its forms.
func ReadlinkFD(fd int) (string, error) {
	buf := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(fd, "", buf)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EINVAL) {
		n, err = unix.Pread(fd, buf, 0)
	}
	return string(buf[:max(n, 0)]), err
}

// Whiteout deletes name, as the layers below have it, from the folder dirfd.
func Whiteout(dirfd int, name string) error {
	return unix.Mknodat(dirfd, name, unix.S_IFCHR, 0)
}

// IsWhiteout reports whether st is the status of a whiteout.
func IsWhiteout(st *unix.Stat_t) bool {
	return st.Mode&unix.S_IFMT == unix.S_IFCHR && st.Rdev == 0
}

// SetOpaque makes the open folder fd hide the folders below it.
func SetOpaque(fd int) error {
	return unix.Fsetxattr(fd, opaqueName, []byte("y"), 0)
}

// IsOpaque reports whether the open folder fd hides the folders below it.
func IsOpaque(fd int) bool {
	var buf [1]byte
	n, err := unix.Fgetxattr(fd, opaqueName, buf[:])
	return err == nil && n == 1 && buf[0] == 'y'
}
