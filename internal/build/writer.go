//go:build linux

package build

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

const (
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
	// A writer keeps each entry's header, and an archive can hold millions in a few kilobytes.
	maxHeaderBytes = 512 << 20
	headerCost     = 320
)

// writer writes the archive of a layer that will lie on a tree. Its entries have
// paths with no link in them, and come after their folders, as other tools expect.
type writer struct {
	below tree
	out   *tar.Writer
	// timeless leaves out all times, for an archive that is only hashed.
	timeless bool
	// expanded is given all that archives hold, even what is left out, and bounds it.
	expanded io.Writer
	room     int // for headers
	// written holds the header of each path so far.
	written map[string]*tar.Header
	// fresh holds the folders in which the tree below has nothing.
	fresh  map[string]bool
	buffer []byte
}

func newWriter(below tree, out io.Writer) *writer {
	return &writer{below: below, out: tar.NewWriter(out), written: map[string]*tar.Header{}, fresh: map[string]bool{}, room: maxHeaderBytes}
}

// headerOf describes a file, folder or link, but for its name.
func headerOf(dir *layer.Dir, entry layer.Entry) (h *tar.Header, err error) {
	h = &tar.Header{Mode: int64(entry.Mode & 0o7777), Uid: int(entry.UID), Gid: int(entry.GID), ModTime: time.Unix(entry.Host.Mtim.Sec, 0)}
	switch {
	case entry.IsSymlink():
		h.Typeflag = tar.TypeSymlink
		h.Linkname, err = dir.Readlink(entry)
		return h, err
	case entry.IsDir():
		h.Typeflag = tar.TypeDir
	default:
		h.Typeflag, h.Size = tar.TypeReg, entry.Host.Size
	}
	xattrs, err := dir.Xattrs(entry)
	for name, value := range xattrs {
		put(&h.PAXRecords, "SCHILY.xattr."+name, value)
	}
	return h, err
}

// lookup returns what is by now at a path with no link above it, or nil.
func (w *writer) lookup(real string) (*tar.Header, error) {
	if real == "/" {
		return &tar.Header{Typeflag: tar.TypeDir}, nil
	}
	if h := w.written[real]; h != nil || w.fresh[path.Dir(real)] {
		return h, nil
	}
	parent, entry, _, err := w.below.Resolve(real, false)
	if isAbsent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer parent.Close()
	return headerOf(parent, entry)
}

// resolve follows all the links in a path, whose end need not exist.
func (w *writer) resolve(name string) (string, error) {
	real := "/"
	for rest, links := layer.Split(name), 0; len(rest) > 0; {
		next := path.Join(real, rest[0])
		rest = rest[1:]
		h, err := w.lookup(next)
		switch {
		case err != nil:
			return "", err
		case h == nil || h.Typeflag != tar.TypeSymlink:
			real = next
			continue
		case links == layer.MaxLinks:
			return "", api.Errorf(api.Invalid, "%.200q: %w", name, unix.ELOOP)
		case path.IsAbs(h.Linkname):
			real = "/"
		}
		rest, links = append(layer.Split(h.Linkname), rest...), links+1
	}
	return real, nil
}

// isFolder reports whether a path with no link in it is a folder by now.
func (w *writer) isFolder(real string) bool {
	h, _ := w.lookup(real) // writing there will show any error
	return h != nil && h.Typeflag == tar.TypeDir
}

// makeFolders brings a folder and those above it into the layer. Those that exist stay as they are.
func (w *writer) makeFolders(real string, by owner) error {
	if h := w.written[real]; real == "/" || h != nil && h.Typeflag == tar.TypeDir {
		return nil
	}
	if err := w.makeFolders(path.Dir(real), by); err != nil {
		return err
	}
	h, err := w.lookup(real)
	switch {
	case err != nil:
		return err
	case h == nil:
		h = &tar.Header{Typeflag: tar.TypeDir, Mode: 0o755, Uid: by.uid, Gid: by.gid, ModTime: time.Now()}
	case h.Typeflag != tar.TypeDir:
		return api.Errorf(api.Invalid, "%.200q is in the way: it is not a folder", real)
	}
	return w.add(real, h, nil)
}

// add writes an entry, whose folder has been made.
func (w *writer) add(real string, h *tar.Header, content io.Reader) error {
	if strings.HasPrefix(path.Base(real), whiteoutPrefix) {
		return api.Errorf(api.Unsupported, "an image cannot hold %.200q: there, such a name deletes a file", real).WithHint("Rename it.")
	}
	if err := w.pay(h, real); err != nil {
		return err
	}
	old, err := w.lookup(real)
	isFolder, wasFolder := h.Typeflag == tar.TypeDir, old != nil && old.Typeflag == tar.TypeDir
	switch {
	case err != nil:
		return err
	case wasFolder && !isFolder:
		return api.Errorf(api.Invalid, "%.200q is a folder, which a file cannot replace", real)
	case isFolder && !wasFolder:
		w.fresh[real] = true
	}
	if h.Name, w.written[real] = real[1:], h; isFolder {
		h.Name += "/"
	}
	if w.timeless {
		h.ModTime = time.Time{}
	}
	if err := w.out.WriteHeader(h); err != nil || content == nil {
		return err
	}
	if w.buffer == nil {
		w.buffer = make([]byte, 256<<10)
	}
	_, err = io.CopyBuffer(w.out, io.LimitReader(content, h.Size), w.buffer)
	return err
}

func (w *writer) pay(h *tar.Header, name string) error {
	w.room -= headerCost + len(name) + len(h.Linkname)
	for key, value := range h.PAXRecords {
		w.room -= headerCost + len(key) + len(value)
	}
	if w.room < 0 {
		return api.Errorf(api.Exhausted, "there are too many files for one step").WithHint("Copy them in several, or unpack them in a RUN.")
	}
	return nil
}

// addText writes a file, and the folders above it.
func (w *writer) addText(real, text string, mode int64, by owner) error {
	h := &tar.Header{Typeflag: tar.TypeReg, Size: int64(len(text)), Mode: mode, Uid: by.uid, Gid: by.gid, ModTime: time.Now()}
	if err := w.makeFolders(path.Dir(real), owner{}); err != nil {
		return err
	}
	return w.add(real, h, strings.NewReader(text))
}

// cover puts an empty folder in place of whatever is at a path.
func (w *writer) cover(real string, attr layer.Attr) error {
	if err := w.makeFolders(path.Dir(real), owner{}); err != nil {
		return err
	}
	h := &tar.Header{Typeflag: tar.TypeDir, Mode: int64(attr.Mode & 0o7777), Uid: int(attr.UID), Gid: int(attr.GID), ModTime: time.Now()}
	err := w.add(real, h, nil)
	w.fresh[real] = true
	return errors.Join(err, w.out.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: path.Join(real, opaqueMarker)[1:]}))
}

// boundedWriter stops work that has been cancelled, or an archive that expands without end.
type boundedWriter struct {
	ctx  context.Context
	out  io.Writer
	room int64
}

func (b *boundedWriter) Write(data []byte) (int, error) {
	if b.room -= int64(len(data)); b.room < 0 {
		return 0, api.Errorf(api.Exhausted, "the files are larger than an image may be").WithHint("If that is right, raise image-limit in daemon.toml.")
	}
	if err := b.ctx.Err(); err != nil {
		return 0, err
	}
	return b.out.Write(data)
}
