//go:build linux

// Package cgroup makes control groups with CPU, memory and task limits, on
// cgroup v1, v2 or a mix of the two.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Controller is a resource that the kernel can limit.
type Controller string

// The controllers that this package uses.
const (
	CPU    Controller = "cpu"
	Memory Controller = "memory"
	Tasks  Controller = "pids"
)

var controllers = []Controller{CPU, Memory, Tasks}

const (
	// prefix starts the name of every cgroup that this package makes or removes.
	prefix        = "paddock-"
	cpuPeriodUS   = 100_000
	removeTimeout = 5 * time.Second
)

// Dir is a cgroup's folder in one hierarchy.
type Dir struct {
	Path        string       `json:"path"`
	V2          bool         `json:"v2,omitempty"`
	Controllers []Controller `json:"controllers"`
}

// Group is one cgroup: a folder in each hierarchy. It may be stored as JSON and
// used by another process. The empty Group limits nothing.
type Group []Dir

// Limits are a Group's caps. A zero field sets none.
type Limits struct {
	CPUs        float64
	MemoryBytes int64
	Tasks       int
}

// Find returns the folder that has the controller.
func (g Group) Find(c Controller) (Dir, bool) {
	for _, dir := range g {
		if slices.Contains(dir.Controllers, c) {
			return dir, true
		}
	}
	return Dir{}, false
}

// Child names a cgroup below g, without making it.
func (g Group) Child(name string) Group {
	child := slices.Clone(g)
	for i := range child {
		child[i].Path = filepath.Join(child[i].Path, prefix+strings.ReplaceAll(name, "/", "_"))
	}
	return child
}

// Create makes the cgroup and sets its limits. It is safe to repeat.
func (g Group) Create(limits Limits) error {
	for _, dir := range g {
		if err := os.Mkdir(dir.Path, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		for _, s := range dir.settings(limits) {
			if err := write(dir.Path, s.file, s.value); err != nil && !errors.Is(err, s.tolerate) {
				return err
			}
		}
	}
	return nil
}

type setting struct {
	file, value string
	tolerate    error
}

func (d Dir) settings(limits Limits) []setting {
	var settings []setting
	for _, c := range d.Controllers {
		switch {
		case c == CPU && limits.CPUs > 0:
			settings = append(settings, d.cpuSetting(limits.CPUs))
		case c == Memory && limits.MemoryBytes > 0:
			settings = append(settings, d.memorySettings(limits.MemoryBytes)...)
		case c == Tasks && limits.Tasks > 0:
			settings = append(settings, setting{file: "pids.max", value: strconv.Itoa(limits.Tasks)})
		}
	}
	return settings
}

func (d Dir) cpuSetting(cpus float64) setting {
	quota := int(math.Round(cpus * cpuPeriodUS))
	if d.V2 {
		return setting{file: "cpu.max", value: fmt.Sprintf("%d %d", quota, cpuPeriodUS)}
	}
	// v1 refuses a quota above an ancestor's, which then keeps the limit for us.
	return setting{file: "cpu.cfs_quota_us", value: strconv.Itoa(quota), tolerate: unix.EINVAL}
}

// memorySettings also shuts swap out, on kernels that account for it.
func (d Dir) memorySettings(bytes int64) []setting {
	value := strconv.FormatInt(bytes, 10)
	if d.V2 {
		return []setting{{file: "memory.max", value: value}, {file: "memory.swap.max", value: "0", tolerate: fs.ErrNotExist}}
	}
	return []setting{
		{file: "memory.limit_in_bytes", value: value},
		{file: "memory.memsw.limit_in_bytes", value: value, tolerate: fs.ErrNotExist},
	}
}

// Add moves a process, with all its threads, into the cgroup.
func (g Group) Add(pid int) error {
	for _, dir := range g {
		if err := write(dir.Path, "cgroup.procs", strconv.Itoa(pid)); err != nil {
			return err
		}
	}
	return nil
}

// OOMKills counts the cgroup's processes that the kernel has killed for memory.
func (g Group) OOMKills() int {
	dir, ok := g.Find(Memory)
	if !ok {
		return 0
	}
	file := "memory.oom_control"
	if dir.V2 {
		file = "memory.events"
	}
	fields := words(dir.Path, file)
	i := slices.Index(fields, "oom_kill")
	if i < 0 || i+1 == len(fields) {
		return 0
	}
	count, _ := strconv.Atoi(fields[i+1])
	return count
}

// Remove kills what is left in the cgroup and removes it. It is safe to repeat.
func (g Group) Remove() error {
	var errs []error
	for _, dir := range g {
		errs = append(errs, dir.remove())
	}
	return errors.Join(errs...)
}

func (d Dir) remove() error {
	if !strings.HasPrefix(filepath.Base(d.Path), prefix) {
		return fmt.Errorf("the cgroup %s is not Paddock's", d.Path)
	}
	deadline := time.Now().Add(removeTimeout)
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		err := unix.Rmdir(d.Path)
		if err == nil || errors.Is(err, unix.ENOENT) {
			return nil
		}
		if !errors.Is(err, unix.EBUSY) || time.Now().After(deadline) {
			return &fs.PathError{Op: "remove cgroup", Path: d.Path, Err: err}
		}
		d.killAll()
		time.Sleep(pause)
	}
}

func (d Dir) killAll() {
	if d.V2 && write(d.Path, "cgroup.kill", "1") == nil {
		return
	}
	// An id may pass to a stranger at any time, so each process is pinned
	// first, and killed only if the cgroup still lists it afterwards.
	pinned := map[string]*os.Process{}
	for _, id := range words(d.Path, "cgroup.procs") {
		if pid, _ := strconv.Atoi(id); pid > 0 && pinned[id] == nil {
			pinned[id], _ = os.FindProcess(pid) // It cannot fail on Linux.
		}
	}
	for _, id := range words(d.Path, "cgroup.procs") {
		if process := pinned[id]; process != nil {
			_ = process.Kill()
		}
	}
	for _, process := range pinned {
		_ = process.Release()
	}
}

func write(dir, file, value string) error {
	f, err := os.OpenFile(filepath.Join(dir, file), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(value)
	return errors.Join(err, f.Close())
}

// words returns the words in a cgroup's file, or none if it cannot be read.
func words(dir, file string) []string {
	content, _ := os.ReadFile(filepath.Join(dir, file))
	return strings.Fields(string(content))
}
