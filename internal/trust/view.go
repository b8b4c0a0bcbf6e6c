//go:build linux

package trust

import (
	"io"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

const (
	maxLinks     = 40
	maxFileBytes = 8 << 20
)

// view reads an image as a guest would see it. An image's links are never followed on the host.
type view struct {
	layers *layer.Dir
	binds  []image.Bind
}

// file is what an image has at a path.
type file struct {
	layer.Attr
	content []byte // or a link's target
}

func openView(img image.Image) (*view, error) {
	var sources []layer.Source
	for _, dir := range img.Layers {
		sources = append(sources, layer.Source{Path: dir})
	}
	layers, err := layer.Open(sources...)
	return &view{layers: layers, binds: img.Binds}, err
}

// resolve returns a path with no link in it. Its end need not exist. It is "" if the path cannot.
func (v *view) resolve(name string) string {
	real, pending := "/", strings.Split(name, "/")
	for links := 0; len(pending) > 0; {
		next := path.Join(real, pending[0])
		pending = pending[1:]
		switch f, exists := v.at(next, false); {
		case !exists || f.IsDir() || f.IsRegular() && len(pending) == 0:
			real = next
		case !f.IsSymlink() || links == maxLinks:
			return ""
		default:
			if links++; path.IsAbs(string(f.content)) {
				real = "/"
			}
			pending = append(strings.Split(string(f.content), "/"), pending...)
		}
	}
	return real
}

// read returns the content of the regular file that a path leads to.
func (v *view) read(name string) (content []byte, exists bool) {
	f, exists := v.at(v.resolve(name), true)
	if !exists || !f.IsRegular() {
		return nil, false
	}
	return f.content, true
}

// at looks at a path with no link before its end.
func (v *view) at(real string, withContent bool) (file, bool) {
	if real == "" {
		return file{}, false
	}
	if real == "/" {
		return file{Attr: layer.Attr{Mode: unix.S_IFDIR | 0o755}}, true
	}
	names := strings.Split(real[1:], "/")
	if f, exists, hidden := fileBelow(v.layers, names, withContent); exists || hidden {
		return f, exists
	}
	for _, bind := range v.binds {
		if rest, ok := strings.CutPrefix(real+"/", bind.Target+"/"); ok {
			return fileInBind(bind, rest, withContent)
		}
	}
	return file{}, false
}

func fileInBind(bind image.Bind, rest string, withContent bool) (file, bool) {
	source := layer.Source{Path: path.Dir(bind.Source), Plain: true}
	if bind.UserOwned {
		source.Owner = api.DefaultUID
	}
	top, err := layer.Open(source)
	if err != nil {
		return file{}, false
	}
	defer top.Close()
	f, exists, _ := fileBelow(top, strings.Split(path.Join(path.Base(bind.Source), rest), "/"), withContent)
	const readableByAll = 0o004
	return f, exists && (bind.UserOwned || f.Mode&readableByAll != 0)
}

// fileBelow also reports whether a whiteout hides the path.
func fileBelow(dir *layer.Dir, names []string, withContent bool) (f file, exists, hidden bool) {
	entry, err := dir.Lookup(names[0])
	if err != nil {
		for level := range dir.Levels() {
			var status unix.Stat_t
			hidden = hidden || unix.Fstatat(dir.FD(level), names[0], &status, unix.AT_SYMLINK_NOFOLLOW) == nil
		}
		return f, false, hidden
	}
	if len(names) > 1 {
		child, err := dir.OpenDir(names[0])
		if err != nil {
			return f, false, true
		}
		defer child.Close()
		return fileBelow(child, names[1:], withContent)
	}
	f.Attr = entry.Attr
	if entry.IsSymlink() {
		var target string
		target, err = dir.Readlink(entry)
		f.content = []byte(target)
	} else if entry.IsRegular() && withContent {
		var opened *os.File
		if opened, err = dir.OpenFile(entry); err == nil {
			defer opened.Close()
			f.content, err = io.ReadAll(io.LimitReader(opened, maxFileBytes))
		}
	}
	return f, err == nil, false
}
