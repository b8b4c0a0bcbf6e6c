//go:build linux

// Package hostuse reads what processes and folders use from the host's kernel.
package hostuse

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/procstat"
)

// Process names a process until the next boot, though ids are reused.
type Process struct {
	PID       int
	StartTick uint64
}

// Identify names the process that has an id now.
func Identify(pid int) (Process, error) {
	s, err := procstat.Read(pid)
	return Process{pid, s.StartTick}, err
}

// ownTime reads the CPU clock of all of a process's threads, which is finer than /proc's.
func ownTime(pid int) (time.Duration, error) {
	const schedulerClock = 2
	var t unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &t)
	return time.Duration(t.Nano()), err
}

var kernelListsChildren = sync.OnceValue(func() bool {
	_, err := os.Stat("/proc/thread-self/children")
	return err == nil
})

func listedChildren(pid int) (children []int) {
	tasks := fmt.Sprintf("/proc/%d/task", pid)
	threads, _ := os.ReadDir(tasks)
	for _, thread := range threads {
		text, _ := os.ReadFile(filepath.Join(tasks, thread.Name(), "children"))
		for word := range strings.FieldsSeq(string(text)) {
			child, _ := strconv.Atoi(word)
			children = append(children, child)
		}
	}
	return children
}

// scannedChildren reads every process of the host, for a kernel that does not list children.
func scannedChildren() func(int) []int {
	children := map[int][]int{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if s, err := procstat.Read(pid); err == nil {
				children[s.Parent] = append(children[s.Parent], pid)
			}
		}
	}
	return func(pid int) []int { return children[pid] }
}

// Family sums the CPU time of some processes and all that descend from them, where no cgroup does.
// It misses the last moments of a process that no one waits for.
type Family struct {
	Roots []Process
	// total never falls, though seen, the latest sum, may.
	total, seen time.Duration
}

// CPUTime is the time so far.
func (f *Family) CPUTime() time.Duration {
	sum, whole := f.sum()
	if sum > f.seen {
		f.total += sum - f.seen
	}
	// The time of a process that ended during the count may yet show in its parent's.
	if whole || sum > f.seen {
		f.seen = sum
	}
	return f.total
}

// sum reads parents before children, so that one which is reaped meanwhile is not counted twice.
func (f *Family) sum() (sum time.Duration, whole bool) {
	childrenOf := listedChildren
	if !kernelListsChildren() {
		childrenOf = scannedChildren()
	}
	var members []int
	known := map[int]bool{}
	join := func(pids ...int) {
		for _, pid := range pids {
			if !known[pid] {
				known[pid], members = true, append(members, pid)
			}
		}
	}
	for _, root := range f.Roots {
		if now, err := Identify(root.PID); err == nil && now == root {
			join(root.PID)
		}
	}
	for i := 0; i < len(members); i++ {
		join(childrenOf(members[i])...)
	}
	whole = true
	for _, pid := range members {
		s, statusErr := procstat.Read(pid)
		own, clockErr := ownTime(pid)
		sum, whole = sum+s.ReapedTime+own, whole && statusErr == nil && clockErr == nil
	}
	return sum, whole
}
