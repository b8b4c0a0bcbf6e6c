//go:build linux

package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/hostuse"
	"github.com/paddock-sandbox/paddock/internal/limit"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/meter"
)

// rootsFile, in a run's folder, names each host process that the driver started, for whichever daemon meters it.
const rootsFile = "metered"

// noteRoots adds that file's upkeep to a spec's Confine.
func noteRoots(runDir string, confine func(pid int) error) func(pid int) error {
	return func(pid int) error {
		// On a full disk the sandbox must still start, and is then metered by its kernel's process alone.
		if root, err := hostuse.Identify(pid); err == nil {
			if file, err := os.OpenFile(filepath.Join(runDir, rootsFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
				fmt.Fprintln(file, root.PID, root.StartTick)
				file.Close()
			}
		}
		return confine(pid)
	}
}

// gauge measures a run from the host's side, and asks the guest nothing. It stands
// between the memory watchdog and the guest, and so sees every look that the watchdog takes.
type gauge struct {
	limit.Guest
	link   *link.Link
	id     string
	began  time.Time
	cgroup cgroup.Group // nil if none counts CPU time

	mu     sync.Mutex
	family hostuse.Family
	cpu    time.Duration
	// The guest's memory was used at lookedAt. Peak and byteSeconds are since readAt.
	used, peak, overhead int64
	byteSeconds          float64
	lookedAt, readAt     time.Time
}

func newGauge(runDir string, group *limit.Group, guest limit.Guest, l *link.Link) *gauge {
	now := time.Now()
	g := &gauge{Guest: guest, link: l, began: now, lookedAt: now, readAt: now}
	kernel, _ := hostuse.Identify(guest.PID()) // one that has gone is about to be noticed
	g.id, g.family.Roots = fmt.Sprint(kernel.PID, "-", kernel.StartTick), []hostuse.Process{kernel}
	path := filepath.Join(runDir, rootsFile)
	if info, err := os.Stat(path); err == nil {
		g.began = info.ModTime()
	}
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		var root hostuse.Process
		if _, err := fmt.Sscan(line, &root.PID, &root.StartTick); err == nil {
			g.family.Roots = append(g.family.Roots, root)
		}
	}
	if group != nil {
		if _, counts := group.Cgroup.CPUTime(); counts {
			g.cgroup = group.Cgroup
		}
	}
	return g
}

func (g *gauge) Run() (id string, began time.Time) { return g.id, g.began }

func (g *gauge) MemoryUsed() (int64, error) {
	used, err := g.Guest.MemoryUsed()
	g.mu.Lock()
	defer g.mu.Unlock()
	if err == nil {
		g.see(used)
	}
	return used, err
}

func (g *gauge) KernelMemory() int64 { return limit.KernelMemory(g.Guest) }

// see needs mu.
func (g *gauge) see(used int64) {
	now := time.Now()
	g.byteSeconds += float64(g.used+used) / 2 * now.Sub(g.lookedAt).Seconds()
	g.used, g.peak, g.lookedAt = used, max(g.peak, used), now
}

func (g *gauge) Read() meter.Reading {
	_, err := g.MemoryUsed()
	g.mu.Lock()
	defer g.mu.Unlock()
	if err == nil {
		g.overhead = limit.Overhead(g.Guest)
	} else {
		g.see(g.used)
	}
	if g.cgroup == nil {
		g.cpu = g.family.CPUTime()
	} else if cpu, ok := g.cgroup.CPUTime(); ok {
		g.cpu = cpu
	}
	mean := g.used
	if elapsed := g.lookedAt.Sub(g.readAt); elapsed > time.Second {
		mean = int64(g.byteSeconds / elapsed.Seconds())
	}
	reading := meter.Reading{CPU: g.cpu, Memory: g.used + g.overhead, MeanMemory: mean + g.overhead, PeakMemory: g.peak + g.overhead}
	reading.Sent, reading.Received = g.link.Traffic()
	g.peak, g.byteSeconds, g.readAt = g.used, 0, g.lookedAt
	return reading
}
