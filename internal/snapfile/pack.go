//go:build linux

package snapfile

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

const openFlags = unix.O_NOFOLLOW | unix.O_CLOEXEC | unix.O_NONBLOCK | unix.O_NOCTTY

// packer writes one layer.
type packer struct {
	*Writer
	owner uint32
	links map[uint64]uint64 // by inode
}

// Layer writes a folder in the format of package layer, which nothing may be changing.
func (w *Writer) Layer(source layer.Source) error {
	top, err := os.Open(source.Path)
	if err != nil {
		return err
	}
	defer top.Close()
	p := packer{Writer: w, owner: source.Owner, links: map[uint64]uint64{}}
	return p.entry(int(top.Fd()), ".", 0)
}

func (p packer) entry(dirfd int, name string, depth int) error {
	var st unix.Stat_t
	if err := unix.Fstatat(dirfd, name, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return fmt.Errorf("reading %q: %w", name, err)
	}
	n := node{Name: api.Text(name)}
	switch kind := st.Mode & unix.S_IFMT; {
	case layer.IsWhiteout(&st):
		n.Type = typeWhiteout
		return p.Value(n)
	case kind != unix.S_IFREG && kind != unix.S_IFDIR && kind != unix.S_IFLNK:
		return nil // no part of the guest's disk
	case p.links[st.Ino] != 0:
		n.Type, n.Link = typeHardLink, p.links[st.Ino]
		return p.Value(n)
	case kind != unix.S_IFDIR && st.Nlink > 1:
		n.Link = uint64(len(p.links) + 1)
		p.links[st.Ino] = n.Link
	}
	file, attr, err := p.open(dirfd, name, &st)
	if err != nil {
		return fmt.Errorf("reading %q: %w", name, err)
	}
	defer file.Close()
	n.UID, n.GID, n.Perm = attr.UID, attr.GID, attr.Mode&0o7777
	n.Seconds, n.Nanos = st.Mtim.Unix()
	if !attr.IsSymlink() {
		xattrs, err := layer.GetXattrs(int(file.Fd()))
		if err != nil {
			return fmt.Errorf("reading %q: %w", name, err)
		}
		for _, key := range slices.Sorted(maps.Keys(xattrs)) {
			n.Xattrs = append(n.Xattrs, xattr{api.Text(key), api.Text(xattrs[key])})
		}
	}
	switch {
	case attr.IsDir():
		return p.folder(int(file.Fd()), n, depth)
	case attr.IsSymlink():
		target, err := layer.ReadlinkFD(int(file.Fd()))
		n.Type, n.Target = typeSymlink, api.Text(target)
		return errors.Join(err, p.Value(n))
	}
	n.Type = typeFile
	if err := p.Value(n); err != nil {
		return err
	}
	return p.content(file)
}

func (p packer) open(dirfd int, name string, st *unix.Stat_t) (*os.File, layer.Attr, error) {
	attr := layer.Attr{UID: p.owner, GID: p.owner, Mode: st.Mode}
	access := unix.O_RDONLY
	if attr.IsSymlink() {
		access = unix.O_PATH
	}
	fd, err := unix.Openat(dirfd, name, access|openFlags, 0)
	if err != nil {
		return nil, attr, err
	}
	if !attr.IsSymlink() {
		if attr, err = layer.GetAttr(fd, st, p.owner); err != nil {
			return nil, attr, errors.Join(err, unix.Close(fd))
		}
	}
	return os.NewFile(uintptr(fd), name), attr, nil
}

func (p packer) folder(fd int, n node, depth int) error {
	if depth > maxDepth {
		return api.Errorf(api.Exhausted, "the snapshot has folders more than %d deep", maxDepth)
	}
	n.Type, n.Opaque = typeFolder, layer.IsOpaque(fd)
	names, err := layer.Names(fd)
	if err = errors.Join(err, p.Value(n)); err != nil {
		return err
	}
	slices.Sort(names)
	for _, name := range names {
		if depth == 0 && name == layer.WorkDir {
			continue
		}
		if err := p.entry(fd, name, depth+1); err != nil {
			return err
		}
	}
	return p.Value(node{Type: typeEnd})
}
