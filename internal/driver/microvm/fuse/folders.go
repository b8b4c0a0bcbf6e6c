//go:build linux

package fuse

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/disk"
)

// maxListed bounds open folders and their entries together.
const maxListed = 1 << 21

func (s *Server) opendir(dir *inode, _ *request, out *reply) error {
	if s.listed+len(s.listings) >= maxListed {
		return unix.ENFILE
	}
	handle, flags := s.newID(), uint64(openKeepCache|openCacheDir)
	if s.listings[handle] = nil; dir.isLive() {
		flags = 0
	}
	out.u64(handle, flags)
	return nil
}

func (s *Server) releasedir(_ *inode, r *request, _ *reply) error {
	handle := r.u64()
	s.listed -= len(s.listings[handle])
	delete(s.listings, handle)
	return nil
}

func (s *Server) list(dir *inode) ([]disk.Entry, error) {
	node, err := s.resolve(dir)
	if err != nil {
		return nil, err
	}
	entries, err := node.List()
	if err != nil {
		return nil, err
	}
	if s.listed+len(entries)+len(dir.children) > maxListed {
		return nil, unix.ENFILE
	}
	for i, entry := range entries {
		entries[i].Ino = guestIno(dir.Tree, entry.Ino)
		if in := dir.children[entry.Name]; in != nil && !dir.isLive() {
			entries[i].Ino = in.Ino
		}
	}
	for as, in := range dir.children {
		if in.Unstored != nil {
			entries = append(entries, disk.Entry{Name: as, Ino: in.Ino, Type: in.Kind})
		}
	}
	above := dir
	if len(dir.Names) > 0 {
		above = s.inodes[dir.Names[0].Parent]
	}
	return slices.Insert(entries, 0,
		disk.Entry{Name: ".", Ino: dir.Ino, Type: unix.S_IFDIR}, disk.Entry{Name: "..", Ino: above.Ino, Type: unix.S_IFDIR}), nil
}

// readdir reads from a listing that is taken at the first entry, so that changes do not shift the rest.
func (s *Server) readdir(dir *inode, r *request, out *reply, withStatus bool) (err error) {
	handle, offset, size := r.u64(), r.u64(), r.u32()
	entries, isOpen := s.listings[handle]
	if !isOpen {
		return unix.EBADF
	}
	if offset == 0 || len(entries) == 0 {
		if entries, err = s.list(dir); err != nil {
			return err
		}
		s.listed += len(entries) - len(s.listings[handle])
		s.listings[handle] = entries
	}
	for end := len(*out) + int(min(size, maxData)); offset < uint64(len(entries)); offset++ {
		entry := entries[offset]
		needed := direntSize + (len(entry.Name)+7)&^7
		if withStatus {
			needed += entrySize
		}
		if len(*out)+needed > end {
			break
		}
		if withStatus {
			// Package disk refuses "." and "..", which must have no entry here.
			if in, stat, err := s.find(dir, entry.Name); err == nil {
				out.entry(in, stat)
			} else {
				out.zeros(entrySize)
			}
		}
		out.dirent(entry, offset+1)
	}
	return nil
}
