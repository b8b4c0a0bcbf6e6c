//go:build linux

package gvisor

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver/launch"
)

// memoryFileName is how /proc shows the file that holds all of a guest's memory.
const memoryFileName = "/memfd:runsc-memory"

type guest struct {
	*launch.Pair
	builds string // the folder of kept programs
	phase  phase
	link   *os.File
	// agentLog has what the agent wrote to stderr. An adopted guest has none.
	agentLog   *os.File
	memoryFile func() (string, error)
}

func newGuest(d Driver, runDir string) *guest {
	g := &guest{Pair: launch.NewPair(runDir), builds: d.Builds, phase: thawed}
	g.memoryFile = sync.OnceValues(g.findMemoryFile)
	return g
}

func (g *guest) Link() *os.File { return g.link }

func (g *guest) Close() error {
	g.Pair.Close()
	launch.CloseFiles(g.link, g.agentLog)
	return nil
}

func (g *guest) MemoryUsed() (int64, error) {
	path, err := g.memoryFile()
	if err != nil {
		return 0, err
	}
	var st unix.Stat_t
	err = unix.Stat(path, &st)
	return st.Blocks * 512, err
}

func (g *guest) findMemoryFile() (string, error) {
	// The kernel opens it among its first, long before it caches any file.
	for fd := range 256 {
		path := fmt.Sprintf("/proc/%d/fd/%d", g.Kernel.PID, fd)
		if target, err := os.Readlink(path); err == nil && strings.TrimSuffix(target, " (deleted)") == memoryFileName {
			return path, nil
		}
	}
	return "", errors.New("the kernel's memory file cannot be found")
}

func (g *guest) Reason() string {
	if reason := g.Pair.Reason(); reason != "" {
		return reason
	}
	if g.agentLog != nil {
		if line := launch.FirstLine(io.NewSectionReader(g.agentLog, 0, agentLogSize)); line != "" {
			return "its agent failed: " + line
		}
	}
	return "its kernel ended"
}
