package hostgit

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// The layout of git's index is described in gitformat-index(5).
const (
	indexSignature = "DIRC"
	statBytes      = 40

	flagExtended     = 0x4000
	flagNameLength   = 0x0fff
	flagSkipWorktree = 0x4000 // among the extended flags

	modeSubmodule = 0o160000

	// maxExpansion bounds the paths by the file's size, since in version 4 each may repeat the
	// one before. An entry takes 64 bytes, and a path that Linux can open 4,096.
	maxExpansion = 64
)

var (
	errDamagedIndex = errors.New("git's index is damaged")
	errPartialIndex = errors.New("git's index has a form that Paddock does not know")
	bigEndian       = binary.BigEndian
)

// Index is git's list of tracked files.
type Index struct {
	Entries []IndexEntry
	// Trees is git's cache of the entries' tree objects. It must be dropped when
	// an entry's path or content is changed.
	Trees []byte
	// Written is the file's time. Git trusts no entry that is as new.
	Written time.Time
}

// IndexEntry is one version of one tracked path.
type IndexEntry struct {
	Path string
	ID   []byte

	stat            [statBytes]byte
	flags, extended uint16
}

// IsSubmodule reports whether the entry names a commit of another repository.
func (e *IndexEntry) IsSubmodule() bool { return bigEndian.Uint32(e.stat[24:]) == modeSubmodule }

// SkipWorktree tells git not to miss the file.
func (e *IndexEntry) SkipWorktree() { e.extended |= flagSkipWorktree }

// Reset makes the entry a merged one of the given content.
func (e *IndexEntry) Reset(mode uint32, id []byte) {
	*e = IndexEntry{Path: e.Path, ID: id}
	bigEndian.PutUint32(e.stat[24:], mode)
}

// Doubt makes git read the file again if it has these times and the entry has
// others. changed may be zero.
func (e *IndexEntry) Doubt(modified, changed time.Time) {
	differs := func(field []byte, t time.Time) bool {
		seconds, nanoseconds := bigEndian.Uint32(field), bigEndian.Uint32(field[4:])
		return seconds != uint32(t.Unix()) || nanoseconds != 0 && int(nanoseconds) != t.Nanosecond()
	}
	if differs(e.stat[8:], modified) || !changed.IsZero() && differs(e.stat[:], changed) {
		bigEndian.PutUint32(e.stat[36:], 0) // git's own mark for this
	}
}

// ReadIndex reads the index, and makes it the scratch repository's too.
func (s *Session) ReadIndex(ctx context.Context) (*Index, error) {
	info, err := os.Lstat(filepath.Join(s.GitDir, "index"))
	if errors.Is(err, fs.ErrNotExist) {
		return &Index{}, nil
	}
	if err != nil {
		return nil, err
	}
	data, err := s.copyToScratch("index")
	if err != nil {
		return nil, err
	}
	index, err := parseIndex(data, s.NewHash().Size())
	if errors.Is(err, errPartialIndex) {
		index, err = s.readWholeIndex(ctx)
	}
	if err != nil {
		return nil, err
	}
	index.Written = info.ModTime()
	return index, nil
}

func (s *Session) copyToScratch(name string) ([]byte, error) {
	data, err := ReadFile(s.GitDir, name, maxOutputBytes)
	if err != nil {
		return nil, err
	}
	return data, os.WriteFile(filepath.Join(s.Dir, name), data, 0o600)
}

// readWholeIndex has git expand a split or sparse index.
func (s *Session) readWholeIndex(ctx context.Context) (*Index, error) {
	shared, err := fs.Glob(os.DirFS(s.GitDir), "sharedindex.*")
	if err != nil {
		return nil, err
	}
	for _, name := range shared {
		if _, err := s.copyToScratch(name); err != nil {
			return nil, err
		}
	}
	if err := s.Scratch(ctx, nil, nil, "update-index", "--no-split-index", "--force-write-index"); err != nil {
		return nil, err
	}
	data, err := os.ReadFile(filepath.Join(s.Dir, "index"))
	if err != nil {
		return nil, err
	}
	return parseIndex(data, s.NewHash().Size())
}

