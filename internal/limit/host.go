//go:build linux

// Package limit keeps a sandbox's CPU, memory and process limits with what the
// host offers. The driver keeps the disk limit, and the manager the wall time.
package limit

import (
	"math"
	"runtime"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/cgroup"
)

const (
	mib = 1 << 20
	gib = 1 << 30

	minCPUs      = 0.1
	minMemory    = 64 * mib
	minDisk      = 1 * mib
	minProcesses = 16
	maxProcesses = 1 << 19 // Its host tasks must fit Linux's 1<<22.
	maxTimeoutMS = math.MaxInt64 / 1_000_000

	defaultProcesses = 2048
	maxDefaultMemory = 8 * gib
	maxDefaultDisk   = 32 * gib
)

// Host is what this machine has, and what it lets this user enforce.
type Host struct {
	parent  cgroup.Group
	cpus    int
	memory  int64
	dataDir string

	// CapMemory sets the rest: the cgroup over all sandboxes, its limit, and the cgroup that they take their memory from.
	all, home cgroup.Group
	ceiling   int64
}

// NewHost probes the machine. dataDir is a folder on the disk that holds the
// sandboxes. Call it once, before starting any child: on cgroup v2 it may move
// this process to a cgroup of its own.
func NewHost(dataDir string) *Host {
	h := &Host{parent: cgroup.Parent(), cpus: runtime.NumCPU(), dataDir: dataDir}
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // It fails only on a bad address.
	h.memory = int64(info.Totalram) * int64(info.Unit)
	if ceiling := cgroup.OwnMemoryCeiling(); ceiling > 0 {
		h.memory = min(h.memory, ceiling)
	}
	return h
}

// Enforcement says what keeps each limit on this host.
func (h *Host) Enforcement() api.Enforcement {
	return api.Enforcement{
		CPUs:      h.keeper(cgroup.CPU, "affinity"),
		Memory:    h.keeper(cgroup.Memory, "watchdog"),
		Processes: h.keeper(cgroup.Tasks, "guest kernel"),
		Disk:      "file server",
	}
}

func (h *Host) keeper(c cgroup.Controller, otherwise string) string {
	switch dir, ok := h.parent.Find(c); {
	case !ok:
		return otherwise
	case dir.V2:
		return "cgroup v2"
	default:
		return "cgroup v1"
	}
}

// Plan fills in the defaults and says what will keep each limit. It refuses a
// limit that is out of range, or that this host cannot keep.
func (h *Host) Plan(asked api.Limits) (api.Limits, api.Enforcement, error) {
	filled := h.withDefaults(asked)
	for _, check := range []func(api.Limits) error{h.checkCPUs, h.checkMemory, checkDisk, checkProcesses, checkTimeout} {
		if err := check(filled); err != nil {
			return api.Limits{}, api.Enforcement{}, err
		}
	}
	return filled, h.Enforcement(), nil
}

// withDefaults leaves half of the memory and of the free disk to everything else.
func (h *Host) withDefaults(limits api.Limits) api.Limits {
	if limits.CPUs == 0 {
		limits.CPUs = float64(h.cpus)
	}
	if limits.MemoryBytes == 0 {
		limits.MemoryBytes = max(minMemory, min(h.memory/2/mib*mib, maxDefaultMemory))
	}
	if limits.DiskBytes == 0 {
		limits.DiskBytes = maxDefaultDisk
		var disk unix.Statfs_t
		if unix.Statfs(h.dataDir, &disk) == nil && disk.Blocks > 0 {
			free := int64(disk.Bavail) * int64(disk.Bsize) //nolint:unconvert // Its type varies by architecture.
			limits.DiskBytes = max(minDisk, min(free/2/mib*mib, maxDefaultDisk))
		}
	}
	if limits.Processes == 0 {
		limits.Processes = defaultProcesses
	}
	return limits
}

func (h *Host) checkCPUs(limits api.Limits) error {
	cpus := limits.CPUs
	if math.IsNaN(cpus) || cpus < minCPUs || cpus > float64(h.cpus) {
		return api.Errorf(api.Invalid, "a limit of %g CPUs is out of range", cpus).
			WithHint("On this machine, --cpus takes %g to %d.", minCPUs, h.cpus)
	}
	if _, ok := h.parent.Find(cgroup.CPU); !ok && cpus != math.Trunc(cpus) {
		return api.Errorf(api.Unsupported, "a limit of %g CPUs cannot be kept: part of a CPU needs a cgroup with the cpu controller, and this user has none", cpus).
			WithHint("Ask for whole CPUs (--cpus %g), or have the controller delegated: on systemd, `Delegate=cpu memory pids` for user@.service.", math.Ceil(cpus))
	}
	return nil
}

func (h *Host) checkMemory(limits api.Limits) error {
	if limits.MemoryBytes < minMemory || limits.MemoryBytes > h.memory {
		return api.Errorf(api.Invalid, "a memory limit of %s is out of range", size(limits.MemoryBytes)).
			WithHint("On this machine, --memory takes %s to %s. Give a unit, as in 512M.", size(minMemory), size(h.memory))
	}
	return nil
}

func checkDisk(limits api.Limits) error {
	if limits.DiskBytes < minDisk {
		return api.Errorf(api.Invalid, "a disk limit of %s is too small", size(limits.DiskBytes)).
			WithHint("--disk takes at least %s. Give a unit, as in 2G.", size(minDisk))
	}
	return nil
}

func checkProcesses(limits api.Limits) error {
	if limits.Processes < minProcesses || limits.Processes > maxProcesses {
		return api.Errorf(api.Invalid, "a limit of %d processes is out of range", limits.Processes).
			WithHint("--pids takes %d to %d. Threads count too.", minProcesses, maxProcesses)
	}
	return nil
}

func checkTimeout(limits api.Limits) error {
	if limits.TimeoutMS < 0 || limits.TimeoutMS > maxTimeoutMS {
		return api.Errorf(api.Invalid, "a timeout of %d ms is out of range", limits.TimeoutMS).
			WithHint("Give a duration such as 10m, or leave it out for no limit.")
	}
	return nil
}

func size(bytes int64) string {
	if bytes < 0 {
		return "-" + humanize.IBytes(uint64(-bytes))
	}
	return humanize.IBytes(uint64(bytes))
}
