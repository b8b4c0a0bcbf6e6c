// Package treetest makes, edits and reads trees of files for tests.
package treetest

import (
	"flag"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/content"
)

// TB is what testing.T and rapid.T have in common.
type TB interface {
	Helper()
	Fatalf(format string, args ...any)
}

// File is a file or a link.
type File struct {
	Type    api.FileType
	Content string
}

// Text is a regular file.
func Text(content string) File { return File{api.RegularFile, content} }

// Script is an executable file.
func Script(content string) File { return File{api.ExecutableFile, content} }

// Link is a symbolic link.
func Link(target string) File { return File{api.SymbolicLink, target} }

// Tree holds files by path.
type Tree map[string]File

// Must fails the test on an error.
func Must(t TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Paths lists the tree's paths in order.
func (tree Tree) Paths() []string { return slices.Sorted(maps.Keys(tree)) }

// Write adds the tree's files to dir.
func (tree Tree) Write(t TB, dir string) {
	t.Helper()
	Must(t, os.MkdirAll(dir, 0o755))
	for name, file := range tree {
		name = filepath.Join(dir, name)
		Must(t, os.MkdirAll(filepath.Dir(name), 0o755))
		Must(t, os.RemoveAll(name))
		switch file.Type {
		case api.SymbolicLink:
			Must(t, os.Symlink(file.Content, name))
		case api.ExecutableFile:
			Must(t, os.WriteFile(name, []byte(file.Content), 0o755))
		default:
			Must(t, os.WriteFile(name, []byte(file.Content), 0o644))
		}
	}
}

// Read returns what is in dir, but for .git. An empty folder shows as a file with no type.
func Read(t TB, dir string) Tree {
	t.Helper()
	tree := Tree{}
	Must(t, filepath.Walk(dir, func(name string, info fs.FileInfo, err error) error {
		if err != nil || name == dir {
			return err
		}
		key := name[len(dir)+1:]
		if key == ".git" && info.IsDir() {
			return filepath.SkipDir
		}
		delete(tree, filepath.Dir(key))
		var data []byte
		switch {
		case info.IsDir():
			tree[key] = File{}
		case info.Mode()&fs.ModeSymlink != 0:
			var target string
			target, err = os.Readlink(name)
			tree[key] = Link(target)
		case info.Mode()&0o100 != 0:
			data, err = os.ReadFile(name)
			tree[key] = Script(string(data))
		default:
			data, err = os.ReadFile(name)
			tree[key] = Text(string(data))
		}
		return err
	}))
	return tree
}

// Want fails the test unless dir holds exactly the tree.
func (tree Tree) Want(t TB, dir string) {
	t.Helper()
	if got := Read(t, dir); !maps.Equal(got, tree) {
		t.Fatalf("%s holds\n%q\nwant\n%q", dir, got, tree)
	}
}

// With returns a copy of the tree that has the other's files too. They displace what is in their way.
func (tree Tree) With(other Tree) Tree {
	out := Tree{}
	maps.Copy(out, tree)
	for name, file := range other {
		maps.DeleteFunc(out, func(old string, _ File) bool { return Nested(old, name) })
		out[name] = file
	}
	return out
}

// Nested reports whether one path is the other, or below it.
func Nested(a, b string) bool {
	return strings.HasPrefix(a+"/", b+"/") || strings.HasPrefix(b+"/", a+"/")
}

// Changed lists the paths at which two trees differ.
func Changed(from, to Tree) []string {
	names := slices.Concat(from.Paths(), to.Paths())
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return from[name] == to[name] })
}

// Changes describes the way from one tree to another, with no renames.
func Changes(from, to Tree) ([]api.Change, content.Memory) {
	store := content.Memory{}
	version := func(file File) *api.FileVersion {
		if file.Type == "" {
			return nil
		}
		return store.Add(file.Type, []byte(file.Content))
	}
	var changes []api.Change
	for _, name := range Changed(from, to) {
		changes = append(changes, api.NewChange(name, version(from[name]), version(to[name])))
	}
	return changes, store
}

// Check is rapid.Check with a fixed seed and count, unless -rapid.seed or -rapid.checks is given.
func Check(t *testing.T, checks int, property func(*rapid.T)) {
	t.Helper()
	settings := map[string]string{"rapid.seed": "1", "rapid.checks": strconv.Itoa(checks), "rapid.nofailfile": "true"}
	flag.Visit(func(given *flag.Flag) { delete(settings, given.Name) })
	for name, value := range settings {
		Must(t, flag.Lookup(name).Value.Set(value))
	}
	rapid.Check(t, property)
}
