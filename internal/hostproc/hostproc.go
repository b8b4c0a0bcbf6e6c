//go:build linux

// Package hostproc starts host processes that outlive the daemon, and finds them
// again without ever mistaking another process for one of them.
package hostproc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/procstat"
)

// ErrGone means that the process has ended.
var ErrGone = errors.New("the process has ended")

// Identity names one process for good, since ids are reused.
type Identity struct {
	PID       int    `json:"pid"`
	StartTick uint64 `json:"start_tick"`
	BootID    string `json:"boot_id"`
}

// Process is a handle on a process, which need not be a child.
type Process struct {
	Identity
	pidfd  *os.File
	gate   *os.File
	done   chan struct{}
	status *syscall.WaitStatus // set before done closes, for a child
}

// Command describes a program that begins with AwaitRelease.
type Command struct {
	Path string
	Args []string // with the program's name
	Env  []string
	Log  *os.File // its stdout and stderr
	// Files become descriptors 3 and up.
	Files []*os.File
	Attr  *syscall.SysProcAttr
}

// tableSize is how many descriptors a new process has room for. Once a process
// has threads, each growth of its table waits some 10 ms for the host's kernel.
const tableSize = 600

// Start runs the command up to its AwaitRelease. Unless Release follows, the
// process ends, so none can be left that the caller has not put on record.
func Start(command Command) (*Process, error) {
	// By descriptor, the program runs even as a user who cannot reach its folder.
	program, err := os.OpenFile(command.Path, unix.O_PATH, 0)
	if err != nil {
		return nil, err
	}
	defer program.Close()
	wait, gate, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer wait.Close()
	files := []uintptr{wait.Fd(), command.Log.Fd(), command.Log.Fd()}
	for _, file := range command.Files {
		files = append(files, file.Fd())
	}
	for len(files) < tableSize {
		files = append(files, ^uintptr(0))
	}
	files = append(files, program.Fd())
	pidfd := -1
	attr := *command.Attr
	attr.Setsid, attr.PidFD = true, &pidfd
	pid, err := syscall.ForkExec(fmt.Sprintf("/proc/self/fd/%d", tableSize), command.Args,
		&syscall.ProcAttr{Dir: "/", Env: command.Env, Files: files, Sys: &attr})
	if err != nil {
		gate.Close()
		return nil, err
	}
	identity, err := identify(pid)
	p := watch(identity, pidfd)
	p.gate = gate
	if err != nil {
		return nil, errors.Join(err, p.Kill(context.Background()))
	}
	return p, nil
}

// Release lets a started process go on.
func (p *Process) Release() error {
	_, err := p.gate.Write([]byte{1})
	return errors.Join(err, p.gate.Close())
}

// AwaitRelease is the first call of a program that Start runs.
func AwaitRelease() {
	if os.Getpid() != 1 {
		fmt.Fprintln(os.Stderr, "This is a helper that Paddock's daemon starts. Try `paddock --help`.")
		os.Exit(2)
	}
	_ = unix.Close(tableSize)
	// Having been run by descriptor, it would go by that number in ps and top.
	if name, err := unix.BytePtrFromString(os.Args[0]); err == nil {
		_, _, _ = unix.RawSyscall(unix.SYS_PRCTL, unix.PR_SET_NAME, uintptr(unsafe.Pointer(name)), 0)
	}
	if n, _ := os.Stdin.Read(make([]byte, 1)); n != 1 {
		os.Exit(1)
	}
}

// Find returns the process with the given identity, or ErrGone.
func Find(identity Identity) (*Process, error) {
	pidfd, err := unix.PidfdOpen(identity.PID, 0)
	if errors.Is(err, unix.ESRCH) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) {
		return nil, ErrGone // the last two: the id is now a thread's
	}
	if err != nil {
		return nil, err
	}
	if now, err := identify(identity.PID); err != nil || now != identity {
		_ = unix.Close(pidfd)
		return nil, ErrGone
	}
	return watch(identity, pidfd), nil
}

var bootID = sync.OnceValues(func() ([]byte, error) { return os.ReadFile("/proc/sys/kernel/random/boot_id") })

// BootID names this run of the host's kernel.
func BootID() string {
	id, _ := bootID() // no process can be started without it
	return string(bytes.TrimSpace(id))
}

func identify(pid int) (Identity, error) {
	boot, err := bootID()
	if err != nil {
		return Identity{}, err
	}
	stat, err := procstat.Read(pid)
	if err != nil {
		return Identity{}, err
	}
	return Identity{PID: pid, StartTick: stat.StartTick, BootID: string(bytes.TrimSpace(boot))}, nil
}

func watch(identity Identity, pidfd int) *Process {
	_ = unix.SetNonblock(pidfd, true)
	p := &Process{Identity: identity, pidfd: os.NewFile(uintptr(pidfd), "pidfd"), done: make(chan struct{})}
	go func() {
		raw, err := p.pidfd.SyscallConn()
		if err == nil && raw.Read(p.reap) == nil {
			close(p.done)
		}
	}()
	return p
}

// reap reports whether the process has ended, and collects it if it is a child.
func (p *Process) reap(pidfd uintptr) bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, 0)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if n <= 0 {
			return false
		}
		break
	}
	// Only a child's id is still its own here, so ask by descriptor first.
	if unix.Waitid(unix.P_PIDFD, int(pidfd), &unix.Siginfo{}, unix.WEXITED|unix.WNOWAIT|unix.WNOHANG, nil) == nil {
		var status syscall.WaitStatus
		if pid, _ := syscall.Wait4(p.PID, &status, syscall.WNOHANG, nil); pid == p.PID {
			p.status = &status
		}
	}
	return true
}

// Done is closed when the process has ended, unless Close came first.
func (p *Process) Done() <-chan struct{} { return p.done }

// Status says how a process ended, if it has and was this one's child.
func (p *Process) Status() (syscall.WaitStatus, bool) {
	select {
	case <-p.done:
		if p.status != nil {
			return *p.status, true
		}
	default:
	}
	return 0, false
}

// Signal does nothing once the process has ended or the handle is closed.
func (p *Process) Signal(signal unix.Signal) {
	p.control(func(pidfd int) { _ = unix.PidfdSendSignal(pidfd, signal, nil, 0) })
}

// Join moves the calling thread into some of the process's namespaces.
func (p *Process) Join(namespaces int) error {
	err := ErrGone
	p.control(func(pidfd int) { err = unix.Setns(pidfd, namespaces) })
	return err
}

func (p *Process) control(use func(pidfd int)) {
	if raw, err := p.pidfd.SyscallConn(); err == nil {
		_ = raw.Control(func(pidfd uintptr) { use(int(pidfd)) })
	}
}

// Kill ends the process, waits for that, and closes the handle.
func (p *Process) Kill(ctx context.Context) error {
	defer p.Close()
	p.Signal(unix.SIGKILL)
	select {
	case <-p.done:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("process %d has not ended: %w", p.PID, ctx.Err())
	}
}

// Close lets go of the process. One that was released goes on, and if it is a
// child, is still collected when it ends.
func (p *Process) Close() {
	if p.gate != nil {
		p.gate.Close()
		go func() {
			<-p.done
			p.pidfd.Close()
		}()
		return
	}
	p.pidfd.Close()
}