func parseIndex(data []byte, idBytes int) (*Index, error) {
	if len(data) < 12+idBytes || string(data[:4]) != indexSignature {
		return nil, errDamagedIndex
	}
	version, count := bigEndian.Uint32(data[4:]), bigEndian.Uint32(data[8:])
	if version < 2 || version > 4 {
		return nil, errPartialIndex
	}
	data = data[12 : len(data)-idBytes]
	index := &Index{Entries: make([]IndexEntry, 0, min(int(count), len(data)/statBytes))}
	var entry IndexEntry
	room := min(maxExpansion*len(data), maxOutputBytes)
	for range count {
		var ok bool
		entry, data, ok = parseIndexEntry(data, idBytes, version, entry.Path)
		if room -= len(entry.Path); !ok || room < 0 {
			return nil, errDamagedIndex
		}
		index.Entries = append(index.Entries, entry)
	}
	for len(data) >= 8 {
		name, size := string(data[:4]), int(bigEndian.Uint32(data[4:]))
		switch {
		case size > len(data)-8:
			return nil, errDamagedIndex
		case name[0] < 'A' || name[0] > 'Z': // it cannot be passed over
			return nil, errPartialIndex
		case name == "TREE":
			index.Trees = data[8 : 8+size]
		}
		data = data[8+size:]
	}
	return index, nil
}

func parseIndexEntry(data []byte, idBytes int, version uint32, previous string) (e IndexEntry, rest []byte, ok bool) {
	at := statBytes + idBytes + 2
	if len(data) < at+2 {
		return e, nil, false
	}
	e = IndexEntry{stat: [statBytes]byte(data), ID: data[statBytes : at-2], flags: bigEndian.Uint16(data[at-2:])}
	if e.flags&flagExtended != 0 {
		e.extended = bigEndian.Uint16(data[at:])
		at += 2
	}
	if version == 4 {
		// The path is the previous one, less some bytes at its end, and then the rest.
		cut, size := parseOffset(data[at:], len(previous))
		if size == 0 {
			return e, nil, false
		}
		e.Path, at = previous[:len(previous)-cut], at+size
	}
	name, rest, ok := bytes.Cut(data[at:], []byte{0})
	e.Path += string(name)
	if version == 4 {
		return e, rest, ok
	}
	end := (at + len(name) + 8) &^ 7
	return e, data[min(end, len(data)):], ok && end <= len(data)
}

// parseOffset reads one of git's numbers of varying length. Its size is 0 if it is bad.
func parseOffset(data []byte, limit int) (value, size int) {
	for i, b := range data {
		if value = value<<7 | int(b&0x7f); value > limit {
			break
		}
		if b&0x80 == 0 {
			return value, i + 1
		}
		value++
	}
	return 0, 0
}

// EncodeIndex returns an index file that any git can read.
func (s *Session) EncodeIndex(index *Index) []byte {
	out := make([]byte, 0, 128*len(index.Entries)+len(index.Trees))
	out = append(out, indexSignature+"\x00\x00\x00\x02"...)
	out = bigEndian.AppendUint32(out, uint32(len(index.Entries)))
	for i := range index.Entries {
		e, start := &index.Entries[i], len(out)
		out = append(append(out, e.stat[:]...), e.ID...)
		flags := e.flags&^(flagExtended|flagNameLength) | uint16(min(len(e.Path), flagNameLength))
		if e.extended == 0 {
			out = bigEndian.AppendUint16(out, flags)
		} else {
			out = bigEndian.AppendUint16(bigEndian.AppendUint16(out, flags|flagExtended), e.extended)
			out[7] = 3 // the version that has extended flags
		}
		out = append(out, e.Path...)
		out = append(out, make([]byte, 8-(len(out)-start)%8)...)
	}
	if len(index.Trees) > 0 {
		out = bigEndian.AppendUint32(append(out, "TREE"...), uint32(len(index.Trees)))
		out = append(out, index.Trees...)
	}
	sum := s.NewHash()
	sum.Write(out)
	return sum.Sum(out)
}
