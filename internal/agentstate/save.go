//go:build linux

package agentstate

import (
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/layer"
)

const incomingName = ".incoming"

// Save merges a sandbox's state into the store, file by file: the later one wins,
// so sandboxes that run side by side keep each other's sessions. Root is the
// guest's disk, which it may be changing. Save brings seen up to date.
func (s *Store) Save(slot Slot, root *layer.Dir, seen Seen) error {
	disk := home{root, slot.Home}
	found := survey(disk, slot)
	if len(found.files)+len(seen) == 0 {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := os.MkdirAll(s.folder(slot), 0o700); err != nil {
		return err
	}
	folder, err := os.OpenRoot(s.folder(slot))
	if err != nil {
		return err
	}
	defer folder.Close()
	m := newMerger(folder, found, seen)
	return errors.Join(m.apply(disk), folder.Chtimes(".", time.Now(), time.Now()), s.forgetOldProjects())
}

// home is a folder on a guest's disk.
type home struct {
	root *layer.Dir
	path string
}

// merger knows what the store should hold, and which of that the guest supplies.
type merger struct {
	root           *os.Root
	seen           Seen
	stored, wanted []stateFile
	incoming       map[string]bool
}

func newMerger(root *os.Root, found *surveyor, seen Seen) *merger {
	m := &merger{root: root, seen: seen, stored: list(root), incoming: map[string]bool{}}
	merged, present := map[string]stateFile{}, map[string]bool{}
	for _, file := range found.files {
		present[file.path] = true
	}
	for _, file := range m.stored {
		deleted := !present[file.path] && !found.partial() && seen[file.path] == file.modified.UnixNano()
		if !deleted && file.path != incomingName {
			merged[file.path] = file
		}
	}
	for _, file := range found.files {
		if seen[file.path] != file.modified.UnixNano() && file.modified.After(merged[file.path].modified) {
			merged[file.path], m.incoming[file.path] = file, true
		}
	}
	for _, file := range merged {
		m.wanted = append(m.wanted, file)
	}
	m.wanted = newest(m.wanted)
	return m
}

func (m *merger) apply(disk home) (err error) {
	wanted := map[string]bool{}
	for _, file := range m.wanted {
		wanted[file.path] = true
	}
	for _, file := range m.stored {
		for name := file.path; !wanted[file.path] && name != "." && m.root.Remove(name) == nil; {
			name = path.Dir(name) // and each folder that this leaves empty
		}
	}
	for _, file := range m.wanted {
		if m.incoming[file.path] {
			if failure := m.take(disk, file); err == nil {
				err = failure
			}
		}
	}
	return err
}

func (m *merger) take(disk home, file stateFile) error {
	source, err := openFile(disk, file.path)
	if err != nil {
		return nil //nolint:nilerr // the guest has just removed it
	}
	defer source.Close()
	target, err := m.root.OpenFile(incomingName, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = m.root.Remove(incomingName) }()
	_, err = io.Copy(target, io.LimitReader(source, file.size))
	err = errors.Join(err, target.Close(), m.root.Chtimes(incomingName, file.modified, file.modified), m.root.MkdirAll(path.Dir(file.path), 0o700))
	if err == nil {
		err = m.root.Rename(incomingName, file.path)
	}
	if err == nil {
		m.seen[file.path] = file.modified.UnixNano()
	}
	return err
}

// surveyor lists a guest's state, and gives up on one with too many names.
type surveyor struct {
	files []stateFile
	names int
	now   time.Time
}

func (s *surveyor) partial() bool { return s.names > limits.names }

func survey(disk home, slot Slot) *surveyor {
	s := &surveyor{now: time.Now()}
	for _, top := range slot.Agent.State {
		if parent, err := openParent(disk, top); err == nil {
			s.entry(parent, top, 0)
			parent.Close()
		}
	}
	return s
}

func (s *surveyor) entry(parent *layer.Dir, name string, depth int) {
	entry, err := parent.Lookup(path.Base(name))
	switch {
	case err != nil, !utf8.ValidString(name):
	case entry.IsRegular():
		// A time in the future would let one guest's file beat all later ones.
		modified := time.Unix(entry.Host.Mtim.Unix())
		if modified.After(s.now) {
			modified = time.Unix(entry.Host.Ctim.Unix())
		}
		s.files = append(s.files, stateFile{name, entry.Host.Size, modified})
	case entry.IsDir() && depth < limits.depth:
		dir, err := parent.OpenDir(entry.Name)
		if err != nil {
			return
		}
		defer dir.Close()
		for _, child := range s.namesIn(dir) {
			s.entry(dir, name+"/"+child, depth+1)
		}
	}
}

func (s *surveyor) namesIn(dir *layer.Dir) (names []string) {
	for level := 0; level < dir.Levels() && !s.partial(); level++ {
		if !dir.Has(level) {
			continue
		}
		fd, err := unix.Openat(dir.FD(level), ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			continue
		}
		folder := os.NewFile(uintptr(fd), "")
		found, _ := folder.Readdirnames(limits.names - s.names + 1)
		folder.Close()
		names, s.names = append(names, found...), s.names+len(found)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// openParent opens the folder that holds a file of the home. It follows no link.
func openParent(disk home, name string) (*layer.Dir, error) {
	return openBelow(disk.root, path.Dir(path.Join("/", disk.path, name))[1:])
}

func openBelow(dir *layer.Dir, name string) (*layer.Dir, error) {
	first, rest, more := strings.Cut(name, "/")
	child, err := dir.OpenDir(first)
	if err != nil || !more {
		return child, err
	}
	defer child.Close()
	return openBelow(child, rest)
}

func openFile(disk home, name string) (*os.File, error) {
	parent, err := openParent(disk, name)
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	entry, err := parent.Lookup(path.Base(name))
	if err != nil {
		return nil, err
	}
	return parent.OpenFile(entry)
}
