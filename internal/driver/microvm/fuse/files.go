//go:build linux

package fuse

import (
	"math"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/disk"
)

func (s *Server) getattr(in *inode, _ *request, out *reply) error {
	stat, err := s.stat(in)
	out.u64(in.cacheSeconds(), 0)
	out.attr(in, stat)
	return err
}

func (s *Server) setattr(in *inode, r *request, out *reply) error {
	valid, _, size, _ := uint32(r.u64()), r.u64(), int64(r.u64()), r.u64()
	atime, mtime, _ := unix.Timespec{Sec: int64(r.u64())}, unix.Timespec{Sec: int64(r.u64())}, r.u64()
	atime.Nsec, mtime.Nsec, _ = int64(r.u32()), int64(r.u32()), r.u32()
	mode, _, uid, gid := r.u32(), r.u32(), r.u32(), r.u32()
	change := disk.Change{
		Perm: given(valid&setMode, mode), UID: given(valid&setUID, uid), GID: given(valid&setGID, gid),
		Size: given(valid&setSize, size), Atime: given(valid&setAtime, atime), Mtime: given(valid&setMtime, mtime),
	}
	if stat := in.Unstored; stat != nil {
		set(&stat.Mode, given(valid&setMode, in.Kind|mode&0o7777))
		set(&stat.UID, change.UID)
		set(&stat.GID, change.GID)
		set(&stat.Atime, change.Atime)
		set(&stat.Mtime, change.Mtime)
		return s.getattr(in, r, out)
	}
	node, err := s.resolve(in)
	if err != nil {
		return err
	}
	if change.Size != nil || change.Mtime != nil {
		s.noteWrite(in)
	}
	if err = node.SetStat(change); err == nil && valid&setDropSUID != 0 {
		err = dropSetID(node)
	}
	if err != nil {
		return err
	}
	return s.getattr(in, r, out)
}

func given[T any](bit uint32, value T) *T {
	if bit == 0 {
		return nil
	}
	return &value
}

func set[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}

func dropSetID(node disk.Node) error {
	stat, err := node.Stat()
	mode := stat.Mode &^ unix.S_ISUID
	if mode&unix.S_IXGRP != 0 {
		mode &^= unix.S_ISGID
	}
	if err != nil || mode == stat.Mode || !stat.IsRegular() {
		return err
	}
	return node.SetStat(disk.Change{Perm: &mode})
}

// noteWrite comes before a change of content, which may move the file to the top layer.
func (s *Server) noteWrite(in *inode) {
	if in.Written = true; !in.isLive() {
		s.dropFD(in)
	}
}

func (s *Server) open(in *inode, r *request, out *reply) error {
	access := int(r.u32()) & unix.O_ACCMODE
	stat, err := s.stat(in)
	switch {
	case err != nil:
		return err
	case !stat.IsRegular() || in.Unstored != nil:
		return unix.EINVAL
	case in.isLive() && access != unix.O_RDONLY:
		fd, err := in.node.Open(access) // for its verdict alone
		if err != nil {
			return err
		}
		if fd != disk.NotLent {
			_ = unix.Close(fd)
		}
	case !in.isLive() && !in.Written && len(in.Names) > 0 && in.Cached != stamp{stat.Size, stat.Mtime}:
		// The host has changed it. Those who have it open keep the old one.
		for _, n := range slices.Clone(in.Names) {
			s.unname(s.inodes[n.Parent], n.Name)
		}
		return unix.ESTALE
	}
	s.lend(in)
	s.opened(in, out)
	return nil
}

func (s *Server) lend(in *inode) {
	if in.fd != 0 || s.lent >= maxLent || in.Written && !in.isLive() {
		return
	}
	if fd, err := in.node.Open(unix.O_RDONLY); err == nil && fd != disk.NotLent {
		in.fd = fd
		s.lent++
	}
}

// opened gives no handle, since reads and writes name the inode.
func (*Server) opened(in *inode, out *reply) {
	flags := uint64(openKeepCache)
	if in.Opens++; in.isLive() {
		flags = 0
	}
	out.u64(0, flags)
}

func (s *Server) release(in *inode, _ *request, _ *reply) error {
	if in.Opens = max(in.Opens-1, 0); in.Opens == 0 {
		s.dropFD(in)
		s.recent = append(s.recent, in)
	}
	return nil
}

func (s *Server) readAt(in *inode, buf []byte, offset int64) (int, error) {
	if in.fd != 0 {
		n, err := unix.Pread(in.fd, buf, offset)
		return max(n, 0), err
	}
	node, err := s.resolve(in)
	if err != nil {
		return 0, err
	}
	return node.ReadAt(buf, offset)
}

func (s *Server) read(in *inode, r *request, out *reply) error {
	_, offset, size := r.u64(), int64(r.u64()), int(min(r.u32(), maxData))
	start := len(*out)
	*out = slices.Grow(*out, size)
	n, err := s.readAt(in, (*out)[start:start+size], offset)
	*out = (*out)[:start+n]
	return err
}

func (s *Server) write(in *inode, r *request, out *reply) error {
	_, offset, _, how, _, flags := r.u64(), r.u64(), r.u32(), r.u32(), r.u64(), r.u64()
	if offset > math.MaxInt64-MaxRequest {
		return unix.EFBIG
	}
	node, err := s.resolve(in)
	if err != nil {
		return err
	}
	if in.isLive() && flags&unix.O_APPEND != 0 && how&writeFromCache == 0 { // others may have appended too
		stat, err := node.Stat()
		if offset = uint64(stat.Size); err != nil {
			return err
		}
	}
	if s.noteWrite(in); how&writeDropSUID != 0 {
		if err := dropSetID(node); err != nil {
			return err
		}
	}
	n, err := node.WriteAt(r.rest, int64(offset))
	if out.u64(uint64(n)); n > 0 {
		return nil
	}
	return err
}

func (s *Server) allocate(in *inode, r *request, _ *reply) error {
	_, offset, length, mode := r.u64(), int64(r.u64()), int64(r.u64()), r.u32()
	node, err := s.resolve(in)
	switch {
	case err != nil:
		return err
	case mode != 0:
		return unix.EOPNOTSUPP
	case offset < 0 || length < 0 || offset+length < 0:
		return unix.EINVAL
	}
	s.noteWrite(in)
	return node.Extend(offset + length)
}

func (s *Server) sync(in *inode, _ *request, _ *reply) error {
	node, err := s.resolve(in)
	if err != nil {
		return err
	}
	return node.Sync()
}
