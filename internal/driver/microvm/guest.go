//go:build linux

package microvm

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver/launch"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/monitor"
)

type guest struct {
	*launch.Pair
	monitor    monitor.Monitor
	needs      needs
	link, init *os.File
	phase      phase
}

func (d Driver) newGuest(runDir string) *guest {
	return &guest{Pair: launch.NewPair(runDir), monitor: d.Monitor}
}

func (g *guest) control() string { return filepath.Join(g.RunDir, controlSocket) }

func (g *guest) Link() *os.File { return g.link }

func (g *guest) Close() error {
	g.Pair.Close()
	launch.CloseFiles(g.link, g.init)
	return nil
}

func (g *guest) ask(ctx context.Context, request string) error {
	_, err := launch.AskServer(ctx, g.RunDir, request, 0)
	return err
}

// MemoryUsed counts the pages that the machine does not share with its save. The
// guest's kernel keeps its commands under the limit, and the machine's size keeps
// that kernel, so what lies beyond the limit counts as the kernel's.
func (g *guest) MemoryUsed() (int64, error) {
	private, err := g.privateMemory()
	return min(private, g.needs.LimitBytes), err
}

// KernelMemory is the rest of the monitor's memory.
func (g *guest) KernelMemory() int64 {
	private, _ := g.privateMemory()
	return max(private-g.needs.LimitBytes, 0)
}

func (g *guest) privateMemory() (int64, error) {
	var total, resident, shared int64
	statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", g.PID()))
	if err == nil {
		_, err = fmt.Sscan(string(statm), &total, &resident, &shared)
	}
	return (resident - shared) * pageSize, err
}

// CPUTime is the monitor's, which includes the guest's kernel.
func (g *guest) CPUTime(context.Context) (time.Duration, error) {
	const scheduledTime = 2
	var used unix.Timespec
	err := unix.ClockGettime(int32(^g.PID()<<3|scheduledTime), &used)
	return time.Duration(used.Nano()), err
}

func (g *guest) Reason() string {
	if reason := g.Pair.Reason(); reason != "" {
		return reason
	}
	// The console is quiet but for init's last words and the kernel's.
	if line := launch.FirstLineOf(filepath.Join(g.RunDir, consoleLog)); line != "" {
		return fmt.Sprintf("its machine ended, and said %q", strings.TrimSpace(line))
	}
	return "its machine was switched off"
}
