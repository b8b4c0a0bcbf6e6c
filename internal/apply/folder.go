// Package apply carries a sandbox's changes out in a folder of the host: all
// of them or none, even if the process is killed.
//
// New content is first staged on the folder's file system and flushed. A journal
// then lists the steps, and each is one rename that keeps what it replaces. An
// apply that did not reach its end is undone from the journal.
package apply

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/content"
	"github.com/paddock-sandbox/paddock/internal/merge"
	"github.com/paddock-sandbox/paddock/internal/paths"
)

// Folder is a project on the host. It follows no link below its root. It is a merge.Tree.
type Folder struct {
	path string // absolute, with no links
	dirs paths.Dirs
	// protected are folders that are off limits under any name.
	protected []fs.FileInfo

	// The folders of the latest path stay open, so paths in order are cheap.
	names []string
	open  []*os.Root // the root, and one for each name
}

// Open opens a project. Its journal is kept among the installation's files.
func Open(dir string, dirs paths.Dirs) (*Folder, error) {
	resolved, err := filepath.EvalSymlinks(dir)
	var root *os.Root
	if err == nil {
		root, err = os.OpenRoot(resolved)
	}
	if err != nil {
		return nil, api.Errorf(api.NotFound, "the project's folder cannot be opened: %w", err).
			WithHint("If it has moved, move it back, or pipe `paddock diff` to `git apply` there.")
	}
	f := &Folder{path: resolved, dirs: dirs, open: []*os.Root{root}}
	for _, dir := range []string{gitDir(resolved), dirs.Data, dirs.Config} {
		if info, err := os.Stat(dir); err == nil {
			f.protected = append(f.protected, info)
		}
	}
	return f, nil
}

// gitDir is where the project's .git leads, which may be a folder in it by another name.
func gitDir(project string) string {
	dotGit := filepath.Join(project, ".git")
	text, _ := os.ReadFile(dotGit)
	target, isPointer := strings.CutPrefix(strings.TrimSpace(string(text)), "gitdir: ")
	switch {
	case !isPointer:
		return dotGit
	case filepath.IsAbs(target):
		return target
	default:
		return filepath.Join(project, target)
	}
}

// Close releases the folder.
func (f *Folder) Close() {
	f.leave(0)
	_ = f.open[0].Close()
}

func (f *Folder) leave(depth int) {
	for _, dir := range f.open[depth+1:] {
		_ = dir.Close()
	}
	f.names, f.open = f.names[:depth], f.open[:depth+1]
}

// enter opens a folder, which is good until the next call. If anything on the
// way is missing or no real folder, the error is fs.ErrNotExist.
func (f *Folder) enter(folder string) (*os.Root, error) {
	if folder == "." {
		return f.open[0], nil
	}
	parts := strings.Split(folder, "/")
	for depth, name := range parts {
		if depth < len(f.names) && f.names[depth] == name {
			continue
		}
		f.leave(depth)
		dir, err := f.openChild(f.open[depth], name)
		if err != nil {
			return nil, err
		}
		f.names, f.open = append(f.names, name), append(f.open, dir)
	}
	return f.open[len(parts)], nil
}

func (f *Folder) openChild(parent *os.Root, name string) (*os.Root, error) {
	info, err := parent.Lstat(name)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return nil, fs.ErrNotExist
	}
	for _, protected := range f.protected {
		if os.SameFile(info, protected) {
			return nil, api.Errorf(api.Denied, "%s holds git's or Paddock's own files", name).WithHint(chooseHint)
		}
	}
	dir, err := parent.OpenRoot(name)
	if err != nil {
		return nil, err
	}
	if opened, err := dir.Stat("."); err != nil || !os.SameFile(info, opened) {
		return nil, errors.Join(errChanged, dir.Close())
	}
	return dir, nil
}

// entry is a name in an open folder. info is nil if nothing has the name, and dir if the folder is missing.
type entry struct {
	dir  *os.Root
	name string
	info fs.FileInfo
}

// find returns an entry that is good until the next call.
func (f *Folder) find(file string) (e entry, err error) {
	e.name = path.Base(file)
	if e.dir, err = f.enter(path.Dir(file)); err == nil {
		e.info, err = e.dir.Lstat(e.name)
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return e, err
}

func (e entry) isLink() bool { return typeOf(e.info) == api.SymbolicLink }

func typeOf(info fs.FileInfo) api.FileType {
	switch {
	case info.Mode()&fs.ModeSymlink != 0:
		return api.SymbolicLink
	case info.Mode()&0o100 != 0:
		return api.ExecutableFile
	default:
		return api.RegularFile
	}
}

func (e entry) open() (io.ReadCloser, error) {
	if e.info == nil {
		return nil, fs.ErrNotExist
	}
	if !e.isLink() {
		return e.dir.Open(e.name)
	}
	target, err := e.dir.Readlink(e.name)
	return io.NopCloser(strings.NewReader(filepath.ToSlash(target))), err
}

func (e entry) node(ctx context.Context) (merge.Node, error) {
	switch {
	case e.info == nil:
		return merge.Node{}, nil
	case e.info.IsDir():
		return merge.Node{Folder: true}, nil
	case !e.isLink() && !e.info.Mode().IsRegular():
		return merge.Node{Special: true}, nil
	}
	r, err := e.open()
	if err != nil {
		return merge.Node{}, err
	}
	defer r.Close()
	version, err := content.Digest(ctx, io.Discard, r, typeOf(e.info))
	return merge.Node{File: version}, err
}

// is reports whether the entry is that version of a file, or for nil, nothing at all.
func (e entry) is(ctx context.Context, version *api.FileVersion) (bool, error) {
	if version == nil || e.info == nil {
		return version == nil && e.info == nil, nil
	}
	node, err := e.node(ctx)
	return node.File.Equal(version), err
}

// Stat implements merge.Tree.
func (f *Folder) Stat(ctx context.Context, file string) (merge.Node, error) {
	e, err := f.find(file)
	if err != nil {
		return merge.Node{}, err
	}
	return e.node(ctx)
}

// Open implements merge.Tree.
func (f *Folder) Open(file string) (io.ReadCloser, error) {
	e, err := f.find(file)
	if err != nil {
		return nil, err
	}
	return e.open()
}

// Names implements merge.Tree.
func (f *Folder) Names(folder string) ([]string, error) {
	dir, err := f.enter(folder)
	if err != nil {
		return nil, err
	}
	file, err := dir.Open(".")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.Readdirnames(0)
}

func (f *Folder) hostPath(file string) string { return filepath.Join(f.path, filepath.FromSlash(file)) }
