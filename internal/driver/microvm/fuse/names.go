//go:build linux

package fuse

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/disk"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// find returns dir's entry of this name, for a reply to refer to.
func (s *Server) find(dir *inode, as string) (*inode, disk.Stat, error) {
	if in := dir.children[as]; in != nil && (in.Unstored != nil || dir.ID == rootID) {
		stat, err := s.stat(in)
		return in, stat, err
	}
	parent, err := s.withRoom(dir)
	if err != nil {
		return nil, disk.Stat{}, err
	}
	node, stat, err := parent.Lookup(as)
	if errors.Is(err, unix.ENOENT) {
		s.unname(dir, as)
	}
	if err != nil {
		return nil, stat, err
	}
	return s.enter(dir, as, node, stat)
}

// withRoom is resolve, for a folder that is about to yield an inode.
func (s *Server) withRoom(dir *inode) (disk.Node, error) {
	switch {
	case dir.Kind != unix.S_IFDIR:
		return nil, unix.ENOTDIR
	case len(s.inodes) >= maxInodes:
		return nil, unix.ENFILE
	}
	return s.resolve(dir)
}

func (s *Server) lookup(dir *inode, r *request, out *reply) error {
	as := r.text()
	if len(as) > unix.NAME_MAX {
		return unix.ENAMETOOLONG
	}
	in, stat, err := s.find(dir, as)
	switch {
	case err == nil:
		out.entry(in, stat)
	case errors.Is(err, unix.ENOENT) && !dir.isLive(): // an entry with no inode is remembered
		out.u64(0, 0, dir.cacheSeconds())
		out.zeros(entrySize - 24)
		return nil
	}
	return err
}

// make adds a file of any kind, and replies with its entry.
func (s *Server) make(dir *inode, r *request, as string, mode, device uint32, target string, out *reply) (*inode, error) {
	parent, err := s.withRoom(dir)
	if err != nil {
		return nil, err
	}
	above, err := parent.Stat()
	if err != nil {
		return nil, err
	}
	attr := layer.Attr{UID: r.uid, GID: r.gid, Mode: mode & (unix.S_IFMT | 0o7777)}
	if above.Mode&unix.S_ISGID != 0 {
		if attr.GID = above.GID; attr.IsDir() {
			attr.Mode |= unix.S_ISGID
		}
	}
	var in *inode
	var stat disk.Stat
	switch other := dir.children[as]; {
	case other != nil && other.Unstored != nil:
		return nil, unix.EEXIST
	case attr.IsRegular(), attr.IsDir(), attr.IsSymlink():
		var node disk.Node
		if node, stat, err = parent.Make(as, attr, target); err == nil {
			s.unname(dir, as) // whatever had the name went behind the kernel's back
			in, stat, err = s.enter(dir, as, node, stat)
		}
	case !layer.ValidName(as):
		err = unix.EINVAL
	default:
		const unstoredInoBit = 1 << 63
		now := unix.NsecToTimespec(time.Now().UnixNano())
		stat = disk.Stat{Attr: attr, Ino: unstoredInoBit | s.newID(), Atime: now, Mtime: now, Ctime: now}
		in = s.add(dir.Tree, stat)
		in.Unstored, in.Device = new(stat), device
		s.name(in, dir, as)
		stat.Links = 1
	}
	if err == nil {
		out.entry(in, stat)
	}
	return in, err
}

func (s *Server) mknod(dir *inode, r *request, out *reply) error {
	mode, device, _ := r.u32(), r.u32(), r.u64()
	_, err := s.make(dir, r, r.text(), mode, device, "", out)
	return err
}

func (s *Server) mkdir(dir *inode, r *request, out *reply) error {
	mode, _ := r.u32(), r.u32()
	_, err := s.make(dir, r, r.text(), unix.S_IFDIR|mode&0o7777, 0, "", out)
	return err
}

func (s *Server) symlink(dir *inode, r *request, out *reply) error {
	as, target := r.text(), r.text()
	if len(target) >= unix.PathMax {
		return unix.ENAMETOOLONG
	}
	_, err := s.make(dir, r, as, unix.S_IFLNK|0o777, 0, target, out)
	return err
}

