//go:build linux

package layertar

import (
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/layer"
)

// maxDepth bounds the descriptors that a cursor holds.
const maxDepth = 256

// cursor keeps the folders of the latest path open, since an archive's next
// entry is nearly always close by. It follows links itself, inside the image.
type cursor struct {
	frames []frame // from the root down
	room   int64
}

type frame struct {
	name string
	dir  *layer.Dir
	// mtime is put back when the folder is left, since each new name changes it.
	mtime unix.Timespec
}

func (c *cursor) pay(bytes int64) error {
	if bytes > c.room {
		return ErrTooLarge
	}
	c.room -= bytes
	return nil
}

// leave closes the folders below depth.
func (c *cursor) leave(depth int) {
	for _, f := range c.frames[depth+1:] {
		_ = unix.UtimesNanoAt(f.dir.FD(top), ".", []unix.Timespec{f.mtime, f.mtime}, 0)
		f.dir.Close()
	}
	c.frames = c.frames[:depth+1]
}

// pathOf is the path, without links, of a name in the folder last entered.
func (c *cursor) pathOf(name string) string {
	var path strings.Builder
	for _, f := range c.frames[1:] {
		path.WriteString(f.name + "/")
	}
	return path.String() + name
}

// enter opens a folder, and brings it and those above it into the new layer.
// It is good until the next call.
func (c *cursor) enter(path string) (*layer.Dir, error) {
	depth := 0
	for rest, links := layer.Split(path), 0; len(rest) > 0; {
		name := rest[0]
		rest = rest[1:]
		if name == ".." {
			depth = max(depth-1, 0)
			continue
		}
		if depth+1 < len(c.frames) && c.frames[depth+1].name == name {
			depth++
			continue
		}
		c.leave(depth)
		target, err := c.descend(name)
		switch {
		case err != nil:
			return nil, fmt.Errorf("entering %.200q: %w", c.pathOf(name), err)
		case target == "":
			depth++
			continue
		case links == layer.MaxLinks:
			return nil, unix.ELOOP
		case strings.HasPrefix(target, "/"):
			depth = 0
		}
		rest, links = append(layer.Split(target), rest...), links+1
	}
	c.leave(depth)
	return c.frames[depth].dir, nil
}

// descend opens the folder name, or else returns the target of the link there.
func (c *cursor) descend(name string) (target string, err error) {
	if len(c.frames) > maxDepth {
		return "", fmt.Errorf("folders may nest %d deep", maxDepth)
	}
	parent := c.frames[len(c.frames)-1].dir
	entry, err := parent.Lookup(name)
	switch {
	case errors.Is(err, unix.ENOENT):
		if err = c.pay(nameCost); err == nil {
			err = node{Attr: layer.Attr{Mode: unix.S_IFDIR | 0o755}}.put(parent.FD(top), name, nil)
		}
	case err != nil:
	case entry.IsSymlink():
		if target, err = parent.Readlink(entry); target == "" && err == nil {
			err = unix.ENOENT
		}
		return target, err
	case !entry.IsDir():
		err = unix.ENOTDIR
	case entry.Level != top:
		err = c.copyUp(parent, entry)
	}
	if err != nil {
		return "", err
	}
	dir, err := parent.OpenDir(name)
	if err != nil {
		return "", err
	}
	var st unix.Stat_t
	err = unix.Fstat(dir.FD(top), &st)
	c.frames = append(c.frames, frame{name, dir, st.Mtim})
	return "", err
}

// copyUp repeats an entry of a lower layer in the new one.
func (c *cursor) copyUp(dir *layer.Dir, entry layer.Entry) (err error) {
	n := node{Attr: entry.Attr, mtime: entry.Host.Mtim}
	if n.xattrs, err = dir.Xattrs(entry); err != nil {
		return err
	}
	cost := int64(nameCost)
	switch {
	case entry.IsSymlink():
		if n.target, err = dir.Readlink(entry); err != nil {
			return err
		}
	case entry.IsRegular():
		file, err := dir.OpenFile(entry)
		if err != nil {
			return err
		}
		defer file.Close()
		n.content, cost = file, cost+entry.Host.Size
	}
	if err := c.pay(cost); err != nil {
		return err
	}
	return n.put(dir.FD(top), entry.Name, nil)
}
