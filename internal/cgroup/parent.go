//go:build linux

package cgroup

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// selfName is the leaf that this process moves to on v2, where a cgroup cannot
// both hold processes and hand controllers down.
const selfName = prefix + "daemon"

// Parent returns the cgroup below which this process can make others, with the
// controllers that work there. It is empty if there is none. On v2 it may move
// this process to a new cgroup.
func Parent() Group {
	var parent Group
	for _, dir := range own() {
		if dir.V2 {
			dir = parentV2(dir)
		} else {
			dir = parentV1(dir)
		}
		if len(dir.Controllers) > 0 {
			parent = append(parent, dir)
		}
	}
	return parent
}

func parentV1(dir Dir) Dir {
	if !writable(dir.Path) {
		return Dir{}
	}
	if !exists(dir.Path, "cpu.cfs_quota_us") {
		dir.Controllers = slices.DeleteFunc(dir.Controllers, func(c Controller) bool { return c == CPU })
	}
	return dir
}

// parentV2 tries, in order: this process's own cgroup, a scope from systemd,
// and the nearest ancestor that this user may write.
func parentV2(dir Dir) Dir {
	if !anyOffered(dir) {
		return Dir{}
	}
	if !systemdRuns() || delegated(dir.Path) {
		if parent, ok := takeOver(dir); ok {
			return parent
		}
	}
	if systemdRuns() && enterScope() == nil {
		if scope, ok := own().Find(dir.Controllers[0]); ok {
			if parent, ok := takeOver(scope); ok {
				return parent
			}
		}
	}
	return writableAncestor(dir)
}

// anyOffered reports whether the hierarchy has any of the wanted controllers.
func anyOffered(dir Dir) bool {
	for path := range lineage(dir.Path) {
		if len(among(dir.Controllers, words(path, "cgroup.controllers"))) > 0 {
			return true
		}
	}
	return false
}

// takeOver makes this process's cgroup a parent, if no other process is in it.
func takeOver(dir Dir) (Dir, bool) {
	offered := among(dir.Controllers, words(dir.Path, "cgroup.controllers"))
	if len(offered) == 0 || !writable(dir.Path) || filepath.Base(dir.Path) == selfName {
		return Dir{}, false
	}
	// The root, which alone has no type, may hold processes and hand down too.
	if exists(dir.Path, "cgroup.type") && !stepDown(dir.Path) {
		return Dir{}, false
	}
	for _, c := range offered {
		_ = write(dir.Path, "cgroup.subtree_control", "+"+string(c)) // handedDown reads the outcome.
	}
	parent := handedDown(dir.Path, offered)
	return parent, len(parent.Controllers) > 0
}

func stepDown(path string) bool {
	if !slices.Equal(words(path, "cgroup.procs"), []string{strconv.Itoa(os.Getpid())}) {
		return false
	}
	leaf := Group{{Path: filepath.Join(path, selfName), V2: true}}
	return leaf.Create(Limits{}) == nil && leaf.Add(os.Getpid()) == nil
}

func writableAncestor(dir Dir) Dir {
	for path := range lineage(filepath.Dir(dir.Path)) {
		if parent := handedDown(path, dir.Controllers); len(parent.Controllers) > 0 && writable(path) {
			return parent
		}
	}
	return Dir{}
}

func handedDown(path string, wanted []Controller) Dir {
	return Dir{Path: path, V2: true, Controllers: among(wanted, words(path, "cgroup.subtree_control"))}
}

// writable reports whether this process may make cgroups below path and move
// processes among them.
func writable(path string) bool {
	return unix.Access(path, unix.W_OK) == nil && unix.Access(filepath.Join(path, "cgroup.procs"), unix.W_OK) == nil
}
