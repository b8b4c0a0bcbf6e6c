//go:build linux

package fuse

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/disk"
	"github.com/paddock-sandbox/paddock/internal/driver/diskserver"
)

// saved is followed by the content of each nameless file. The driver's version covers the format.
type saved struct {
	Inodes   []*inode
	Listings map[uint64][]disk.Entry
	LastID   uint64
	Nameless []nameless
}

// nameless is a file that is open and has been removed, so that no layer holds it.
type nameless struct {
	ID   uint64
	Stat disk.Stat
}

// Save writes all that a later server needs to go on with the same kernel.
func (s *Server) Save(w io.Writer) error {
	table := saved{Listings: s.listings, LastID: s.lastID}
	for _, in := range s.inodes {
		table.Inodes = append(table.Inodes, in)
		if in.Opens > 0 && len(in.Names) == 0 && in.node != nil {
			stat, err := in.node.Stat()
			if err != nil {
				return err
			}
			table.Nameless = append(table.Nameless, nameless{in.ID, stat})
		}
	}
	if err := gob.NewEncoder(w).Encode(table); err != nil {
		return err
	}
	buf := make([]byte, maxData)
	for _, file := range table.Nameless {
		for offset := int64(0); offset < file.Stat.Size; offset += maxData {
			chunk := buf[:min(maxData, file.Stat.Size-offset)]
			n, err := s.readAt(s.inodes[file.ID], chunk, offset)
			if clear(chunk[n:]); err == nil {
				_, err = w.Write(chunk)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// Load returns a server that goes on where Save was called. The disk must have the same files.
func Load(trees []*diskserver.Tree, r *bufio.Reader) (*Server, error) {
	var table saved
	if err := gob.NewDecoder(r).Decode(&table); err != nil {
		return nil, err
	}
	s := &Server{trees: trees, inodes: map[uint64]*inode{}, linked: map[linkKey]*inode{}, listings: map[uint64][]disk.Entry{}, lastID: table.LastID}
	for handle, entries := range table.Listings {
		s.listings[handle] = entries
		s.listed += len(entries)
	}
	for _, in := range table.Inodes {
		if s.inodes[in.ID] = in; in.Tree >= len(trees) {
			return nil, errors.New("it was saved with more shares")
		}
		if in.isTreeRoot() {
			in.node = trees[in.Tree].Root
		}
	}
	for _, in := range table.Inodes {
		for _, n := range in.Names {
			dir := s.inodes[n.Parent]
			if dir.children == nil {
				dir.children = map[string]*inode{}
			}
			dir.children[n.Name] = in
		}
	}
	for _, in := range table.Inodes {
		// One that has gone meanwhile is stale for whoever uses it.
		if in.Opens > 0 || in.Linked {
			if _, err := s.resolve(in); err == nil && in.Opens > 0 {
				s.lend(in)
			}
		}
	}
	for _, file := range table.Nameless {
		if err := s.revive(file, r); err != nil {
			return nil, fmt.Errorf("restoring a removed file that was open: %w", err)
		}
	}
	return s, nil
}

func (s *Server) revive(file nameless, content io.Reader) error {
	const scratch = ".paddock-restoring"
	root, in := s.trees[0].Root, s.inodes[file.ID]
	if err := root.Remove(scratch, false); err != nil && !errors.Is(err, unix.ENOENT) {
		return err
	}
	node, stat, err := root.Make(scratch, file.Stat.Attr, "")
	if err != nil {
		return err
	}
	in.Tree, in.Linked, in.Written = 0, false, true
	s.holdNode(in, node, stat)
	if err = root.Remove(scratch, false); err == nil {
		_, err = io.CopyN(io.NewOffsetWriter(node, 0), content, file.Stat.Size)
	}
	return errors.Join(err, node.SetStat(disk.Change{Atime: &file.Stat.Atime, Mtime: &file.Stat.Mtime}))
}
