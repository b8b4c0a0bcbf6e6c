//go:build linux

package limit

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/cgroup"
)

const groupVersion = 1

// Group holds the host processes of one run of a sandbox under its limits.
//
// Store it as JSON before calling Confine. A later daemon can then watch and
// remove it, whichever cgroup that daemon is in. The zero Group holds nothing.
type Group struct {
	Version int          `json:"version"`
	Name    string       `json:"name"`
	Limits  api.Limits   `json:"limits"`
	Cgroup  cgroup.Group `json:"cgroup,omitempty"`
	// All is the cgroup above it, which keeps all sandboxes under AllBytes. It goes with the last of them.
	All      cgroup.Group `json:"all,omitempty"`
	AllBytes int64        `json:"all_bytes,omitempty"`
}

// Group describes a group with the limits that Plan filled in. It makes nothing
// yet. name must be unique on the machine.
func (h *Host) Group(name string, filled api.Limits) *Group {
	return &Group{Version: groupVersion, Name: name, Limits: filled, Cgroup: h.parent.Child(name), All: h.all, AllBytes: h.ceiling}
}

// kernelAllowance is the memory that a sandbox may cost the host beyond its
// limit: its kernel, file server and page tables, and what a hog takes between
// two looks of the watchdog.
func kernelAllowance(limit int64) int64 { return 256*mib + limit/8 }

// HostTasks is how many host threads a guest with so many tasks may need. Each
// costs up to three in stub processes and one in the kernel.
func HostTasks(guestTasks int) int { return 4*guestTasks + 256 }

// Confine puts a process, and all that it starts afterwards, under the limits.
func (g *Group) Confine(pid int) error {
	if err := g.confine(pid); err != nil {
		return api.Errorf(api.Unavailable, "cannot put the sandbox under its limits: %w", err).
			WithHint("If the machine's cgroups have changed, run `paddock daemon stop` and try again.")
	}
	return nil
}

func (g *Group) confine(pid int) error {
	err := g.create(cgroup.Limits{
		CPUs:        g.Limits.CPUs,
		MemoryBytes: g.Limits.MemoryBytes + kernelAllowance(g.Limits.MemoryBytes),
		Tasks:       HostTasks(g.Limits.Processes),
	})
	if err != nil {
		return err
	}
	if err := g.Cgroup.Add(pid); err != nil {
		return err
	}
	// A host that runs out of memory should lose a sandbox before the user's own programs.
	_ = os.WriteFile(procPath(pid, "oom_score_adj"), []byte("500"), 0)
	if !g.has(cgroup.Tasks) {
		if err := capTasks(pid, HostTasks(g.Limits.Processes)); err != nil {
			return fmt.Errorf("limiting processes: %w", err)
		}
	}
	if !g.has(cgroup.CPU) {
		if err := g.pin(pid); err != nil {
			return fmt.Errorf("limiting CPUs: %w", err)
		}
	}
	return nil
}

func (g *Group) has(c cgroup.Controller) bool {
	_, ok := g.Cgroup.Find(c)
	return ok
}

// OOMKilled reports whether the host has killed any of the group's processes
// for memory. Ask before Remove.
func (g *Group) OOMKilled() bool { return g.Cgroup.OOMKills() > 0 }

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// capTasks sets RLIMIT_NPROC where it counts the sandbox alone: in a user
// namespace of its own, since Linux 5.14. Elsewhere it would count all of the
// user's processes.
func capTasks(pid, tasks int) error {
	theirs, err := os.Readlink(procPath(pid, "ns/user"))
	if err != nil {
		return err
	}
	if ours, _ := os.Readlink("/proc/self/ns/user"); ours == theirs || !kernelAtLeast(5, 14) {
		return nil
	}
	var old unix.Rlimit
	if err := unix.Prlimit(pid, unix.RLIMIT_NPROC, nil, &old); err != nil {
		return err
	}
	limit := min(uint64(tasks), old.Max)
	return unix.Prlimit(pid, unix.RLIMIT_NPROC, &unix.Rlimit{Cur: limit, Max: limit}, nil)
}

func kernelAtLeast(wantMajor, wantMinor int) bool {
	var name unix.Utsname
	var major, minor int
	_ = unix.Uname(&name)
	_, _ = fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
	return major > wantMajor || major == wantMajor && minor >= wantMinor
}

// pin keeps a process on the group's CPUs. The name chooses them, so that
// sandboxes spread out and all processes of one get the same.
func (g *Group) pin(pid int) error {
	count := int(g.Limits.CPUs)
	if float64(count) != g.Limits.CPUs {
		return fmt.Errorf("%g CPUs need a cgroup", g.Limits.CPUs)
	}
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(pid, &set); err != nil || count >= set.Count() {
		return err
	}
	var allowed []int
	for cpu := 0; len(allowed) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			allowed = append(allowed, cpu)
		}
	}
	set.Zero()
	chooser := rand.New(rand.NewChaCha8(sha256.Sum256([]byte(g.Name))))
	for _, i := range chooser.Perm(len(allowed))[:count] {
		set.Set(allowed[i])
	}
	return pinThreads(pid, &set)
}

// pinThreads goes round until it meets no new thread, since affinity belongs to
// threads and one not yet pinned may start another.
func pinThreads(pid int, set *unix.CPUSet) error {
	pinned := map[int]bool{}
	for {
		threads, err := os.ReadDir(procPath(pid, "task"))
		if err != nil {
			return err
		}
		before := len(pinned)
		for _, thread := range threads {
			tid, err := strconv.Atoi(thread.Name())
			if err != nil || pinned[tid] {
				continue
			}
			if err := unix.SchedSetaffinity(tid, set); err != nil && !errors.Is(err, unix.ESRCH) {
				return err
			}
			pinned[tid] = true
		}
		if len(pinned) == before {
			return nil
		}
	}
}
