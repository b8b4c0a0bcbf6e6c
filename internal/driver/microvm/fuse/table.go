//go:build linux

package fuse

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/disk"
)

const (
	maxInodes = 1 << 21
	// maxUnstoredNames bounds the links to a socket or pipe, which no disk limit counts.
	maxUnstoredNames = 4
	// maxRecent and maxLent bound the nodes and descriptors that are kept for speed.
	maxRecent, maxLent = 2048, 4096
	// diskCacheSeconds is how late the guest may see a change to the host's own programs.
	diskCacheSeconds = 60
)

// inode is a file that the kernel knows. The exported fields are saved, and its
// node is found again by name when it is next needed.
type inode struct {
	ID, Lookups uint64
	Opens       int
	Tree        int
	Kind        uint32
	// Ino is the number that the guest sees, and TreeIno the tree's own, which a restore may change.
	Ino, TreeIno uint64
	// Names are those that the kernel has used. The node is that of the first.
	Names []name
	// Linked is set if it may have other names too.
	Linked bool
	// Cached describes the content that the kernel may hold, unless it has Written the file itself.
	Cached  stamp
	Written bool
	// Unstored is the status of a socket, pipe or device, which the disk does not hold.
	Unstored *disk.Stat
	Device   uint32

	node     disk.Node
	children map[string]*inode
	// fd, if not zero, reads an open file as it was, should the host replace it.
	fd int
}

type name struct {
	Parent uint64
	Name   string
}

type stamp struct {
	Size  int64
	Mtime unix.Timespec
}

type linkKey struct {
	tree int
	ino  uint64
}

func (in *inode) isLive() bool { return in.Tree > 0 }

func (in *inode) isTreeRoot() bool { return len(in.Names) > 0 && in.Names[0].Parent == rootID }

func (in *inode) cacheSeconds() uint64 {
	if in.isLive() {
		return 0
	}
	return diskCacheSeconds
}

// guestIno keeps the trees apart, since the guest sees one device.
func guestIno(tree int, ino uint64) uint64 { return ino ^ uint64(tree)<<52 }

func (s *Server) newID() uint64 {
	s.lastID++
	return s.lastID
}

func (s *Server) add(tree int, stat disk.Stat) *inode {
	in := &inode{
		ID: s.newID(), Tree: tree, Kind: stat.Type(), Ino: guestIno(tree, stat.Ino), TreeIno: stat.Ino,
		Cached: stamp{stat.Size, stat.Mtime},
	}
	s.inodes[in.ID] = in
	return in
}

// name records that dir has in by this name, in place of any other.
func (s *Server) name(in, dir *inode, as string) {
	if len(in.Names) == 0 {
		in.dropNode()
	}
	other := dir.children[as]
	if dir.children == nil {
		dir.children = map[string]*inode{}
	}
	dir.children[as] = in
	in.Names = append(in.Names, name{dir.ID, as})
	if other != nil {
		s.loseName(other, name{dir.ID, as})
	}
}

func (s *Server) unname(dir *inode, as string) {
	if in := dir.children[as]; in != nil {
		delete(dir.children, as)
		s.loseName(in, name{dir.ID, as})
		s.collect(dir)
	}
}

// loseName keeps the node of a file that has no name left, which is then the only way to it.
func (s *Server) loseName(in *inode, lost name) {
	i := slices.Index(in.Names, lost)
	if in.Names = slices.Delete(in.Names, i, i+1); i == 0 && len(in.Names) > 0 {
		in.dropNode()
	}
	s.collect(in)
}

func (s *Server) forget(id, count uint64) {
	if in := s.inodes[id]; in != nil {
		in.Lookups -= min(count, in.Lookups)
		s.collect(in)
	}
}

// collect removes an inode that nothing refers to.
func (s *Server) collect(in *inode) {
	if in.Lookups > 0 || len(in.children) > 0 || in.Unstored != nil && len(in.Names) > 0 ||
		in.ID == rootID || in.isTreeRoot() || s.inodes[in.ID] == nil {
		return
	}
	delete(s.inodes, in.ID)
	s.forgetLinked(in)
	in.dropNode()
	s.dropFD(in)
	for _, n := range in.Names {
		dir := s.inodes[n.Parent]
		delete(dir.children, n.Name)
		s.collect(dir)
	}
}

