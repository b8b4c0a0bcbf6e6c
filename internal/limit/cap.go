//go:build linux

package limit

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/cgroup"
)

// guestOverhead is what a guest costs the host beyond what is measured: its file
// server, page tables and threads, and its link in the daemon.
const guestOverhead = 8 * mib

// Cap is the one memory limit over all sandboxes.
type Cap struct {
	// Bytes is what the daemon keeps them under, by measuring.
	Bytes int64
	// Ceiling is above it by what they can take between two measurements. A cgroup holds it, if there is one.
	Ceiling int64
	// Reserve is how much of the host's available memory is never given out.
	Reserve int64
	// Enforcement says what keeps the ceiling.
	Enforcement string
}

// CapMemory puts all later groups under one cap: the one asked for, as far as
// the host has it, or for zero the default. Call it once, before Group.
func (h *Host) CapMemory(asked int64) Cap {
	if asked == 0 {
		asked = h.memory / 10 * 8
	}
	c := Cap{
		Bytes:       min(asked, h.memory/10*9) / mib * mib,
		Reserve:     min(h.memory/20, gib),
		Enforcement: h.keeper(cgroup.Memory, "watchdog"),
	}
	c.Ceiling = min(c.Bytes+kernelAllowance(c.Bytes), h.memory-c.Reserve) / mib * mib
	// The limit is part of the name, since lowering that of a cgroup in use would kill what is in it.
	installation := sha256.Sum256([]byte(h.dataDir))
	h.parent, h.all = h.parent.Nest(fmt.Sprintf("all-%x-%dM", installation[:6], c.Ceiling/mib))
	h.ceiling, h.home = c.Ceiling, h.all.Above()
	if len(h.all) == 0 {
		h.home = cgroup.Own()
	}
	return c
}

// Available is how much more memory the host, and the cgroups above the sandboxes', can give.
func (h *Host) Available() int64 {
	info, _ := os.ReadFile("/proc/meminfo")
	_, rest, _ := strings.Cut(string(info), "MemAvailable:")
	var kib int64
	if _, err := fmt.Sscan(rest, &kib); err != nil {
		return h.home.MemoryRoom(h.memory + 1)
	}
	return min(kib<<10, h.home.MemoryRoom(h.memory+1))
}

// Cost is the host memory that a guest takes now. It is cheap enough to poll.
func Cost(guest Guest) (int64, error) {
	used, err := guest.MemoryUsed()
	return used + Overhead(guest), err
}

// Overhead is the part of Cost that is not the guest's own memory.
func Overhead(guest Guest) int64 { return KernelMemory(guest) + guestOverhead }

// Size words a number of bytes.
func Size(bytes int64) string { return size(bytes) }

// nesting keeps the cgroup over all sandboxes from being removed just as it gets a child.
var nesting sync.RWMutex

func (g *Group) create(limits cgroup.Limits) error {
	nesting.RLock()
	defer nesting.RUnlock()
	if err := g.All.CreateInner(g.AllBytes); err != nil {
		return err
	}
	return g.Cgroup.Create(limits)
}

// Remove deletes the group's cgroups, and kills what is left in them. It is
// safe to repeat.
func (g *Group) Remove() error {
	err := g.Cgroup.Remove()
	nesting.Lock()
	defer nesting.Unlock()
	g.All.RemoveIfEmpty()
	return err
}
