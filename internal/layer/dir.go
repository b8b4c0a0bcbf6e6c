//go:build linux

package layer

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	absent   = -1
	dirFlags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	// O_NONBLOCK keeps a pipe that took a file's place from stalling the open.
	fileFlags = unix.O_NOFOLLOW | unix.O_CLOEXEC | unix.O_NONBLOCK | unix.O_NOCTTY
)

// Source is one folder of a stack.
type Source struct {
	Path string
	// Owner is the guest's user and group id for files that record no other.
	Owner uint32
	// Plain marks an ordinary folder, in which attributes and whiteouts mean nothing.
	Plain bool
	// Omit lists names at the source's top that are to count as absent.
	Omit []string
}

// Dir is a folder as the guest sees it: one folder of each source, merged.
//
// It works from descriptors, one name at a time, and never follows a link, so
// it is safe on a stack that a guest is changing. Errors are bare errnos.
type Dir struct {
	sources []Source
	fds     []int // for each source, or absent
	isRoot  bool
}

// Entry is a regular file, folder or symbolic link in a Dir.
type Entry struct {
	Name string
	Attr
	// Level is the index of the topmost source that has the entry.
	Level int
	// Host is the status of the file in that source.
	Host unix.Stat_t
}

// Open merges the sources, topmost first, into one folder.
func Open(sources ...Source) (*Dir, error) {
	d := &Dir{sources: sources, isRoot: true}
	for _, source := range sources {
		fd, err := unix.Open(source.Path, dirFlags&^unix.O_NOFOLLOW, 0)
		if err != nil {
			d.Close()
			return nil, &fs.PathError{Op: "open", Path: source.Path, Err: err}
		}
		d.fds = append(d.fds, fd)
	}
	return d, nil
}

