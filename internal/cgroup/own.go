//go:build linux

package cgroup

import (
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// own returns the cgroup that this process is in.
func own() Group {
	membership, _ := os.ReadFile("/proc/self/cgroup")
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	return locate(string(membership), string(mounts))
}

// locate turns the lines of /proc/PID/cgroup into folders. The v2 folder is
// given the controllers that no v1 hierarchy has taken.
func locate(membership, mountinfo string) Group {
	var group Group
	var unified string
	free := slices.Clone(controllers)
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) != 3 {
			continue
		}
		if fields[0] == "0" {
			unified = mounted(mountinfo, "cgroup2", "", fields[2])
			continue
		}
		names := strings.Split(fields[1], ",")
		taken := among(controllers, names)
		if len(taken) == 0 { // most machines mount it with the CPU's
			taken = among([]Controller{accounting}, names)
		}
		if len(taken) == 0 {
			continue
		}
		free = slices.DeleteFunc(free, func(c Controller) bool { return slices.Contains(taken, c) })
		if path := mounted(mountinfo, "cgroup", taken[0], fields[2]); path != "" {
			group = append(group, Dir{Path: path, Controllers: taken})
		}
	}
	if unified != "" && len(free) > 0 {
		group = append(group, Dir{Path: unified, V2: true, Controllers: free})
	}
	return group
}

// among returns those of wanted that names holds.
func among(wanted []Controller, names []string) []Controller {
	return slices.DeleteFunc(slices.Clone(wanted), func(c Controller) bool { return !slices.Contains(names, string(c)) })
}

var unescapeMountPath = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace

// mounted returns where a hierarchy's cgroup can be reached, or "". A container
// often has only a subtree mounted.
func mounted(mountinfo, fsType string, controller Controller, cgroup string) string {
	if slices.Contains(strings.Split(cgroup, "/"), "..") {
		return "" // It lies outside this cgroup namespace.
	}
	var found string
	for line := range strings.Lines(mountinfo) {
		before, after, _ := strings.Cut(line, " - ")
		mount, super := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(super) < 3 || super[0] != fsType {
			continue
		}
		if controller != "" && !slices.Contains(strings.Split(super[2], ","), string(controller)) {
			continue
		}
		if rel, err := filepath.Rel(unescapeMountPath(mount[3]), cgroup); err == nil && filepath.IsLocal(rel) {
			found = filepath.Join(unescapeMountPath(mount[4]), rel)
		}
	}
	return found
}

// lineage yields the cgroup at path and then its ancestors.
func lineage(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for exists(path, "cgroup.procs") && yield(path) && path != "/" {
			path = filepath.Dir(path)
		}
	}
}

func exists(dir, file string) bool {
	_, err := os.Lstat(filepath.Join(dir, file))
	return err == nil
}

// MemoryCeiling is the tightest memory limit on g or above it, or 0 for none.
func (g Group) MemoryCeiling() int64 {
	dir, ok := g.Find(Memory)
	if !ok {
		return 0
	}
	file := "memory.limit_in_bytes"
	if dir.V2 {
		file = "memory.max"
	}
	var ceiling int64
	for path := range lineage(dir.Path) {
		limit, err := strconv.ParseInt(strings.Join(words(path, file), ""), 10, 64)
		if err == nil && (ceiling == 0 || limit < ceiling) {
			ceiling = limit
		}
	}
	return ceiling
}

// OwnMemoryCeiling is the MemoryCeiling of this process's cgroup.
func OwnMemoryCeiling() int64 { return own().MemoryCeiling() }
