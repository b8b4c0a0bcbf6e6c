//go:build linux

package layer

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Merge makes the layer target, which has the effect of the sources together.
// They must have one default owner and never change, since it shares their files.
func Merge(target string, sources []Source) error {
	if err := os.Mkdir(target, 0o700); err != nil {
		return err
	}
	to, err := unix.Open(target, dirFlags, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(to) }()
	return flatten(to, sources, func(d *Dir, entry Entry, to int, _ string) error {
		return unix.Linkat(d.fds[entry.Level], entry.Name, to, entry.Name, 0)
	})
}

// placer puts an entry other than a folder into the folder to. At is its path in the layer.
type placer func(d *Dir, entry Entry, to int, at string) error

func flatten(to int, sources []Source, place placer) error {
	from, err := Open(sources...)
	if err != nil {
		return err
	}
	defer from.Close()
	return errors.Join(from.mergeInto(to, "", place), unix.Syncfs(to))
}

func (d *Dir) mergeInto(to int, at string, place placer) error {
	seen := map[string]bool{}
	for level := range d.fds {
		names, err := d.Names(level)
		if err != nil {
			return err
		}
		for _, name := range names {
			if seen[name] {
				continue
			}
			seen[name] = true
			switch entry, err := d.Lookup(name); {
			case errors.Is(err, unix.ENOENT):
				err = Whiteout(to, name)
				if err != nil {
					return err
				}
			case err != nil:
				return err
			default:
				if err := d.mergeEntry(entry, to, at+name, place); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (d *Dir) mergeEntry(entry Entry, to int, at string, place placer) error {
	if !entry.IsDir() {
		return place(d, entry, to, at)
	}
	child, reachesBottom, err := d.descend(entry.Name)
	if err != nil {
		return err
	}
	defer child.Close()
	fd, err := Make(to, entry.Name, entry.Attr, "", d.sources[entry.Level].Owner)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	if err := d.copyXattrs(entry, fd); err != nil {
		return err
	}
	if !reachesBottom {
		if err := SetOpaque(fd); err != nil {
			return err
		}
	}
	if err := child.mergeInto(fd, at+"/", place); err != nil {
		return err
	}
	return unix.UtimesNanoAt(to, entry.Name, []unix.Timespec{entry.Host.Atim, entry.Host.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
}

func (d *Dir) copyXattrs(entry Entry, to int) error {
	xattrs, err := d.Xattrs(entry)
	if err == nil && len(xattrs) > 0 {
		err = SetXattrs(to, xattrs)
	}
	return err
}
