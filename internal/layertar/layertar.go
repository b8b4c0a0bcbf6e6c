//go:build linux

// Package layertar reads a path of a sandbox's disk as a tar stream, with no guest.
package layertar

import (
	"archive/tar"
	"io"
	"io/fs"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/layer"
	"github.com/paddock-sandbox/paddock/internal/tarcopy"
)

const (
	maxLinks = 40
	// maxDepth bounds the descriptors that a guest's nested folders can take.
	maxDepth = 256
)

// Disk is a sandbox's files.
type Disk struct {
	Root *layer.Dir
	// Mounts holds top-level folders that have other sources than Root, by name.
	Mounts map[string]*layer.Dir
}

// Pack writes the absolute path to w as tarcopy.Pack would in the guest. Links
// on the way to it are resolved within the disk. Nothing is written if it is missing.
func (d Disk) Pack(w io.Writer, path string) error {
	walk := &walker{disk: d, trail: []*layer.Dir{d.Root}, entries: []layer.Entry{{Attr: layer.Attr{Mode: unix.S_IFDIR | 0o755}}}}
	defer walk.leaveTo(1)
	last, err := walk.resolve(path)
	if err != nil {
		return tarcopy.Describe(&fs.PathError{Path: path, Err: err})
	}
	walk.writer = tarcopy.NewWriter(w)
	if last == nil {
		err = walk.addFolder(tarcopy.Top(path))
	} else {
		err = walk.add(*last, tarcopy.Top(path))
	}
	if err != nil {
		return tarcopy.Describe(&fs.PathError{Path: path, Err: err})
	}
	return walk.writer.Close()
}

// walker stands in a folder, and holds those above it open.
type walker struct {
	disk    Disk
	trail   []*layer.Dir
	entries []layer.Entry // of the folders in trail
	writer  *tarcopy.Writer
}

func (w *walker) here() *layer.Dir { return w.trail[len(w.trail)-1] }

func (w *walker) enter(entry layer.Entry) (err error) {
	if len(w.trail) > maxDepth {
		return unix.ENAMETOOLONG
	}
	folder := w.disk.Mounts[entry.Name]
	if folder == nil || len(w.trail) > 1 {
		if folder, err = w.here().OpenDir(entry.Name); err != nil {
			return err
		}
	}
	w.trail, w.entries = append(w.trail, folder), append(w.entries, entry)
	return nil
}

func (w *walker) leaveTo(depth int) {
	for last := len(w.trail) - 1; last >= max(depth, 1); last-- {
		if w.trail[last] != w.disk.Mounts[w.entries[last].Name] {
			w.trail[last].Close()
		}
		w.trail, w.entries = w.trail[:last], w.entries[:last]
	}
}

// resolve walks to path. It returns its entry, or nil if it now stands in it.
func (w *walker) resolve(path string) (*layer.Entry, error) {
	names := strings.Split(path, "/")
	for links := 0; len(names) > 0; {
		name := names[0]
		if names = names[1:]; name == "" || name == "." {
			continue
		}
		if name == ".." {
			w.leaveTo(len(w.trail) - 1)
			continue
		}
		entry, err := w.here().Lookup(name)
		switch {
		case err != nil:
		case len(names) == 0:
			return &entry, nil
		case entry.IsDir():
			err = w.enter(entry)
		case !entry.IsSymlink():
			err = unix.ENOTDIR
		case links == maxLinks:
			err = unix.ELOOP
		default:
			var target string
			if target, err = w.here().Readlink(entry); strings.HasPrefix(target, "/") {
				w.leaveTo(1)
			}
			names, links = append(strings.Split(target, "/"), names...), links+1
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func record(entry layer.Entry, name string, kind byte) tarcopy.Entry {
	return tarcopy.Entry{Name: name, Type: kind, Perm: int64(entry.Mode), Modified: time.Unix(entry.Host.Mtim.Unix())}
}

func (w *walker) add(entry layer.Entry, name string) (err error) {
	switch {
	case entry.IsDir():
		if err := w.enter(entry); err != nil {
			return err
		}
		defer w.leaveTo(len(w.trail) - 1)
		return w.addFolder(name)
	case entry.IsSymlink():
		link := record(entry, name, tar.TypeSymlink)
		if link.Target, err = w.here().Readlink(entry); err != nil {
			return err
		}
		return w.writer.Add(link, nil)
	}
	content, err := w.here().OpenFile(entry)
	if err != nil {
		return err
	}
	defer content.Close()
	file := record(entry, name, tar.TypeReg)
	file.Size = entry.Host.Size
	return w.writer.Add(file, content)
}

// addFolder adds the folder in which the walker stands.
func (w *walker) addFolder(name string) error {
	children, err := w.here().List()
	if err != nil {
		return err
	}
	if err := w.writer.Add(record(w.entries[len(w.entries)-1], name, tar.TypeDir), nil); err != nil {
		return err
	}
	for _, child := range children {
		if err := w.add(child, name+"/"+child.Name); err != nil {
			return err
		}
	}
	return nil
}
