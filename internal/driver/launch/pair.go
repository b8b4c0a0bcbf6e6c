//go:build linux

package launch

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/diskserver/serverconfig"
	"github.com/paddock-sandbox/paddock/internal/hostproc"
)

const (
	recordFile = "processes.json"
	// KernelLog is where the process that holds the kernel says why it failed.
	KernelLog = "kernel.log"
	// explainWait is how long a failing process is given to say why.
	explainWait = 2 * time.Second
)

// Pair is the processes of one run. When either ends, so does the other.
type Pair struct {
	RunDir         string
	Kernel, Server *hostproc.Process
	// Build names their programs, and is kept on record with them.
	Build        string
	done, closed chan struct{}
	closeOnce    sync.Once
}

// NewPair returns a Pair that has no processes yet.
func NewPair(runDir string) *Pair {
	return &Pair{RunDir: runDir, done: make(chan struct{}), closed: make(chan struct{})}
}

// record is how a later daemon finds a run's processes.
type record struct {
	Version int               `json:"version"`
	Kernel  hostproc.Identity `json:"kernel"`
	Server  hostproc.Identity `json:"server"`
	Build   string            `json:"build"`
}

const recordVersion = 1

func readRecord(runDir string) (record, error) {
	return driver.ReadRecord[record](filepath.Join(runDir, recordFile), recordVersion)
}

// Release puts both processes on record and under their limits, and lets them run.
func (p *Pair) Release(confine func(pid int) error) error {
	go p.awaitEnd()
	if err := driver.WriteRecord(filepath.Join(p.RunDir, recordFile), record{recordVersion, p.Kernel.Identity, p.Server.Identity, p.Build}); err != nil {
		return err
	}
	for _, process := range []*hostproc.Process{p.Server, p.Kernel} {
		if confine != nil {
			if err := confine(process.PID); err != nil {
				return err
			}
		}
		if err := process.Release(); err != nil {
			return err
		}
	}
	return nil
}

// Adopt finds the processes on record, and takes over so many sockets, of which the link is the first.
func (p *Pair) Adopt(ctx context.Context, sockets int) (files []*os.File, err error) {
	r, err := readRecord(p.RunDir)
	if err != nil {
		return nil, err
	}
	p.Build = r.Build
	if p.Kernel, err = hostproc.Find(r.Kernel); err == nil {
		p.Server, err = hostproc.Find(r.Server)
	}
	if err == nil {
		files, err = AskServer(ctx, p.RunDir, serverconfig.GetLink, sockets)
	}
	if err == nil {
		go p.awaitEnd()
		return files, nil
	}
	defer p.Close()
	if errors.Is(err, hostproc.ErrGone) || errors.Is(err, unix.ECONNREFUSED) {
		return nil, fmt.Errorf("%w: %s", driver.ErrGone, cmp.Or(p.Reason(), "its kernel ended"))
	}
	return nil, fmt.Errorf("taking over the link: %w", err)
}

// Destroy ends the processes on record in runDir. Each is PID 1 of a namespace, so
// all that it started goes with it, as do its mounts.
func Destroy(ctx context.Context, runDir string) error {
	r, err := readRecord(runDir)
	if errors.Is(err, driver.ErrGone) {
		return nil
	}
	if err != nil {
		return err
	}
	for _, identity := range []hostproc.Identity{r.Kernel, r.Server} {
		process, err := hostproc.Find(identity)
		if err == nil {
			err = process.Kill(ctx)
		}
		if err != nil && !errors.Is(err, hostproc.ErrGone) {
			return err
		}
	}
	return nil
}

// Abort ends what a failed start has left.
func (p *Pair) Abort(ctx context.Context) (err error) {
	for _, process := range []*hostproc.Process{p.Kernel, p.Server} {
		if process != nil {
			err = errors.Join(err, process.Kill(context.WithoutCancel(ctx)))
		}
	}
	return err
}

// PID implements driver.Guest.
func (p *Pair) PID() int { return p.Kernel.PID }

// Kill implements driver.Guest.
func (p *Pair) Kill() { p.Kernel.Signal(unix.SIGKILL) }

// Done implements driver.Guest.
func (p *Pair) Done() <-chan struct{} { return p.done }

func (p *Pair) awaitEnd() {
	select {
	case <-p.Kernel.Done():
	case <-p.Server.Done():
		p.outliveServer()
	case <-p.closed:
		return
	}
	close(p.done)
}

// outliveServer ends the kernel, which may still write to files that it was lent.
// A server that ends with nothing to say has most likely seen the kernel go, and
// the kernel's own status is then the one to report.
func (p *Pair) outliveServer() {
	if p.ServerFailed() || killedBy("", p.Server) != "" {
		p.Kill()
	}
	defer time.AfterFunc(explainWait, p.Kill).Stop()
	select {
	case <-p.Kernel.Done():
	case <-p.closed:
	}
}

// Close lets go of the processes, and leaves them running.
func (p *Pair) Close() {
	p.closeOnce.Do(func() {
		close(p.closed)
		for _, process := range []*hostproc.Process{p.Kernel, p.Server} {
			if process != nil {
				process.Close()
			}
		}
	})
}

// EndsSoon gives a failing guest the time to end and say why.
func (p *Pair) EndsSoon(ctx context.Context) bool {
	select {
	case <-p.done:
		return true
	case <-time.After(explainWait):
	case <-ctx.Done():
	}
	return false
}

// ServerFailed reports whether the file server has said why it ended.
func (p *Pair) ServerFailed() bool { return FirstLineOf(filepath.Join(p.RunDir, serverLog)) != "" }

// Reason is what the host knows of why the guest ended, or "".
func (p *Pair) Reason() string {
	if line := FirstLineOf(filepath.Join(p.RunDir, serverLog)); line != "" {
		return line
	}
	if line := FirstLineOf(filepath.Join(p.RunDir, KernelLog)); line != "" {
		return "its kernel failed: " + line
	}
	// The server ends by itself after the kernel, so a signal to it came first.
	return cmp.Or(killedBy("its file server", p.Server), killedBy("its kernel", p.Kernel))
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

// FirstLineOf is FirstLine of a file, or "".
func FirstLineOf(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	return FirstLine(file)
}

// FirstLine reads one short line of a log.
func FirstLine(r io.Reader) string {
	const maxLine = 500
	line, _ := bufio.NewReader(io.LimitReader(r, maxLine)).ReadString('\n')
	return strings.ToValidUTF8(strings.Trim(line, "\x00\n "), "?")
}
