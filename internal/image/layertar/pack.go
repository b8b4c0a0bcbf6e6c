//go:build linux

package layertar

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// Packer writes one OCI layer. A guest may be changing the folders that it reads.
type Packer struct {
	// Skip, if set, leaves an entry out, with all below it. The path is absolute.
	Skip func(path string, entry layer.Entry) bool

	out    *tar.Writer
	linked map[[2]uint64]string // to the first name of a file that has several
	buffer []byte
}

// NewPacker starts a layer. Close ends it.
func NewPacker(out io.Writer) *Packer {
	return &Packer{out: tar.NewWriter(out), linked: map[[2]uint64]string{}, buffer: make([]byte, 256<<10)}
}

// Close writes the end of the archive.
func (p *Packer) Close() error { return p.out.Close() }

// Changes adds what the upper sources change of the lower ones. Both go topmost first.
func (p *Packer) Changes(upper, lower []layer.Source) error {
	root, err := layer.Open(slices.Concat(upper, lower)...)
	if err != nil {
		return err
	}
	defer root.Close()
	below, err := layer.Open(lower...)
	if err != nil {
		return err
	}
	defer below.Close()
	return p.folder("/", root, len(upper), below)
}

// Tree adds all of dir as the folder at an absolute path, in place of whatever was there.
// Files in dir's last level are taken one by one, even if the host has linked them.
func (p *Packer) Tree(at string, attr layer.Attr, dir *layer.Dir) error {
	if err := p.out.WriteHeader(header(at+"/", tar.TypeDir, layer.Entry{Attr: attr})); err != nil {
		return err
	}
	if err := p.marker(at, opaqueMarker); err != nil {
		return err
	}
	return p.folder(at, dir, dir.Levels(), nil)
}

// folder packs the names that dir has above the level upper. Below is the
// folder as it was without them, or nil.
func (p *Packer) folder(at string, dir *layer.Dir, upper int, below *layer.Dir) error {
	names := map[string]bool{}
	for level := range upper {
		found, err := dir.Names(level)
		if err != nil {
			return fmt.Errorf("reading %.200q: %w", at, err)
		}
		for _, name := range found {
			names[name] = at != "/" || name != layer.WorkDir
		}
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if !names[name] {
			continue
		}
		entry, err := dir.Lookup(name)
		switch {
		case errors.Is(err, unix.ENOENT):
			err = p.deleted(at, name, below)
		case err != nil:
			err = fmt.Errorf("reading %.200q: %w", path.Join(at, name), err)
		case p.Skip == nil || !p.Skip(path.Join(at, name), entry):
			err = p.entry(path.Join(at, name), dir, entry, upper, below)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *Packer) deleted(at, name string, below *layer.Dir) error {
	if below == nil {
		return nil
	}
	if _, err := below.Lookup(name); errors.Is(err, unix.ENOENT) {
		return nil
	}
	return p.marker(at, whiteoutPrefix+name)
}

func (p *Packer) marker(at, name string) error {
	return p.out.WriteHeader(header(path.Join(at, name), tar.TypeReg, layer.Entry{}))
}

func header(at string, kind byte, entry layer.Entry) *tar.Header {
	return &tar.Header{
		Name: strings.TrimPrefix(at, "/"), Typeflag: kind, Mode: int64(entry.Mode & 0o7777),
		Uid: int(entry.UID), Gid: int(entry.GID), ModTime: time.Unix(entry.Host.Mtim.Sec, 0),
	}
}

func (p *Packer) entry(at string, dir *layer.Dir, entry layer.Entry, upper int, below *layer.Dir) error {
	if strings.HasPrefix(entry.Name, whiteoutPrefix) {
		return api.Errorf(api.Unsupported, "an image cannot hold %.200q: there, such a name deletes a file", at).WithHint("Rename it.")
	}
	xattrs, err := dir.Xattrs(entry)
	if err != nil {
		return unlessGone(at, err)
	}
	h := header(at, tar.TypeReg, entry)
	for name, value := range xattrs {
		if h.PAXRecords == nil {
			h.PAXRecords = map[string]string{}
		}
		h.PAXRecords[xattrPrefix+name] = value
	}
	switch {
	case entry.IsDir():
		h.Typeflag, h.Name = tar.TypeDir, h.Name+"/"
		return p.subfolder(h, dir, entry, upper, below)
	case entry.IsSymlink():
		h.Typeflag = tar.TypeSymlink
		if h.Linkname, err = dir.Readlink(entry); err != nil {
			return unlessGone(at, err)
		}
		return p.out.WriteHeader(h)
	}
	return p.file(h, dir, entry)
}

// unlessGone passes over a file that a guest has removed or replaced since it was listed.
func unlessGone(at string, err error) error {
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESTALE) || errors.Is(err, unix.ELOOP) {
		return nil
	}
	return fmt.Errorf("reading %.200q: %w", at, err)
}

func (p *Packer) subfolder(h *tar.Header, parent *layer.Dir, entry layer.Entry, upper int, below *layer.Dir) error {
	at := path.Clean("/" + h.Name)
	dir, err := parent.OpenDir(entry.Name)
	if err != nil {
		return unlessGone(at, err)
	}
	defer dir.Close()
	if err := p.out.WriteHeader(h); err != nil {
		return err
	}
	if below != nil {
		if below, err = below.OpenDir(entry.Name); err != nil && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	if below == nil {
		return p.folder(at, dir, upper, nil)
	}
	defer below.Close()
	for level := upper; level < dir.Levels(); level++ {
		if dir.Has(level) {
			return p.folder(at, dir, upper, below)
		}
	}
	if err := p.marker(at, opaqueMarker); err != nil {
		return err
	}
	return p.folder(at, dir, upper, nil)
}

func (p *Packer) file(h *tar.Header, dir *layer.Dir, entry layer.Entry) error {
	file, err := dir.OpenFile(entry)
	if err != nil {
		return unlessGone(h.Name, err)
	}
	defer file.Close()
	if entry.Host.Nlink > 1 && !dir.IsPlain(entry.Level) {
		id := [2]uint64{entry.Host.Dev, entry.Host.Ino}
		if first, seen := p.linked[id]; seen {
			h.Typeflag, h.Linkname = tar.TypeLink, first
			return p.out.WriteHeader(h)
		}
		p.linked[id] = h.Name
	}
	h.Size = entry.Host.Size
	if err := p.out.WriteHeader(h); err != nil {
		return err
	}
	// A file that has shrunk meanwhile is filled up.
	_, err = io.CopyBuffer(p.out, io.LimitReader(io.MultiReader(file, zeros{}), h.Size), p.buffer)
	return err
}

type zeros struct{}

func (zeros) Read(into []byte) (int, error) {
	clear(into)
	return len(into), nil
}