func (s *Server) holdNode(in *inode, node disk.Node, stat disk.Stat) {
	s.forgetLinked(in)
	in.node, in.TreeIno, s.recent = node, stat.Ino, append(s.recent, in)
	if stat.IsRegular() && stat.Links > 1 {
		s.noteLinked(in)
	}
}

func (s *Server) forgetLinked(in *inode) {
	if key := (linkKey{in.Tree, in.TreeIno}); s.linked[key] == in {
		delete(s.linked, key)
	}
}

func (s *Server) noteLinked(in *inode) {
	in.Linked, s.linked[linkKey{in.Tree, in.TreeIno}] = true, in
}

func (in *inode) dropNode() {
	if in.node != nil {
		in.node.Release()
		in.node = nil
	}
}

func (s *Server) dropFD(in *inode) {
	if in.fd != 0 {
		_ = unix.Close(in.fd)
		in.fd = 0
		s.lent--
	}
}

// trim lets go of nodes that can be found again, since each costs memory and may hold a descriptor.
func (s *Server) trim() {
	if len(s.recent) < maxRecent {
		return
	}
	for _, in := range s.recent {
		if in.Opens == 0 && len(in.Names) > 0 && !in.isTreeRoot() {
			in.dropNode()
		}
	}
	s.recent = nil
}

// is reports whether stat, found under one of the inode's names, is still of the same file.
func (in *inode) is(stat disk.Stat) bool {
	return stat.Type() == in.Kind && (!in.isLive() || stat.Ino == in.TreeIno)
}

// resolve returns the inode's node. ESTALE makes the kernel look the path up again.
func (s *Server) resolve(in *inode) (disk.Node, error) {
	var path []*inode
	for at := in; at.node == nil; at = s.inodes[at.Names[0].Parent] {
		switch {
		case at.Unstored != nil:
			return nil, unix.EPERM
		case len(at.Names) == 0, len(path) > disk.MaxDepth:
			return nil, unix.ESTALE
		}
		path = append(path, at)
	}
	for _, at := range slices.Backward(path) {
		node, stat, err := s.inodes[at.Names[0].Parent].node.Lookup(at.Names[0].Name)
		if err == nil && !at.is(stat) {
			node.Release()
			err = unix.ESTALE
		}
		if errors.Is(err, unix.ENOENT) {
			err = unix.ESTALE
		}
		if err != nil {
			return nil, err
		}
		s.holdNode(at, node, stat)
	}
	return in.node, nil
}

func (s *Server) stat(in *inode) (disk.Stat, error) {
	if in.Unstored != nil {
		stat := *in.Unstored
		stat.Links += uint32(len(in.Names))
		return stat, nil
	}
	node, err := s.resolve(in)
	if err != nil {
		return disk.Stat{}, err
	}
	return node.Stat()
}

// enter takes over a node that dir has by this name, and returns its inode.
func (s *Server) enter(dir *inode, as string, node disk.Node, stat disk.Stat) (*inode, disk.Stat, error) {
	in := dir.children[as]
	if in == nil || !in.is(stat) {
		if in = s.linked[linkKey{dir.Tree, stat.Ino}]; in == nil || !stat.IsRegular() {
			in = s.add(dir.Tree, stat)
		}
		s.name(in, dir, as)
	}
	if in.Names[0] != (name{dir.ID, as}) {
		if own, err := s.stat(in); err == nil {
			node.Release()
			return in, own, nil
		}
		// The host has taken its first name away.
		i := slices.Index(in.Names, name{dir.ID, as})
		in.Names[0], in.Names[i] = in.Names[i], in.Names[0]
		in.dropNode()
	}
	if in.node == nil {
		s.holdNode(in, node, stat)
	} else {
		node.Release()
	}
	return in, stat, nil
}
