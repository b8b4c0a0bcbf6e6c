//go:build linux

// Package fuse answers a Linux kernel's FUSE requests from trees of package disk.
// The kernel is hostile. All that is known of it is in one table, which can be
// saved beside its memory.
//
// The root has one entry for each tree, named by its index. The first is the
// layered disk, which the kernel may cache. The others are live.
package fuse

import (
	"encoding/binary"
	"errors"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/disk"
	"github.com/paddock-sandbox/paddock/internal/driver/diskserver"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

const rootID = 1

// Server serves one connection, one request at a time.
type Server struct {
	trees    []*diskserver.Tree
	inodes   map[uint64]*inode
	linked   map[linkKey]*inode
	listings map[uint64][]disk.Entry // by the handle of an open folder
	lastID   uint64
	recent   []*inode // those that have had a node since the last trim
	// listed and lent count the entries of listings, and descriptors.
	listed, lent int
}

// New returns a server for a kernel that has yet to mount.
func New(trees []*diskserver.Tree) (*Server, error) {
	s := &Server{trees: trees, inodes: map[uint64]*inode{}, linked: map[linkKey]*inode{}, listings: map[uint64][]disk.Entry{}}
	root := s.add(0, disk.Stat{Attr: layer.Attr{Mode: unix.S_IFDIR}, Ino: rootID})
	root.Unstored, root.Linked = &disk.Stat{Attr: layer.Attr{Mode: unix.S_IFDIR | 0o700}, Links: 2}, true
	for i, tree := range trees {
		stat, err := tree.Root.Stat()
		if err != nil {
			return nil, err
		}
		in := s.add(i, stat)
		s.name(in, root, strconv.Itoa(i))
		in.node = tree.Root
	}
	return s, nil
}

type handler func(s *Server, in *inode, r *request, out *reply) error

var handlers = map[uint32]handler{
	opLookup: (*Server).lookup, opGetattr: (*Server).getattr, opSetattr: (*Server).setattr, opStatfs: (*Server).statfs,
	opMknod: (*Server).mknod, opMkdir: (*Server).mkdir, opSymlink: (*Server).symlink, opCreate: (*Server).create,
	opLink: (*Server).link, opReadlink: (*Server).readlink,
	opUnlink: func(s *Server, dir *inode, r *request, _ *reply) error { return s.remove(dir, r.text(), false) },
	opRmdir:  func(s *Server, dir *inode, r *request, _ *reply) error { return s.remove(dir, r.text(), true) },
	opRename: func(s *Server, dir *inode, r *request, _ *reply) error { return s.rename(dir, r.u64(), 0, r) },
	opRename2: func(s *Server, dir *inode, r *request, _ *reply) error {
		return s.rename(dir, r.u64(), uint32(r.u64()), r)
	},
	opOpen: (*Server).open, opRead: (*Server).read, opWrite: (*Server).write, opRelease: (*Server).release,
	opFsync: (*Server).sync, opFsyncdir: (*Server).sync, opFallocate: (*Server).allocate,
	opOpendir: (*Server).opendir, opReleasedir: (*Server).releasedir,
	opReaddir:     func(s *Server, dir *inode, r *request, out *reply) error { return s.readdir(dir, r, out, false) },
	opReaddirPlus: func(s *Server, dir *inode, r *request, out *reply) error { return s.readdir(dir, r, out, true) },
	opGetxattr:    (*Server).getxattr, opListxattr: (*Server).listxattr,
	opSetxattr: (*Server).setxattr, opRemovexattr: (*Server).removexattr,
}

// Handle carries out one request, and appends its reply, if it has one, to replies.
func (s *Server) Handle(message, replies []byte) []byte {
	s.trim()
	r := &request{rest: message}
	_, op, unique, id := r.u32(), r.u32(), r.u64(), r.u64()
	r.uid, r.gid, _ = r.u32(), r.u32(), r.u64()
	out := reply(replies)
	out.u64(0, unique)
	var err error
	switch handle, in := handlers[op], s.inodes[id]; {
	case op == opInterrupt: // no request waits for anything
		return replies
	case op == opForget:
		s.forget(id, r.u64())
		return replies
	case op == opBatchForget:
		for r.u64(); len(r.rest) > 0; {
			s.forget(r.u64(), r.u64())
		}
		return replies
	case op == opInit:
		initialize(r, &out)
	case handle == nil:
		err = unix.ENOSYS
	case in == nil:
		err = unix.ESTALE
	default:
		err = handle(s, in, r, &out)
	}
	if err != nil {
		errno, ok := errors.AsType[unix.Errno](err)
		if !ok {
			errno = unix.EIO
		}
		out = out[:len(replies)+replyHeaderSize]
		binary.LittleEndian.PutUint32(out[len(replies)+4:], uint32(-int32(errno)))
	}
	binary.LittleEndian.PutUint32(out[len(replies):], uint32(len(out)-len(replies)))
	return out
}

func initialize(r *request, out *reply) {
	const background, congestion, nanosecond = 16, 12, 1
	_, readahead, offered := r.u64(), r.u32(), r.u32()
	out.u32(major, minor, readahead, offered&features, congestion<<16|background, maxData, nanosecond, maxData/4096)
	out.zeros(32)
}

func (s *Server) statfs(in *inode, _ *request, out *reply) error {
	limit, free := s.trees[in.Tree].Quota.Space()
	blocks, freeBlocks := uint64(limit/disk.BlockSize), uint64(free/disk.BlockSize)
	out.u64(blocks, freeBlocks, freeBlocks, blocks, freeBlocks)
	out.u32(disk.BlockSize, unix.NAME_MAX, disk.BlockSize)
	out.zeros(28)
	return nil
}
