//go:build linux

package layer

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	xattrsName = "user.paddock.xattrs"
	// MaxXattrBytes bounds a file's attributes together, so that they fit one block of ext4.
	MaxXattrBytes = 3500
	// Capability is the attribute that gives a program privileges.
	Capability = "security.capability"
)

// Xattrs are a file's extended attributes as the guest sees them. They are kept
// inside one attribute of the host file, where none of them means anything.
type Xattrs map[string]string

// KeepsXattr reports whether a layer holds attributes of this name.
func KeepsXattr(name string) bool { return name == Capability || strings.HasPrefix(name, "user.") }

// SetXattrs replaces the guest's attributes of the open file or folder fd.
func SetXattrs(fd int, xattrs Xattrs) error {
	var data []byte
	for _, name := range slices.Sorted(maps.Keys(xattrs)) {
		for _, text := range []string{name, xattrs[name]} {
			data = append(binary.AppendUvarint(data, uint64(len(text))), text...)
		}
	}
	if len(data) > MaxXattrBytes {
		return unix.ENOSPC
	}
	if len(data) > 0 {
		return unix.Fsetxattr(fd, xattrsName, data, 0)
	}
	if err := unix.Fremovexattr(fd, xattrsName); !errors.Is(err, unix.ENODATA) {
		return err
	}
	return nil
}

// GetXattrs returns what SetXattrs recorded on fd, or nil.
func GetXattrs(fd int) (Xattrs, error) {
	var buf [MaxXattrBytes]byte
	n, err := unix.Fgetxattr(fd, xattrsName, buf[:])
	if errors.Is(err, unix.ENODATA) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	xattrs := Xattrs{}
	for data := buf[:n]; len(data) > 0; {
		var pair [2]string
		for i := range pair {
			length, width := binary.Uvarint(data)
			if width <= 0 || length > uint64(len(data)-width) {
				return nil, unix.EUCLEAN
			}
			pair[i], data = string(data[width:][:length]), data[width:][length:]
		}
		xattrs[pair[0]] = pair[1]
	}
	return xattrs, nil
}

// Xattrs returns an entry's attributes. Links and the files of plain folders have none.
func (d *Dir) Xattrs(entry Entry) (Xattrs, error) {
	if entry.IsSymlink() || d.sources[entry.Level].Plain {
		return nil, nil
	}
	fd, err := d.OpenFD(entry, unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(fd) }()
	return GetXattrs(fd)
}
