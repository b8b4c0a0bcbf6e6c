//go:build linux

package fuse

import (
	"bytes"
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/disk"
)

const (
	// HeaderSize is that of a request's header, whose first four bytes are the request's length.
	HeaderSize = 40
	// MaxRequest bounds a request.
	MaxRequest = maxData + 4096

	maxData         = 256 << 10
	replyHeaderSize = 16
	entrySize       = 128
	direntSize      = 24
	major, minor    = 7, 33
)

// The operations that are served. The kernel stops asking for the others, or does them itself.
const (
	opLookup      = 1
	opForget      = 2
	opGetattr     = 3
	opSetattr     = 4
	opReadlink    = 5
	opSymlink     = 6
	opMknod       = 8
	opMkdir       = 9
	opUnlink      = 10
	opRmdir       = 11
	opRename      = 12
	opLink        = 13
	opOpen        = 14
	opRead        = 15
	opWrite       = 16
	opStatfs      = 17
	opRelease     = 18
	opFsync       = 20
	opSetxattr    = 21
	opGetxattr    = 22
	opListxattr   = 23
	opRemovexattr = 24
	opInit        = 26
	opOpendir     = 27
	opReaddir     = 28
	opReleasedir  = 29
	opFsyncdir    = 30
	opCreate      = 35
	opInterrupt   = 36
	opBatchForget = 42
	opFallocate   = 43
	opReaddirPlus = 44
	opRename2     = 45
)

// Writes are not cached, so that each gets its ENOSPC and outlives a crash.
const (
	initAsyncRead       = 1 << 0
	initBigWrites       = 1 << 5
	initReaddirPlus     = 1 << 13
	initReaddirPlusAuto = 1 << 14
	initParallelDirOps  = 1 << 18
	initMaxPages        = 1 << 22
	initCacheSymlinks   = 1 << 23
	initServerDropsSUID = 1 << 28

	features = initAsyncRead | initBigWrites | initReaddirPlus | initReaddirPlusAuto | initParallelDirOps |
		initMaxPages | initCacheSymlinks | initServerDropsSUID
)

const (
	setMode, setUID, setGID, setSize, setAtime, setMtime = 1 << 0, 1 << 1, 1 << 2, 1 << 3, 1 << 4, 1 << 5
	setDropSUID                                          = 1 << 11

	writeFromCache, writeDropSUID = 1 << 0, 1 << 2
	openKeepCache, openCacheDir   = 1 << 1, 1 << 3
)

// request reads a message field by field. Past its end it yields zeros and empty
// names, which package disk refuses like any other.
type request struct {
	rest     []byte
	uid, gid uint32
}

func (r *request) take(n int) []byte {
	if n > len(r.rest) {
		r.rest = nil
		return make([]byte, n)
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *request) u32() uint32 { return binary.LittleEndian.Uint32(r.take(4)) }
func (r *request) u64() uint64 { return binary.LittleEndian.Uint64(r.take(8)) }

func (r *request) text() string {
	text, rest, _ := bytes.Cut(r.rest, []byte{0})
	r.rest = rest
	return string(text)
}

// reply is a message being written.
type reply []byte

func (r *reply) u32(values ...uint32) {
	for _, value := range values {
		*r = binary.LittleEndian.AppendUint32(*r, value)
	}
}

func (r *reply) u64(values ...uint64) {
	for _, value := range values {
		*r = binary.LittleEndian.AppendUint64(*r, value)
	}
}

func (r *reply) zeros(n int) { *r = append(*r, make([]byte, n)...) }

func (r *reply) attr(in *inode, stat disk.Stat) {
	const sector, bestWriteSize = 512, 64 << 10
	if len(in.Names) == 0 && !in.Linked {
		stat.Links = 0
	}
	r.u64(in.Ino, uint64(stat.Size), uint64(stat.Size+sector-1)/sector, uint64(stat.Atime.Sec), uint64(stat.Mtime.Sec), uint64(stat.Ctime.Sec))
	r.u32(uint32(stat.Atime.Nsec), uint32(stat.Mtime.Nsec), uint32(stat.Ctime.Nsec), stat.Mode, stat.Links, stat.UID, stat.GID, in.Device, bestWriteSize, 0)
}

// entry gives the kernel one more reference to the inode.
func (r *reply) entry(in *inode, stat disk.Stat) {
	in.Lookups++
	r.u64(in.ID, 0, in.cacheSeconds(), in.cacheSeconds(), 0)
	r.attr(in, stat)
}

func (r *reply) dirent(entry disk.Entry, next uint64) {
	const typeShift = 12 // from S_IFMT to d_type
	r.u64(entry.Ino, next)
	r.u32(uint32(len(entry.Name)), entry.Type&unix.S_IFMT>>typeShift)
	*r = append(*r, entry.Name...)
	r.zeros(-len(entry.Name) & 7)
}
