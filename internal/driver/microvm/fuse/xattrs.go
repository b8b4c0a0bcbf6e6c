//go:build linux

package fuse

import (
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/disk"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// xattrs are none for a file that cannot have any.
func (s *Server) xattrs(in *inode) (layer.Xattrs, error) {
	if in.Unstored != nil {
		return nil, nil
	}
	node, err := s.resolve(in)
	if node, ok := node.(disk.XattrNode); ok {
		return node.Xattrs()
	}
	return nil, err
}

// sized answers a request that asks for the size alone if it has no room.
func (r *reply) sized(room uint32, value string) error {
	switch {
	case room == 0:
		r.u64(uint64(len(value)))
	case len(value) > int(room):
		return unix.ERANGE
	default:
		*r = append(*r, value...)
	}
	return nil
}

func (s *Server) getxattr(in *inode, r *request, out *reply) error {
	room, attribute := uint32(r.u64()), r.text()
	if !layer.KeepsXattr(attribute) {
		return unix.EOPNOTSUPP
	}
	xattrs, err := s.xattrs(in)
	if err != nil {
		return err
	}
	value, has := xattrs[attribute]
	if !has {
		return unix.ENODATA
	}
	return out.sized(room, value)
}

func (s *Server) listxattr(in *inode, r *request, out *reply) error {
	xattrs, err := s.xattrs(in)
	if err != nil {
		return err
	}
	var list []byte
	for _, attribute := range slices.Sorted(maps.Keys(xattrs)) {
		list = append(append(list, attribute...), 0)
	}
	return out.sized(r.u32(), string(list))
}

func (s *Server) editXattrs(in *inode, attribute string, edit func(layer.Xattrs) error) error {
	node, err := s.resolve(in)
	if err != nil {
		return err
	}
	if node, ok := node.(disk.XattrNode); ok && layer.KeepsXattr(attribute) {
		return node.EditXattrs(edit)
	}
	return unix.EOPNOTSUPP
}

func (s *Server) setxattr(in *inode, r *request, _ *reply) error {
	_, flags, attribute := r.u32(), r.u32(), r.text()
	if attribute == layer.Capability { // as on gVisor's disk, only an image has any
		return unix.EOPNOTSUPP
	}
	return s.editXattrs(in, attribute, func(xattrs layer.Xattrs) error {
		switch _, has := xattrs[attribute]; {
		case has && flags&unix.XATTR_CREATE != 0:
			return unix.EEXIST
		case !has && flags&unix.XATTR_REPLACE != 0:
			return unix.ENODATA
		}
		xattrs[attribute] = string(r.rest)
		return nil
	})
}

func (s *Server) removexattr(in *inode, r *request, _ *reply) error {
	attribute := r.text()
	return s.editXattrs(in, attribute, func(xattrs layer.Xattrs) error {
		if _, has := xattrs[attribute]; !has {
			return unix.ENODATA
		}
		delete(xattrs, attribute)
		return nil
	})
}