// OpenSubtree opens the top-level folder name of the layers, merged over the
// plain folder base. Base is the last level.
func OpenSubtree(layers []Source, name string, base Source) (*Dir, error) {
	root, err := Open(layers...)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	bottom, err := Open(base)
	if err != nil {
		return nil, err
	}
	d, reachesBottom, err := root.descend(name)
	if err != nil {
		bottom.Close()
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	if !reachesBottom {
		bottom.Close()
	}
	d.sources = append(slices.Clone(layers), base)
	d.fds = append(d.fds, bottom.fds[0])
	return d, nil
}

// Close releases the folder's descriptors.
func (d *Dir) Close() {
	for level := range d.fds {
		d.SetFD(level, absent)
	}
}

// Push puts an empty layer, open as fd, on top. It has the old top's default
// owner, and the Dir takes over fd. Folders opened earlier must be opened again.
func (d *Dir) Push(fd int) {
	d.sources = slices.Concat(d.sources[:1], d.sources)
	d.fds = slices.Concat([]int{fd}, d.fds)
}

// Levels is the number of sources.
func (d *Dir) Levels() int { return len(d.fds) }

// Has reports whether the source at level contributes to the folder.
func (d *Dir) Has(level int) bool { return d.fds[level] != absent }

// FD is the folder's descriptor in the source at level, or -1.
func (d *Dir) FD(level int) int { return d.fds[level] }

// SetFD makes fd, which may be -1, the folder's part at level. The Dir owns it.
func (d *Dir) SetFD(level, fd int) {
	if d.Has(level) {
		_ = unix.Close(d.fds[level])
	}
	d.fds[level] = fd
}

// Lookup finds name. Sockets, pipes and devices do not exist for it.
func (d *Dir) Lookup(name string) (Entry, error) { return d.LookupFrom(0, name) }

// LookupFrom is Lookup as if the sources above level were not there.
func (d *Dir) LookupFrom(level int, name string) (Entry, error) {
	if !ValidName(name) {
		return Entry{}, unix.EINVAL
	}
	for ; level < len(d.fds); level++ {
		if !d.Has(level) || d.omits(level, name) {
			continue
		}
		entry := Entry{Name: name, Level: level}
		err := unix.Fstatat(d.fds[level], name, &entry.Host, unix.AT_SYMLINK_NOFOLLOW)
		if errors.Is(err, unix.ENOENT) {
			continue
		}
		if err != nil {
			return Entry{}, err
		}
		return entry, d.readAttr(&entry)
	}
	return Entry{}, unix.ENOENT
}

func (d *Dir) omits(level int, name string) bool {
	return d.isRoot && slices.Contains(d.sources[level].Omit, name)
}

// ValidName reports whether name is a single path component.
func ValidName(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.Contains(name, "/")
}

func (d *Dir) readAttr(entry *Entry) error {
	source := d.sources[entry.Level]
	entry.Attr = Attr{UID: source.Owner, GID: source.Owner, Mode: entry.Host.Mode}
	if !entry.IsRegular() && !entry.IsDir() && !entry.IsSymlink() {
		return unix.ENOENT
	}
	if source.Plain || entry.IsSymlink() {
		return nil
	}
	fd, err := unix.Openat(d.fds[entry.Level], entry.Name, unix.O_RDONLY|fileFlags, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	entry.Attr, err = GetAttr(fd, &entry.Host, source.Owner)
	return err
}

// OpenDir opens the folder name.
func (d *Dir) OpenDir(name string) (*Dir, error) {
	child, _, err := d.descend(name)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(child.fds, func(fd int) bool { return fd != absent }) {
		return nil, unix.ENOENT
	}
	return child, nil
}

// descend also reports whether a source below the last would still show through.
func (d *Dir) descend(name string) (child *Dir, reachesBottom bool, err error) {
	if !ValidName(name) {
		return nil, false, unix.EINVAL
	}
	child = &Dir{sources: d.sources, fds: slices.Repeat([]int{absent}, len(d.fds))}
	for level, parent := range d.fds {
		if parent == absent || d.omits(level, name) {
			continue
		}
		fd, err := unix.Openat(parent, name, dirFlags, 0)
		switch {
		case errors.Is(err, unix.ENOENT):
			continue
		case errors.Is(err, unix.ENOTDIR), errors.Is(err, unix.ELOOP):
			return child, false, nil
		case err != nil:
			child.Close()
			return nil, false, err
		}
		child.fds[level] = fd
		if !d.sources[level].Plain && IsOpaque(fd) {
			return child, false, nil
		}
	}
	return child, true, nil
}

// OpenFD opens an entry's host file with the given access mode.
func (d *Dir) OpenFD(entry Entry, flags int) (int, error) {
	fd, err := unix.Openat(d.fds[entry.Level], entry.Name, flags|fileFlags, 0)
	if err != nil {
		return -1, err
	}
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil || st.Mode&unix.S_IFMT != entry.Host.Mode&unix.S_IFMT {
		_ = unix.Close(fd)
		return -1, unix.ESTALE
	}
	return fd, nil
}

// OpenFile opens a regular file for reading.
func (d *Dir) OpenFile(entry Entry) (*os.File, error) {
	fd, err := d.OpenFD(entry, unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), entry.Name), nil
}

// Readlink returns a symbolic link's target.
func (d *Dir) Readlink(entry Entry) (string, error) {
	flags := unix.O_RDONLY
	if entry.Host.Mode&unix.S_IFMT == unix.S_IFLNK {
		flags = unix.O_PATH
	}
	fd, err := d.OpenFD(entry, flags)
	if err != nil {
		return "", err
	}
	defer func() { _ = unix.Close(fd) }()
	return ReadlinkFD(fd)
}

// List returns the folder's entries, sorted by name.
func (d *Dir) List() ([]Entry, error) {
	names := map[string]struct{}{}
	for level := range d.fds {
		found, err := d.Names(level)
		if err != nil {
			return nil, err
		}
		for _, name := range found {
			names[name] = struct{}{}
		}
	}
	entries := make([]Entry, 0, len(names))
	for _, name := range slices.Sorted(maps.Keys(names)) {
		entry, err := d.Lookup(name)
		if errors.Is(err, unix.ENOENT) {
			continue
		}
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

// Names returns the names that the source at level has in the folder, whiteouts
// included, in no order.
func (d *Dir) Names(level int) ([]string, error) {
	if !d.Has(level) {
		return nil, nil
	}
	return Names(d.fds[level])
}
