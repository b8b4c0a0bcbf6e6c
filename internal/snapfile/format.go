//go:build linux

// Package snapfile is the container of an exported snapshot: a sequence of JSON
// values, file contents and layers, in an order that writer and reader agree on.
// Both work in flat memory, and the reader trusts nothing.
//
// A file is the magic line, a 32-bit version, and one zstd stream. That holds the
// items and then their SHA-256. All numbers are big-endian.
//
//	value    a 32-bit length, and JSON
//	content  a 64-bit size; then extents in order, each a 32-bit length, a 64-bit
//	         offset and the data; then a length of 0. What no extent covers is zeros.
//	layer    a node for the top folder, and all below it, depth first. A file's node
//	         is followed by its content, and a folder's by its entries and a node "end".
//
// A node names one path element, so no item can name a place outside its layer.
package snapfile

import (
	"github.com/paddock-sandbox/paddock/api"
)

const (
	magic = "paddock-snapshot\n"
	// Version is the format that this build writes, and the latest that it reads.
	Version = 1

	windowBytes   = 4 << 20
	extentBytes   = 256 << 10
	maxValueBytes = 16 << 20
	maxFileBytes  = 1 << 44
	// maxDepth is above the depth to which a guest can make folders.
	maxDepth = 4096
	// blockBytes is what a name or a scrap of data may cost on a disk.
	blockBytes = 4096
)

type nodeType string

const (
	typeFolder   nodeType = "folder"
	typeEnd      nodeType = "end"
	typeFile     nodeType = "file"
	typeSymlink  nodeType = "symlink"
	typeHardLink nodeType = "hardlink"
	typeWhiteout nodeType = "whiteout"
)

// node is an entry of a layer, as the guest sees it.
type node struct {
	Type    nodeType `json:"type"`
	Name    api.Text `json:"name,omitempty"`
	UID     uint32   `json:"uid,omitempty"`
	GID     uint32   `json:"gid,omitempty"`
	Perm    uint32   `json:"perm,omitempty"`
	Seconds int64    `json:"mtime,omitempty"`
	Nanos   int64    `json:"mtime_ns,omitempty"`
	Target  api.Text `json:"target,omitempty"`
	Opaque  bool     `json:"opaque,omitempty"`
	Xattrs  []xattr  `json:"xattrs,omitempty"`
	// Link numbers a file that has several names in the layer.
	Link uint64 `json:"link,omitempty"`
}

type xattr struct {
	Name  api.Text `json:"name"`
	Value api.Text `json:"value"`
}

// Damaged is the error for a file that no sound Paddock wrote as it is.
func Damaged(format string, args ...any) error {
	return api.Errorf(api.Invalid, "the snapshot file is damaged: "+format, args...).
		WithHint("Nothing was imported. Copy or export it again.")
}
