//go:build linux

package workspace

import (
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/gitindex"
	"github.com/paddock-sandbox/paddock/internal/ignore"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// What one scan reads of the guest's ignore files, and of its git indexes.
const (
	maxIgnoreBytes = 4 << 20
	maxIndexBytes  = 128 << 20
)

// ruleBudget counts the bytes that have been read.
type ruleBudget struct{ ignore, index int64 }

// folderRules decide which of a folder's new files are no part of the project.
// They are the sandbox's own, as `git status` inside would have them. A rule
// that cannot be read ignores nothing.
type folderRules struct {
	matcher *ignore.Matcher
	ignored bool // the folder itself is
	tracked *trackedPaths
}

func (r folderRules) ignores(path string, isDir bool) bool {
	return r.ignored || r.matcher.Match(path, isDir)
}

// enter adds the rules that a folder holds. dir must stay open while they are used.
func (r folderRules) enter(dir *layer.Dir, path string, spent *ruleBudget) folderRules {
	if !r.ignored {
		text := readSmall(dir, ".gitignore", min(ignore.MaxFileBytes, maxIgnoreBytes-spent.ignore))
		spent.ignore += int64(len(text))
		r.matcher = r.matcher.With(path, text)
	}
	if git, _ := lookUp(dir, ".git"); git.IsDir() {
		r.tracked = &trackedPaths{root: path, sorted: sync.OnceValue(func() []string { return readIndex(git, spent) })}
	}
	return r
}

func readIndex(git node, spent *ruleBudget) []string {
	dir, _ := git.openDir()
	if dir == nil {
		return nil
	}
	defer dir.Close()
	index := readSmall(dir, "index", maxIndexBytes-spent.index)
	spent.index += int64(len(index))
	paths := gitindex.Paths(index, int(maxIndexBytes-spent.index))
	for _, path := range paths {
		spent.index += int64(len(path))
	}
	return paths
}

// readSmall returns a regular file's content, or nil if it is over the limit or cannot be read.
func readSmall(dir *layer.Dir, name string, limit int64) []byte {
	file, _ := lookUp(dir, name)
	if !file.IsRegular() || file.Host.Size > limit {
		return nil
	}
	r, err := file.open()
	if err != nil {
		return nil
	}
	defer r.Close()
	data := make([]byte, file.Host.Size)
	n, _ := io.ReadFull(r, data)
	return data[:n]
}

// isInstalled recognises a folder of dependencies that no ignore rule names.
func isInstalled(name string, dir *layer.Dir) bool {
	marker, _ := lookUp(dir, "pyvenv.cfg")
	return name == "node_modules" || marker.IsRegular()
}

// trackedPaths are those in one repository's index, which is read only if need be. Nil has none.
type trackedPaths struct {
	root   string
	sorted func() []string
}

func (t *trackedPaths) has(path string) bool {
	next, want := t.seek(path)
	return next == want
}

func (t *trackedPaths) hasBelow(folder string) bool {
	return strings.HasPrefix(t.seek(folder + "/"))
}

// seek returns the first tracked path that is not before path, and path as the index would have it.
func (t *trackedPaths) seek(path string) (next, want string) {
	if t == nil {
		return "", path
	}
	want = strings.TrimPrefix(path[len(t.root):], "/")
	if i, _ := slices.BinarySearch(t.sorted(), want); i < len(t.sorted()) {
		next = t.sorted()[i]
	}
	return next, want
}
