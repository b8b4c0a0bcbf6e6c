// Package gitindex lists the paths in a git index file that may be hostile.
package gitindex

import (
	"bytes"
	"encoding/binary"
	"slices"
)

const (
	headerBytes  = 12
	statBytes    = 40
	extendedFlag = 0x4000
	lengthMask   = 0x0fff
)

// Paths returns the index's paths, sorted, or nil if it is damaged or their
// total length is over maxBytes. It reads versions 2 to 4, with either hash.
func Paths(index []byte, maxBytes int) []string {
	if len(index) < headerBytes || string(index[:4]) != "DIRC" {
		return nil
	}
	for _, hashBytes := range []int{20, 32} {
		if paths := parse(index, hashBytes, maxBytes); paths != nil {
			slices.Sort(paths)
			return paths
		}
	}
	return nil
}

func parse(index []byte, hashBytes, budget int) (paths []string) {
	version, rest := binary.BigEndian.Uint32(index[4:]), index[headerBytes:]
	previous := ""
	for range binary.BigEndian.Uint32(index[8:]) {
		at := statBytes + hashBytes + 2
		if len(rest) < at+4 {
			return nil
		}
		flags := binary.BigEndian.Uint16(rest[at-2:])
		if flags&extendedFlag != 0 {
			at += 2
		}
		prefix := ""
		if version == 4 {
			dropped, size := varint(rest[at:])
			if size == 0 || dropped > len(previous) {
				return nil
			}
			prefix, at = previous[:len(previous)-dropped], at+size
		}
		length := bytes.IndexByte(rest[at:], 0)
		if budget -= len(prefix) + length; length < 0 || budget < 0 || min(len(prefix)+length, lengthMask) != int(flags&lengthMask) {
			return nil
		}
		previous = prefix + string(rest[at:at+length])
		paths = append(paths, previous)
		if at += length + 1; version != 4 {
			at = (at + 7) &^ 7
		}
		rest = rest[min(at, len(rest)):]
	}
	return paths
}

// varint reads git's offset encoding. A size of 0 means that it is damaged.
func varint(data []byte) (value, size int) {
	for i, b := range data[:min(len(data), 3)] {
		if value += int(b & 0x7f); b < 0x80 {
			return value, i + 1
		}
		value = (value + 1) << 7
	}
	return 0, 0
}
