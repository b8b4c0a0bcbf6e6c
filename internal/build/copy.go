//go:build linux

package build

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	mode "github.com/tonistiigi/dchapes-mode"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// copySpec is a COPY or an ADD, with its variables filled in.
type copySpec struct {
	instructions.SourcesAndDest
	From, Chown, Chmod string
	Unpack             bool
}

// copier writes one copy into a layer.
type copier struct {
	*writer
	from tree
	// owner and chmod are nil where files keep their own.
	owner  *owner
	chmod  func(*tar.Header)
	unpack bool
	linked map[[2]uint64]string // to the first name of a file that has several
}

// parseMode reads a --chmod, in numbers or letters. It returns nil for none.
func parseMode(text string) (func(*tar.Header), error) {
	if text == "" {
		return nil, nil
	}
	if bits, err := strconv.ParseUint(text, 8, 12); err == nil {
		return func(h *tar.Header) { h.Mode = int64(bits) }, nil
	}
	set, err := mode.ParseWithUmask(text, 0)
	if err != nil || text[0] >= '0' && text[0] <= '9' {
		return nil, api.Errorf(api.Invalid, "%.100q is not a mode", text).WithHint("Write it like 0755 or u=rwX,go=rX.")
	}
	return func(h *tar.Header) {
		changed := set.Apply(h.FileInfo().Mode())
		h.Mode = int64(changed.Perm())
		for flag, bit := range map[fs.FileMode]int64{fs.ModeSetuid: unix.S_ISUID, fs.ModeSetgid: unix.S_ISGID, fs.ModeSticky: unix.S_ISVTX} {
			if changed&flag != 0 {
				h.Mode |= bit
			}
		}
	}, nil
}

// writeCopy puts the sources at the absolute path dest.
func writeCopy(w *writer, from tree, spec copySpec, dest string) (err error) {
	c := &copier{writer: w, from: from, unpack: spec.Unpack}
	if c.chmod, err = parseMode(spec.Chmod); err != nil {
		return err
	}
	if spec.Chown != "" {
		by, err := w.below.findOwner(spec.Chown)
		if c.owner = &by; err != nil {
			return err
		}
	}
	sources, err := from.findSources(spec.SourcePaths)
	if err != nil {
		return err
	}
	if dest, err = w.resolve(dest); err != nil {
		return err
	}
	last := path.Base(spec.DestPath)
	intoFolder := strings.HasSuffix(spec.DestPath, "/") || last == "." || last == ".." || w.isFolder(dest)
	if !intoFolder && len(sources)+len(spec.SourceContents) > 1 {
		return api.Errorf(api.Invalid, "several sources need a folder to go into").WithHint("End the destination with a slash.")
	}
	placeOf := func(source string) string {
		if intoFolder {
			return path.Join(dest, path.Base(source))
		}
		return dest
	}
	for _, source := range sources {
		if err := c.copySource(source, dest, placeOf(source)); err != nil {
			return err
		}
	}
	for _, inline := range spec.SourceContents {
		h := &tar.Header{Typeflag: tar.TypeReg, Mode: 0o644, Size: int64(len(inline.Data)), ModTime: time.Now()}
		if err := errors.Join(c.makeFolders(path.Dir(placeOf(inline.Path)), c.maker()), c.put(placeOf(inline.Path), h, strings.NewReader(inline.Data))); err != nil {
			return err
		}
	}
	return nil
}

// findSources lets a wildcard match nothing, as Docker does.
func (t tree) findSources(patterns []string) (sources []string, err error) {
	for _, pattern := range patterns {
		matches, err := t.glob(pattern)
		if err != nil {
			return nil, err
		}
		for _, match := range matches {
			parent, _, _, err := t.Resolve(match, true)
			switch {
			case err == nil:
				parent.Close()
			case isAbsent(err) && hasWildcard(pattern):
				continue
			case isAbsent(err):
				return nil, t.missing(pattern)
			case !errors.Is(err, unix.EISDIR):
				return nil, api.Errorf(api.Invalid, "%.200q: %w", pattern, err)
			}
			sources = append(sources, match)
		}
	}
	return sources, nil
}

func (t tree) missing(name string) error {
	failure := api.Errorf(api.Invalid, "%s has no %.200q", t.name, name)
	if t.name == contextName {
		return failure.WithHint("Check the path and .dockerignore. No path or link leads out of the build's folder.")
	}
	return failure
}

// maker owns the folders that the copy has to make.
func (c *copier) maker() owner {
	if c.owner == nil {
		return owner{}
	}
	return *c.owner
}

// copySource puts what a folder or an archive holds into dest, and any other file at asFile.
func (c *copier) copySource(source, dest, asFile string) error {
	dir, _, err := c.from.openFolder(source)
	if err == nil {
		defer dir.Close()
		if err := c.makeFolders(dest, c.maker()); err != nil {
			return err
		}
		return c.copyFolder(dir, dest)
	}
	parent, entry, _, err := c.from.Resolve(source, true)
	if err != nil {
		return err
	}
	defer parent.Close()
	if c.unpack {
		if unpacked, err := c.unpackIfArchive(parent, entry, dest); unpacked || err != nil {
			return err
		}
	}
	if err := c.makeFolders(path.Dir(asFile), c.maker()); err != nil {
		return err
	}
	return c.copyEntry(parent, entry, asFile)
}

func (c *copier) copyFolder(dir *layer.Dir, dest string) error {
	entries, err := dir.List()
	for i := 0; err == nil && i < len(entries); i++ {
		err = c.copyEntry(dir, entries[i], path.Join(dest, entries[i].Name))
	}
	return err
}

func (c *copier) copyEntry(dir *layer.Dir, entry layer.Entry, at string) error {
	h, err := headerOf(dir, entry)
	switch {
	case err != nil:
		return err
	case entry.IsSymlink():
		return c.put(at, h, nil)
	case entry.IsDir():
		if at, err = c.putFolder(at, h); err != nil {
			return err
		}
		inner, err := dir.OpenDir(entry.Name)
		if err != nil {
			return err
		}
		defer inner.Close()
		return c.copyFolder(inner, at)
	}
	// A context's files are linked to those of its earlier uploads, which means nothing here.
	if id := [2]uint64{entry.Host.Dev, entry.Host.Ino}; entry.Host.Nlink > 1 && !dir.IsPlain(entry.Level) {
		if first := c.linked[id]; first != "" && first != at {
			h.Typeflag, h.Linkname, h.Size = tar.TypeLink, first[1:], 0
			return c.put(at, h, nil)
		}
		if c.linked == nil {
			c.linked = map[[2]uint64]string{}
		}
		c.linked[id] = at
	}
	file, err := dir.OpenFile(entry)
	if err != nil {
		return err
	}
	defer file.Close()
	return c.put(at, h, file)
}

// putFolder keeps a link that is at the path, such as /bin, and returns where it leads.
func (c *copier) putFolder(at string, h *tar.Header) (string, error) {
	old, err := c.lookup(at)
	if err != nil {
		return "", err
	}
	if old == nil || old.Typeflag != tar.TypeSymlink {
		return at, c.put(at, h, nil)
	}
	if at, err = c.resolve(at); err != nil {
		return "", err
	}
	return at, c.makeFolders(at, c.maker())
}

func (c *copier) put(at string, h *tar.Header, content io.Reader) error {
	if c.owner != nil {
		h.Uid, h.Gid = c.owner.uid, c.owner.gid
	}
	if c.chmod != nil && h.Typeflag != tar.TypeSymlink {
		c.chmod(h)
	}
	return c.add(at, h, content)
}