func (s *Server) create(dir *inode, r *request, out *reply) error {
	flags, mode, _ := r.u32(), r.u32(), r.u64()
	in, err := s.make(dir, r, r.text(), unix.S_IFREG|mode&0o7777, 0, "", out)
	if errors.Is(err, unix.EEXIST) && flags&unix.O_EXCL == 0 {
		return unix.ESTALE // the host has just made it
	}
	if err == nil {
		in.Written = true
		s.opened(in, out)
	}
	return err
}

func (s *Server) link(dir *inode, r *request, out *reply) error {
	in, as := s.inodes[r.u64()], r.text()
	parent, err := s.withRoom(dir)
	switch other := dir.children[as]; {
	case err != nil:
		return err
	case in == nil || in.Kind == unix.S_IFDIR || in.isTreeRoot() || in.Tree != dir.Tree || !layer.ValidName(as):
		return unix.EPERM
	case other != nil && other.Unstored != nil:
		return unix.EEXIST
	case in.Unstored != nil && len(in.Names) >= maxUnstoredNames:
		return unix.EMLINK
	}
	if in.Unstored == nil {
		source, err := s.resolve(in)
		if err != nil {
			return err
		}
		node, _, err := parent.Link(source, as)
		if err != nil {
			return err
		}
		node.Release()
		s.noteLinked(in)
	}
	if dir.children[as] != in {
		s.name(in, dir, as)
	}
	stat, err := s.stat(in)
	if err == nil {
		out.entry(in, stat)
	}
	return err
}

// prepareRemoval finds the node of a file that may be about to lose its last name.
func (s *Server) prepareRemoval(in *inode) error {
	if in == nil || in.Unstored != nil {
		return nil
	}
	for _, child := range in.children {
		if child.Unstored != nil {
			return unix.ENOTEMPTY
		}
	}
	_, _ = s.resolve(in) // if that fails, so will its next use
	return nil
}

func (s *Server) remove(dir *inode, as string, isDir bool) error {
	parent, err := s.resolve(dir)
	if err != nil {
		return err
	}
	if in := dir.children[as]; in == nil || in.Unstored == nil {
		if err = s.prepareRemoval(in); err == nil {
			err = parent.Remove(as, isDir)
		}
	}
	if err == nil {
		s.unname(dir, as)
	}
	return err
}

func (s *Server) rename(dir *inode, destID uint64, flags uint32, r *request) error {
	from, to, dest := r.text(), r.text(), s.inodes[destID]
	if dest == nil || dest.Kind != unix.S_IFDIR || dest.Tree != dir.Tree || !layer.ValidName(to) {
		return unix.EINVAL
	}
	moved, replaced := dir.children[from], dest.children[to]
	if moved == nil {
		return unix.ESTALE
	}
	if moved == replaced {
		return nil
	}
	if err := s.moveStored(dir, from, dest, to, flags); err != nil {
		return err
	}
	source, target := name{dir.ID, from}, name{dest.ID, to}
	if dest.children == nil {
		dest.children = map[string]*inode{}
	}
	delete(dir.children, from)
	dest.children[to], moved.Names[slices.Index(moved.Names, source)] = moved, target
	switch {
	case replaced != nil && flags == unix.RENAME_EXCHANGE:
		dir.children[from], replaced.Names[slices.Index(replaced.Names, target)] = replaced, source
	case replaced != nil:
		s.loseName(replaced, target)
	}
	s.collect(dir)
	return nil
}

// moveStored does the part of a rename that concerns the tree.
func (s *Server) moveStored(dir *inode, from string, dest *inode, to string, flags uint32) error {
	source, err := s.resolve(dir)
	if err != nil {
		return err
	}
	target, err := s.resolve(dest)
	if err != nil {
		return err
	}
	moved, replaced := dir.children[from], dest.children[to]
	overStored := replaced != nil && replaced.Unstored == nil
	if flags != unix.RENAME_EXCHANGE {
		err = s.prepareRemoval(replaced)
	} else if moved.Unstored != nil || !overStored {
		err = unix.EINVAL
	}
	switch {
	case err != nil:
		return err
	case moved.Unstored == nil:
		return source.Rename(from, target, to, flags)
	case flags&^unix.RENAME_NOREPLACE != 0:
		return unix.EINVAL
	case overStored:
		return target.Remove(to, false)
	}
	return nil
}

func (s *Server) readlink(in *inode, _ *request, out *reply) error {
	node, err := s.resolve(in)
	if err != nil {
		return err
	}
	target, err := node.Readlink()
	*out = append(*out, target...)
	return err
}
