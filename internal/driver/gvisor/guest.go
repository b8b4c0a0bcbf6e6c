//go:build linux

package gvisor

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/hostproc"
)

// memoryFileName is how /proc shows the file that holds all of a guest's memory.
const memoryFileName = "/memfd:runsc-memory"

type guest struct {
	builds, build  string // the folder of kept programs, and the id of this guest's
	phase          phase
	runDir         string
	kernel, server *hostproc.Process
	link           *os.File
	// agentLog has what the agent wrote to stderr. An adopted guest has none.
	agentLog     *os.File
	done, closed chan struct{}
	closeOnce    sync.Once
	memoryFile   func() (string, error)
}

func newGuest(d Driver, runDir string) *guest {
	g := &guest{builds: d.Builds, phase: thawed, runDir: runDir, done: make(chan struct{}), closed: make(chan struct{})}
	g.memoryFile = sync.OnceValues(g.findMemoryFile)
	return g
}

func (g *guest) Link() *os.File        { return g.link }
func (g *guest) PID() int              { return g.kernel.PID }
func (g *guest) Kill()                 { g.kernel.Signal(unix.SIGKILL) }
func (g *guest) Done() <-chan struct{} { return g.done }

func (g *guest) awaitEnd() {
	select {
	case <-g.kernel.Done():
	case <-g.server.Done():
		g.outliveServer()
	case <-g.closed:
		return
	}
	close(g.done)
}

// outliveServer ends the kernel, which may still write to files that it was lent.
// A server that ends with nothing to say has most likely seen the kernel go, and
// the kernel's own status is then the one to report.
func (g *guest) outliveServer() {
	if firstLineOf(filepath.Join(g.runDir, serverLog)) != "" || killedBy("", g.server) != "" {
		g.Kill()
	}
	defer time.AfterFunc(explainWait, g.Kill).Stop()
	select {
	case <-g.kernel.Done():
	case <-g.closed:
	}
}

func (g *guest) Close() error {
	g.closeOnce.Do(func() {
		close(g.closed)
		for _, process := range []*hostproc.Process{g.kernel, g.server} {
			if process != nil {
				process.Close()
			}
		}
		closeFiles(g.link, g.agentLog)
	})
	return nil
}

func closeFiles(files ...*os.File) {
	for _, file := range files {
		if file != nil {
			file.Close()
		}
	}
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
		path := fmt.Sprintf("/proc/%d/fd/%d", g.kernel.PID, fd)
		if target, err := os.Readlink(path); err == nil && strings.TrimSuffix(target, " (deleted)") == memoryFileName {
			return path, nil
		}
	}
	return "", errors.New("the kernel's memory file cannot be found")
}

func (g *guest) Reason() string {
	if line := firstLineOf(filepath.Join(g.runDir, serverLog)); line != "" {
		return line
	}
	if line := firstLineOf(filepath.Join(g.runDir, kernelLog)); line != "" {
		return "its kernel failed: " + line
	}
	// The server ends by itself after the kernel, so a signal to it came first.
	if reason := cmp.Or(killedBy("its file server", g.server), killedBy("its kernel", g.kernel)); reason != "" {
		return reason
	}
	if g.agentLog != nil {
		if line := firstLine(io.NewSectionReader(g.agentLog, 0, agentLogSize)); line != "" {
			return "its agent failed: " + line
		}
	}
	return "its kernel ended"
}

func killedBy(who string, process *hostproc.Process) string {
	if process == nil {
		return ""
	}
	if status, ok := process.Status(); ok && status.Signaled() {
		return fmt.Sprintf("%s was ended by %s", who, unix.SignalName(status.Signal()))
	}
	return ""
}

func firstLineOf(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	return firstLine(file)
}

func firstLine(r io.Reader) string {
	const maxLine = 500
	line, _ := bufio.NewReader(io.LimitReader(r, maxLine)).ReadString('\n')
	return strings.ToValidUTF8(strings.Trim(line, "\x00\n "), "?")
}
