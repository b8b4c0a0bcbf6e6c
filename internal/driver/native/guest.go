//go:build linux

package native

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/launch"
	"github.com/paddock-sandbox/paddock/internal/driver/native/keeper"
	"github.com/paddock-sandbox/paddock/internal/driver/native/owners"
	"github.com/paddock-sandbox/paddock/internal/durable"
	"github.com/paddock-sandbox/paddock/internal/hostproc"
	"github.com/paddock-sandbox/paddock/internal/unixsock"
)

type guest struct {
	driver Driver
	runDir string
	record record
	keeper *hostproc.Process
	handed [keeper.HandedCount]*os.File
	proc   *os.Root
	frozen bool

	closeOnce sync.Once
	killedFor atomic.Pointer[string]
	usage     usage
}

var _ driver.Copier = (*guest)(nil)

func (g *guest) Link() *os.File        { return g.handed[keeper.HandedLink] }
func (g *guest) PID() int              { return g.keeper.PID }
func (g *guest) Kill()                 { g.keeper.Signal(unix.SIGKILL) }
func (g *guest) Done() <-chan struct{} { return g.keeper.Done() }

func (g *guest) Freeze(ctx context.Context) error { return g.ask(ctx, keeper.Freeze) }
func (g *guest) Thaw(ctx context.Context) error   { return g.ask(ctx, keeper.Thaw) }

// Frozen is always sure, since the keeper answers one request at a time.
func (g *guest) Frozen() (frozen, sure bool) { return g.frozen, true }
func (g *guest) Assume(bool) error           { return nil }

func (g *guest) CopyTop(ctx context.Context, target string) error {
	return g.copyTop(ctx, target, false)
}

func (g *guest) copyTop(ctx context.Context, target string, withPipes bool) error {
	if err := g.driver.do(ctx, owners.Job{Op: owners.Copy, Map: g.record.Owners, Source: g.record.Top, Target: target, Pipes: withPipes}); err != nil {
		return err
	}
	return durable.FlushAll(target)
}

func (g *guest) ask(ctx context.Context, request string) error {
	conn, err := unixsock.Dial(ctx, "unix", filepath.Join(g.runDir, controlSocket))
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if _, err := conn.Write([]byte(request)); err != nil {
		return err
	}
	return g.readAnswer(conn)
}

func receive(conn *net.UnixConn) (answer string, fds []int, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return "", nil, err
	}
	waitErr := raw.Read(func(fd uintptr) bool {
		answer, fds, err = keeper.Receive(int(fd))
		return !errors.Is(err, unix.EAGAIN)
	})
	if err = cmp.Or(waitErr, err); err == nil && answer == "" {
		err = hostproc.ErrGone
	}
	return answer, fds, err
}

func (g *guest) readAnswer(conn *net.UnixConn) error {
	answer, fds, err := receive(conn)
	switch {
	case err != nil:
		return err
	case answer != keeper.Running && answer != keeper.Frozen:
		return errors.New(answer)
	}
	if g.frozen = answer == keeper.Frozen; g.proc != nil {
		return nil
	}
	return g.take(fds)
}

func (g *guest) take(fds []int) (err error) {
	if len(fds) != keeper.HandedCount {
		for _, fd := range fds {
			_ = unix.Close(fd)
		}
		return errors.New("the keeper did not hand over the link")
	}
	// Root may give the guest's packets more room than the keeper could.
	_ = unix.SetsockoptInt(fds[keeper.HandedPackets], unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, keeper.SocketBuffer)
	blockingErr := unix.SetNonblock(fds[keeper.HandedLink], true)
	for i, fd := range fds {
		g.handed[i] = os.NewFile(uintptr(fd), "keeper's")
	}
	g.proc, err = os.OpenRoot(fmt.Sprint("/proc/self/fd/", fds[keeper.HandedProc]))
	return errors.Join(blockingErr, err)
}

func (g *guest) Close() error {
	g.closeOnce.Do(func() {
		if g.keeper != nil {
			g.keeper.Close()
		}
		if g.proc != nil {
			g.proc.Close()
		}
		// Whoever lets go last of the packet socket and the mounts waits for the
		// kernel, and for a flush of the disk. That is why the daemon has them.
		released := make(chan struct{})
		releasing.Store(g.record.Top, released)
		go func() {
			launch.CloseFiles(g.handed[:]...)
			close(released)
			releasing.CompareAndDelete(g.record.Top, released)
		}()
	})
	return nil
}

// releasing has a channel for each top layer whose last run may still be mounted.
var releasing sync.Map

// awaitRelease keeps a layer from being the upper folder of two mounts.
func awaitRelease(ctx context.Context, top string) {
	if released, ok := releasing.Load(top); ok {
		select {
		case <-released.(chan struct{}):
		case <-ctx.Done():
		}
	}
}

func (g *guest) Reason() string {
	if reason := g.killedFor.Load(); reason != nil {
		return *reason
	}
	if line := launch.FirstLineOf(filepath.Join(g.runDir, keeperLog)); line != "" {
		return line
	}
	if g.keeper != nil {
		if status, ok := g.keeper.Status(); ok && status.Signaled() {
			return "its host process was ended by " + unix.SignalName(status.Signal())
		}
	}
	return "its host process ended"
}
