//go:build linux

package layer

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// MaxLinks is how many symbolic links one path may lead through.
const MaxLinks = 40

// Resolve finds a path below d, following links as a guest whose root is d would.
// The last name is followed only if follow is set. It returns the entry, the
// folder that holds it, for the caller to close, and the path without links.
func (d *Dir) Resolve(path string, follow bool) (parent *Dir, entry Entry, real string, err error) {
	var names []string
	open := []*Dir{d}
	leave := func(depth int) {
		for _, dir := range open[depth+1:] {
			dir.Close()
		}
		open, names = open[:depth+1], names[:depth]
	}
	defer leave(0)
	for rest, links := Split(path), 0; len(rest) > 0; {
		name, dir := rest[0], open[len(names)]
		if rest = rest[1:]; name == ".." {
			leave(max(len(names)-1, 0))
			continue
		}
		if entry, err = dir.Lookup(name); err != nil {
			return nil, entry, "", err
		}
		switch {
		case entry.IsSymlink() && (follow || len(rest) > 0):
			if links++; links > MaxLinks {
				return nil, entry, "", unix.ELOOP
			}
			target, err := dir.Readlink(entry)
			if err != nil {
				return nil, entry, "", err
			}
			if strings.HasPrefix(target, "/") {
				leave(0)
			}
			rest = append(Split(target), rest...)
		case len(rest) == 0:
			parent, err = dir.clone()
			return parent, entry, "/" + strings.Join(append(names, name), "/"), err
		default:
			if dir, err = dir.OpenDir(name); err != nil {
				return nil, entry, "", err
			}
			open, names = append(open, dir), append(names, name)
		}
	}
	return nil, entry, "", unix.EISDIR
}

// Split returns the names in a path, without the empty ones and ".".
func Split(path string) []string {
	return slices.DeleteFunc(strings.Split(path, "/"), func(name string) bool { return name == "" || name == "." })
}

func (d *Dir) clone() (*Dir, error) {
	other := *d
	other.fds = slices.Repeat([]int{absent}, len(d.fds))
	for level, fd := range d.fds {
		if fd == absent {
			continue
		}
		own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			other.Close()
			return nil, err
		}
		other.fds[level] = own
	}
	return &other, nil
}

// IsPlain reports whether the source at level is an ordinary folder.
func (d *Dir) IsPlain(level int) bool { return d.sources[level].Plain }
