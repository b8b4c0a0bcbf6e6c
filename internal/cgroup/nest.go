//go:build linux

package cgroup

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// Nest returns g with its memory folder replaced by a child of that name, and
// that child alone. It makes nothing. Without a memory controller, inner is empty.
func (g Group) Nest(name string) (nested, inner Group) {
	nested = slices.Clone(g)
	for i, dir := range g {
		if slices.Contains(dir.Controllers, Memory) {
			inner = Group{dir}.Child(name)
			nested[i] = inner[0]
		}
	}
	return nested, inner
}

// Above returns the cgroup that g is a child of.
func (g Group) Above() Group {
	above := slices.Clone(g)
	for i := range above {
		above[i].Path = filepath.Dir(above[i].Path)
	}
	return above
}

// CreateInner makes a cgroup that limits the memory of its children together. It is safe to repeat.
func (g Group) CreateInner(memoryBytes int64) error {
	if err := g.Create(Limits{MemoryBytes: memoryBytes}); err != nil {
		return err
	}
	for _, dir := range g {
		if !dir.V2 {
			if err := write(dir.Path, "memory.use_hierarchy", "1"); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			continue
		}
		for _, c := range dir.Controllers {
			if err := write(dir.Path, "cgroup.subtree_control", "+"+string(c)); err != nil {
				return err
			}
		}
	}
	return nil
}

// RemoveIfEmpty removes a cgroup that has neither children nor processes.
func (g Group) RemoveIfEmpty() {
	for _, dir := range g {
		_ = unix.Rmdir(dir.Path)
	}
}

// MemoryRoom is how much more g can take before it, or a cgroup above it, meets
// a limit lower than below. Cached files count as room. Without such a limit, it returns below.
func (g Group) MemoryRoom(below int64) int64 {
	dir, ok := g.Find(Memory)
	if !ok {
		return below
	}
	limitFile, usageFile, statPrefix := "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"
	if dir.V2 {
		limitFile, usageFile, statPrefix = "memory.max", "memory.current", ""
	}
	room := below
	for path := range lineage(dir.Path) {
		limit := number(words(path, limitFile), 0)
		if limit <= 0 || limit >= below {
			continue
		}
		left, stat := limit-number(words(path, usageFile), 0), words(path, "memory.stat")
		for _, name := range []string{"active_file", "inactive_file"} {
			left += number(stat, slices.Index(stat, statPrefix+name)+1)
		}
		room = min(room, left)
	}
	return room
}

// number is zero for a word that is missing or is no number.
func number(words []string, i int) (n int64) {
	if i < len(words) {
		n, _ = strconv.ParseInt(words[i], 10, 64)
	}
	return n
}

// Own returns the cgroup that this process is in.
func Own() Group { return own() }
