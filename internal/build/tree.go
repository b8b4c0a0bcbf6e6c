//go:build linux

package build

import (
	"cmp"
	"errors"
	"io"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

const (
	maxDatabaseBytes = 4 << 20
	// maxMatches ends a pattern that goes round and round through links.
	maxMatches = 100_000
)

// tree is a stage's files, or a context. No path or link leads out of it.
type tree struct {
	*layer.Dir
	// name is what errors call it.
	name    string
	sources []layer.Source
}

func openTree(name string, sources ...layer.Source) (tree, error) {
	root, err := layer.Open(sources...)
	return tree{root, name, sources}, err
}

func isAbsent(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) }

// glob returns the absolute paths that match a pattern, in order. One with no wildcard matches itself.
func (t tree) glob(pattern string) ([]string, error) {
	matches := []string{"/"}
	for _, part := range layer.Split(path.Join("/", pattern)) {
		var next []string
		for _, folder := range matches {
			names, err := t.namesMatching(folder, part)
			if err != nil {
				return nil, api.Errorf(api.Invalid, "%.200q: %w", pattern, err)
			}
			for _, name := range names {
				next = append(next, path.Join(folder, name))
			}
			if len(next) > maxMatches {
				return nil, api.Errorf(api.Exhausted, "%.200q matches more than %d names", pattern, maxMatches).WithHint("Copy their folder.")
			}
		}
		matches = next
	}
	return matches, nil
}

func hasWildcard(pattern string) bool { return strings.ContainsAny(pattern, "*?[") }

func (t tree) namesMatching(folder, pattern string) (names []string, err error) {
	if !hasWildcard(pattern) {
		return []string{pattern}, nil
	}
	dir, _, err := t.openFolder(folder)
	if isAbsent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer dir.Close()
	entries, err := dir.List()
	for _, entry := range entries {
		matches, err := path.Match(pattern, entry.Name)
		if err != nil {
			return nil, err
		}
		if matches {
			names = append(names, entry.Name)
		}
	}
	return names, err
}

// openFolder follows links. It returns the folder, for the caller to close, and its owner and mode.
func (t tree) openFolder(name string) (*layer.Dir, layer.Attr, error) {
	real, err := newWriter(t, io.Discard).resolve(name)
	if err != nil {
		return nil, layer.Attr{}, err
	}
	if real == "/" {
		dir, err := layer.Open(t.sources...)
		return dir, layer.Attr{Mode: unix.S_IFDIR | 0o755}, err
	}
	parent, entry, _, err := t.Resolve(real, false)
	if err != nil {
		return nil, layer.Attr{}, err
	}
	defer parent.Close()
	if !entry.IsDir() {
		return nil, entry.Attr, unix.ENOTDIR
	}
	dir, err := parent.OpenDir(entry.Name)
	return dir, entry.Attr, err
}

// read returns the start of a file, or "" if there is none.
func (t tree) read(name string) string {
	parent, entry, _, err := t.Resolve(name, true)
	if err != nil {
		return ""
	}
	defer parent.Close()
	file, err := parent.OpenFile(entry)
	if err != nil {
		return ""
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, maxDatabaseBytes)) // a folder reads as empty
	return string(data)
}

type owner struct{ uid, gid int }

// findOwner reads USER[:GROUP], by the tree's own accounts.
func (t tree) findOwner(spec string) (owner, error) {
	user, group, _ := strings.Cut(spec, ":")
	uid, gid, found := t.findID("/etc/passwd", cmp.Or(user, "root"))
	if !found {
		return owner{}, api.Errorf(api.Invalid, "the image has no user %.100q", user).WithHint("Add the user in an earlier step, or give a number.")
	}
	if group != "" {
		if gid, _, found = t.findID("/etc/group", group); !found {
			return owner{}, api.Errorf(api.Invalid, "the image has no group %.100q", group).WithHint("Add the group in an earlier step, or give a number.")
		}
	}
	return owner{uid, gid}, nil
}

// findRunner is findOwner for a command. There, a bare number has its account's group, or else root's.
func (t tree) findRunner(spec string) (owner, error) {
	uid, isNumber := parseID(spec)
	if !isNumber {
		return t.findOwner(spec)
	}
	for line := range strings.Lines(t.read("/etc/passwd")) {
		if fields := strings.Split(strings.TrimSpace(line), ":"); len(fields) >= 4 && fields[2] == spec {
			gid, _ := parseID(fields[3])
			return owner{uid, gid}, nil
		}
	}
	return owner{uid: uid}, nil
}

// findID returns a name's id and, for a user, that of their group. A number stands for both.
func (t tree) findID(database, name string) (id, groupID int, found bool) {
	if id, isNumber := parseID(name); isNumber {
		return id, id, true
	}
	for line := range strings.Lines(t.read(database)) {
		if fields := strings.Split(strings.TrimSpace(line), ":"); len(fields) >= 4 && fields[0] == name {
			id, found = parseID(fields[2])
			groupID, _ = parseID(fields[3])
			return id, groupID, found
		}
	}
	return 0, 0, name == "root"
}

func parseID(text string) (int, bool) {
	id, err := strconv.ParseUint(text, 10, 31)
	return int(id), err == nil
}
