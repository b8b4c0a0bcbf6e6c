//go:build linux

package fileserver

import (
	"errors"
	"sync"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/lisafs"
	"gvisor.dev/gvisor/pkg/marshal/primitive"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/disk"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// mount translates gVisor's file protocol, LISAFS, to one tree of package disk.
type mount struct {
	root  disk.Node
	quota *disk.Quota
}

func (m *mount) Mount(conn *lisafs.Connection, _ *lisafs.Node) (*lisafs.ControlFD, lisafs.Statx, int, error) {
	stat, err := m.root.Stat()
	if err != nil {
		return nil, lisafs.Statx{}, -1, err
	}
	return newFile(conn, m.root, stat).FD(), statx(stat), -1, nil
}

func (*mount) MaxMessageSize() uint32 { return lisafs.MaxMessageSize() }

// SupportedMessages has those for sockets and pipes, which are refused here, and then live in the kernel.
func (m *mount) SupportedMessages() []lisafs.MID {
	return append(m.xattrMessages(),
		lisafs.Mount, lisafs.Channel, lisafs.FStat, lisafs.SetStat, lisafs.Walk, lisafs.WalkStat,
		lisafs.OpenAt, lisafs.OpenCreateAt, lisafs.Close, lisafs.FSync, lisafs.PWrite, lisafs.PRead,
		lisafs.MkdirAt, lisafs.MknodAt, lisafs.SymlinkAt, lisafs.LinkAt, lisafs.FStatFS, lisafs.FAllocate,
		lisafs.ReadLinkAt, lisafs.UnlinkAt, lisafs.RenameAt, lisafs.RenameAt2, lisafs.Getdents64, lisafs.BindAt,
	)
}

// file is the kernel's reference to a node.
type file struct {
	lisafs.ControlFD
	unsupported
	node disk.Node
}

// newFile gives each reference a LISAFS node outside any tree. Package disk does
// its own locking, and unlike LISAFS knows that a file can outlive one of its names.
func newFile(conn *lisafs.Connection, node disk.Node, stat disk.Stat) *file {
	f := &file{node: node}
	alone := &lisafs.Node{}
	alone.InitLocked("", nil)
	f.Init(conn, alone, linux.FileMode(stat.Mode), f)
	return f
}

func (f *file) child(node disk.Node, stat disk.Stat, err error) (*lisafs.ControlFD, lisafs.Statx, error) {
	if err != nil {
		return nil, lisafs.Statx{}, err
	}
	return newFile(f.Conn(), node, stat).FD(), statx(stat), nil
}

func statx(stat disk.Stat) lisafs.Statx {
	timestamp := func(t unix.Timespec) lisafs.StatxTimestamp {
		return lisafs.StatxTimestamp{Sec: t.Sec, Nsec: uint32(t.Nsec)}
	}
	const sector = 512
	return lisafs.Statx{
		Mask: unix.STATX_BASIC_STATS, Mode: uint16(stat.Mode), UID: stat.UID, GID: stat.GID,
		Ino: stat.Ino, Nlink: stat.Links, Size: uint64(stat.Size),
		Blksize: disk.BlockSize, Blocks: uint64(stat.Size+sector-1) / sector,
		Atime: timestamp(stat.Atime), Mtime: timestamp(stat.Mtime), Ctime: timestamp(stat.Ctime),
	}
}

func newAttr(kind uint32, mode linux.FileMode, uid lisafs.UID, gid lisafs.GID) layer.Attr {
	attr := layer.Attr{UID: api.DefaultUID, GID: api.DefaultUID, Mode: kind | uint32(mode)&0o7777}
	if uid.Ok() {
		attr.UID = uint32(uid)
	}
	if gid.Ok() {
		attr.GID = uint32(gid)
	}
	return attr
}

func (f *file) FD() *lisafs.ControlFD { return &f.ControlFD }

func (f *file) Close() { f.node.Release() }

func (f *file) Stat() (lisafs.Statx, error) {
	stat, err := f.node.Stat()
	return statx(stat), err
}

func (f *file) SetStat(request lisafs.SetStatReq) (failed uint32, err error) {
	var change disk.Change
	if request.Mask&unix.STATX_MODE != 0 {
		change.Perm = &request.Mode
	}
	if request.Mask&unix.STATX_UID != 0 && request.UID.Ok() {
		change.UID = new(uint32(request.UID))
	}
	if request.Mask&unix.STATX_GID != 0 && request.GID.Ok() {
		change.GID = new(uint32(request.GID))
	}
	if request.Mask&unix.STATX_SIZE != 0 {
		change.Size = new(int64(request.Size))
	}
	if request.Mask&unix.STATX_ATIME != 0 {
		change.Atime = &unix.Timespec{Sec: request.Atime.Sec, Nsec: request.Atime.Nsec}
	}
	if request.Mask&unix.STATX_MTIME != 0 {
		change.Mtime = &unix.Timespec{Sec: request.Mtime.Sec, Nsec: request.Mtime.Nsec}
	}
	if err := f.node.SetStat(change); err != nil {
		return request.Mask, err
	}
	return 0, nil
}

func (f *file) Walk(name string) (*lisafs.ControlFD, lisafs.Statx, error) {
	return f.child(f.node.Lookup(name))
}

func (f *file) WalkStat(path lisafs.StringArray, record func(lisafs.Statx)) error {
	if len(path) > 0 && path[0] == "" {
		stat, err := f.Stat()
		if err != nil {
			return err
		}
		record(stat)
		path = path[1:]
	}
	return walkStat(f.node, path, record)
}

func walkStat(dir disk.Node, path []string, record func(lisafs.Statx)) error {
	if len(path) == 0 {
		return nil
	}
	node, stat, err := dir.Lookup(path[0])
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	if err != nil {
		return err
	}
	defer node.Release()
	record(statx(stat))
	if !stat.IsDir() {
		return nil
	}
	return walkStat(node, path[1:], record)
}

func (f *file) Open(flags uint32) (_ *lisafs.OpenFD, lent int, err error) {
	lent = disk.NotLent
	if !f.IsDir() {
		if lent, err = f.node.Open(int(flags)); err != nil {
			return nil, -1, err
		}
	}
	open := &openFile{file: f}
	open.Init(f.FD(), flags, open)
	return open.FD(), lent, nil
}

func (f *file) OpenCreate(mode linux.FileMode, uid lisafs.UID, gid lisafs.GID, name string, flags uint32) (*lisafs.ControlFD, lisafs.Statx, *lisafs.OpenFD, int, error) {
	node, stat, err := f.node.Make(name, newAttr(unix.S_IFREG, mode, uid, gid), "")
	if err != nil {
		return nil, lisafs.Statx{}, nil, -1, err
	}
	child := newFile(f.Conn(), node, stat)
	open, lent, err := child.Open(flags &^ unix.O_TRUNC)
	if err != nil {
		child.DecRefLocked()
		return nil, lisafs.Statx{}, nil, -1, err
	}
	return child.FD(), statx(stat), open, lent, nil
}

func (f *file) Mkdir(mode linux.FileMode, uid lisafs.UID, gid lisafs.GID, name string) (*lisafs.ControlFD, lisafs.Statx, error) {
	return f.child(f.node.Make(name, newAttr(unix.S_IFDIR, mode, uid, gid), ""))
}

func (f *file) Mknod(mode linux.FileMode, uid lisafs.UID, gid lisafs.GID, name string, _, _ uint32) (*lisafs.ControlFD, lisafs.Statx, error) {
	if mode.FileType() != linux.S_IFREG {
		return nil, lisafs.Statx{}, unix.EPERM
	}
	return f.child(f.node.Make(name, newAttr(unix.S_IFREG, mode, uid, gid), ""))
}

func (f *file) Symlink(name, target string, uid lisafs.UID, gid lisafs.GID) (*lisafs.ControlFD, lisafs.Statx, error) {
	return f.child(f.node.Make(name, newAttr(unix.S_IFLNK, 0o777, uid, gid), target))
}

func (f *file) Link(dir lisafs.ControlFDImpl, name string) (*lisafs.ControlFD, lisafs.Statx, error) {
	return f.child(dir.(*file).node.Link(f.node, name))
}

func (f *file) StatFS() (lisafs.StatFS, error) {
	limit, free := f.Conn().Impl().(*mount).quota.Space()
	blocks, freeBlocks := uint64(limit/disk.BlockSize), uint64(free/disk.BlockSize)
	return lisafs.StatFS{
		Type: unix.V9FS_MAGIC, BlockSize: disk.BlockSize, NameLength: unix.NAME_MAX,
		Blocks: blocks, BlocksFree: freeBlocks, BlocksAvailable: freeBlocks, Files: blocks, FilesFree: freeBlocks,
	}, nil
}

func (f *file) Readlink(buffer func(uint32) []byte) (uint16, error) {
	target, err := f.node.Readlink()
	if err != nil {
		return 0, err
	}
	return uint16(copy(buffer(uint32(len(target))), target)), nil
}

func (f *file) Unlink(name string, flags uint32) error {
	return f.node.Remove(name, flags&unix.AT_REMOVEDIR != 0)
}

func (f *file) RenameAt(name string, dir lisafs.ControlFDImpl, newName string) error {
	return f.RenameAt2(name, dir, newName, 0)
}

func (f *file) RenameAt2(name string, dir lisafs.ControlFDImpl, newName string, flags uint32) error {
	return f.node.Rename(name, dir.(*file).node, newName, flags)
}

func (*file) Renamed() {}

// openFile is a file that the kernel has opened.
type openFile struct {
	lisafs.OpenFD
	file *file

	mu     sync.Mutex
	unread []disk.Entry // the rest of a folder's listing
}

func (o *openFile) FD() *lisafs.OpenFD          { return &o.OpenFD }
func (o *openFile) Stat() (lisafs.Statx, error) { return o.file.Stat() }
func (o *openFile) Sync() error                 { return o.file.node.Sync() }
func (*openFile) Close()                        {}
func (*openFile) Flush() error                  { return nil }
func (*openFile) Renamed()                      {}

func (o *openFile) Write(buf []byte, offset uint64) (uint64, error) {
	n, err := o.file.node.WriteAt(buf, int64(offset))
	return uint64(n), err
}

func (o *openFile) Read(buf []byte, offset uint64) (uint64, error) {
	n, err := o.file.node.ReadAt(buf, int64(offset))
	return uint64(n), err
}

func (o *openFile) Allocate(mode, offset, length uint64) error {
	if mode != 0 {
		return unix.EOPNOTSUPP
	}
	return o.file.node.Extend(int64(offset + length))
}

func (o *openFile) Getdent64(limit uint32, rewind bool, record func(lisafs.Dirent64)) (err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if rewind {
		if o.unread, err = o.file.node.List(); err != nil {
			return err
		}
	}
	const typeShift = 12 // from S_IFMT to d_type
	room := int(min(limit, 64<<10))
	for ; len(o.unread) > 0 && room > 0; o.unread = o.unread[1:] {
		entry := o.unread[0]
		dirent := lisafs.Dirent64{
			Ino: primitive.Uint64(entry.Ino), Type: primitive.Uint8(entry.Type >> typeShift), Name: lisafs.SizedString(entry.Name),
		}
		record(dirent)
		room -= dirent.SizeBytes()
	}
	if len(o.unread) == 0 {
		o.unread = nil
	}
	return nil
}

// unsupported refuses what would reach the host's sockets.
type unsupported struct{}

func (unsupported) Connect(uint32) (int, error) { return -1, unix.EPERM }

func (unsupported) ConnectWithCreds(uint32, lisafs.UID, lisafs.GID) (int, error) {
	return -1, unix.EPERM
}

func (unsupported) ConnectWithGroups(uint32, lisafs.UID, lisafs.GID, []lisafs.GID) (int, error) {
	return -1, unix.EPERM
}

func (unsupported) BindAt(string, uint32, linux.FileMode, lisafs.UID, lisafs.GID) (*lisafs.ControlFD, lisafs.Statx, *lisafs.BoundSocketFD, int, error) {
	return nil, lisafs.Statx{}, nil, -1, unix.EPERM
}
