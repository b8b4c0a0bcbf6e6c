//go:build linux

package fileserver

import (
	"maps"
	"slices"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/lisafs"

	"github.com/paddock-sandbox/paddock/internal/disk"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// xattrMessages are left out for a share, so the kernel refuses them without asking.
func (m *mount) xattrMessages() []lisafs.MID {
	if _, ok := m.root.(disk.XattrNode); !ok {
		return nil
	}
	return []lisafs.MID{lisafs.FGetXattr, lisafs.FSetXattr, lisafs.FListXattr, lisafs.FRemoveXattr}
}

func (f *file) xattrs() (layer.Xattrs, error) {
	if node, ok := f.node.(disk.XattrNode); ok {
		return node.Xattrs()
	}
	return nil, unix.EOPNOTSUPP
}

func (f *file) editXattrs(name string, edit func(layer.Xattrs) error) error {
	if node, ok := f.node.(disk.XattrNode); ok && layer.KeepsXattr(name) && name != layer.Capability {
		return node.EditXattrs(edit)
	}
	return unix.EOPNOTSUPP
}

func (f *file) GetXattr(name string, size uint32, buffer func(uint32) []byte) (uint16, error) {
	xattrs, err := f.xattrs()
	switch value, has := xattrs[name]; {
	case err != nil:
		return 0, err
	case !has:
		return 0, unix.ENODATA
	case size != 0 && len(value) > int(size):
		return 0, unix.ERANGE
	default:
		return uint16(copy(buffer(uint32(len(value))), value)), nil
	}
}

func (f *file) ListXattr(uint64) (lisafs.StringArray, error) {
	xattrs, err := f.xattrs()
	return slices.Sorted(maps.Keys(xattrs)), err
}

func (f *file) SetXattr(name, value string, flags uint32) error {
	return f.editXattrs(name, func(xattrs layer.Xattrs) error {
		switch _, has := xattrs[name]; {
		case has && flags&unix.XATTR_CREATE != 0:
			return unix.EEXIST
		case !has && flags&unix.XATTR_REPLACE != 0:
			return unix.ENODATA
		}
		xattrs[name] = value
		return nil
	})
}

func (f *file) RemoveXattr(name string) error {
	return f.editXattrs(name, func(xattrs layer.Xattrs) error {
		if _, has := xattrs[name]; !has {
			return unix.ENODATA
		}
		delete(xattrs, name)
		return nil
	})
}
