//go:build linux

package workspace

import (
	"context"
	"errors"
	"io"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/content"
	"github.com/paddock-sandbox/paddock/internal/layer"
	"github.com/paddock-sandbox/paddock/internal/merge"
)

// node is what an open folder has under one name. Its zero value is nothing.
type node struct {
	layer.Entry
	dir *layer.Dir
	// target is a link's.
	target string
}

// lookUp accepts a nil folder, which has nothing.
func lookUp(dir *layer.Dir, name string) (found node, err error) {
	if dir == nil {
		return node{}, nil
	}
	// A name that changes type between two calls is simply looked up again.
	for range maxAttempts {
		found = node{dir: dir}
		if found.Entry, err = dir.Lookup(name); err == nil && found.IsSymlink() {
			found.target, err = dir.Readlink(found.Entry)
		}
		if err == nil {
			return found, nil
		}
		if errors.Is(err, unix.ENOENT) {
			break
		}
	}
	return node{}, ignoreGone(err)
}

func (n node) exists() bool { return n.dir != nil }

// openDir returns nil if the node is no folder.
func (n node) openDir() (*layer.Dir, error) {
	if !n.IsDir() {
		return nil, nil
	}
	dir, err := n.dir.OpenDir(n.Name)
	return dir, ignoreGone(err)
}

// version describes a file or link, without its digest. It is nil for anything else.
func (n node) version() *api.FileVersion {
	switch {
	case n.IsSymlink():
		return &api.FileVersion{Type: api.SymbolicLink, Size: int64(len(n.target))}
	case !n.IsRegular():
		return nil
	case n.Mode&0o100 != 0:
		return &api.FileVersion{Type: api.ExecutableFile, Size: n.Host.Size}
	default:
		return &api.FileVersion{Type: api.RegularFile, Size: n.Host.Size}
	}
}

func (n node) open() (io.ReadCloser, error) {
	switch {
	case n.IsSymlink():
		return io.NopCloser(strings.NewReader(n.target)), nil
	case n.IsRegular():
		return n.dir.OpenFile(n.Entry)
	default:
		return nil, unix.ENOENT
	}
}

// digest copies a file or link to w. It stops at the size that the file had
// when it was looked up, so a growing file cannot keep it busy.
func (n node) digest(ctx context.Context, w io.Writer) (*api.FileVersion, error) {
	r, err := n.open()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	version := n.version()
	if version, err = content.Digest(ctx, w, io.LimitReader(r, version.Size), version.Type); err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return version, err
}

// sameState reports whether nothing was written between two look-ups of one name.
func (n node) sameState(other node) bool {
	return n.Host.Ino == other.Host.Ino && n.Host.Size == other.Host.Size && n.Host.Ctim == other.Host.Ctim
}

// treeReader reads a stack of layers by path. It keeps the latest path's
// folders open, so paths in order are cheap. It is a merge.Tree.
type treeReader struct {
	names []string
	dirs  []*layer.Dir // the root, and one for each name
}

func newTreeReader(root *layer.Dir, err error) (*treeReader, error) {
	if err != nil {
		return nil, err
	}
	return &treeReader{dirs: []*layer.Dir{root}}, nil
}

func (t *treeReader) close() {
	t.leave(0)
	t.dirs[0].Close()
}

func (t *treeReader) leave(depth int) {
	for _, dir := range t.dirs[depth+1:] {
		dir.Close()
	}
	t.names, t.dirs = t.names[:depth], t.dirs[:depth+1]
}

// enter returns nil if there is no such folder.
func (t *treeReader) enter(folder string) (*layer.Dir, error) {
	if folder == "" {
		return t.dirs[0], nil
	}
	parts := strings.Split(folder, "/")
	for depth, name := range parts {
		if depth < len(t.names) && t.names[depth] == name {
			continue
		}
		t.leave(depth)
		dir, err := t.dirs[depth].OpenDir(name)
		if err != nil {
			return nil, ignoreGone(err)
		}
		t.names, t.dirs = append(t.names, name), append(t.dirs, dir)
	}
	return t.dirs[len(parts)], nil
}

// find returns a node that is good until the next call.
func (t *treeReader) find(path string) (node, error) {
	folder, name := splitPath(path)
	dir, err := t.enter(folder)
	if err != nil {
		return node{}, err
	}
	return lookUp(dir, name)
}

func (t *treeReader) exists(path string) bool {
	found, _ := t.find(path)
	return found.exists()
}

func (t *treeReader) Stat(ctx context.Context, path string) (merge.Node, error) {
	found, err := t.find(path)
	version := found.version()
	if version == nil {
		return merge.Node{Folder: found.IsDir()}, err
	}
	// With no digest, a file that is too large to read equals no other.
	if version.Size <= limits.fileBytes {
		version, err = found.digest(ctx, io.Discard)
	}
	return merge.Node{File: version}, err
}

func (t *treeReader) Open(path string) (io.ReadCloser, error) {
	found, err := t.find(path)
	if err != nil {
		return nil, err
	}
	return found.open()
}

func (t *treeReader) Names(folder string) (names []string, err error) {
	dir, err := t.enter(folder)
	if dir == nil {
		return nil, err
	}
	seen := map[string]bool{}
	for level := range dir.Levels() {
		if !dir.Has(level) {
			continue
		}
		found, err := readNames(dir.FD(level), limits.names-len(seen))
		if err != nil {
			return nil, err
		}
		for _, name := range found {
			if _, err := dir.Lookup(name); err == nil && !seen[name] {
				names = append(names, name)
			}
			seen[name] = true
		}
	}
	return names, nil
}
