//go:build linux

package e2e

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/creack/pty"
)

// Command is a program to run as an Env's user. Set its fields, then call Run, Start or StartPTY.
type Command struct {
	Dir     string        // relative to the project
	Env     []string      // added to the Env's own
	Stdin   io.Reader     // empty for Run, and Process.Stdin for Start, if nil
	Stdout  io.Writer     // kept in the result if nil
	Timeout time.Duration // after which Wait kills it and fails the test

	env  *Env
	argv []string
}

// Command prepares `paddock args...`.
func (e *Env) Command(args ...string) *Command {
	return e.HostCommand(filepath.Join(e.bin, "paddock"), args...)
}

// HostCommand prepares any other program, to run on the host.
func (e *Env) HostCommand(program string, args ...string) *Command {
	return &Command{env: e, argv: append([]string{program}, args...), Timeout: patience}
}

// Run runs `paddock args...` in the project.
func (e *Env) Run(args ...string) Result {
	e.t.Helper()
	return e.Command(args...).Run()
}

// Must is Run for a command that has to succeed. It returns stdout.
func (e *Env) Must(args ...string) string {
	e.t.Helper()
	return e.Run(args...).WantStatus(0).Stdout
}

// Shell runs a script on the host, in the project, with paddock on PATH.
// Every command in it has to succeed. It returns stdout.
func (e *Env) Shell(script string) string {
	e.t.Helper()
	return e.HostCommand("/bin/sh", "-ec", script).Run().WantStatus(0).Stdout
}

// Run runs the command to its end.
func (c *Command) Run() Result {
	c.env.t.Helper()
	p := c.Start()
	if p.Stdin != nil {
		p.Stdin.Close()
	}
	return p.Wait()
}

// Start runs the command in the background, with no terminal.
func (c *Command) Start() *Process {
	c.env.t.Helper()
	p := c.prepare()
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = c.Stdin, c.Stdout, &p.stderr
	if c.Stdout == nil {
		p.cmd.Stdout = &p.stdout
	}
	if c.Stdin == nil {
		var err error
		p.Stdin, err = p.cmd.StdinPipe()
		c.env.must(err)
	}
	c.env.must(p.cmd.Start())
	p.watch(func() {})
	return p
}

// StartPTY runs the command on a terminal of 24 rows and 80 columns. All that
// it shows counts as stdout.
func (c *Command) StartPTY() *Process {
	c.env.t.Helper()
	p := c.prepare()
	master, slave, err := pty.Open()
	c.env.must(err)
	c.env.t.Cleanup(func() { master.Close() })
	defer slave.Close()
	c.env.must(slave.Chown(c.env.UID, -1))
	p.Terminal, p.Stdin = master, master
	p.Resize(24, 80)
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = slave, slave, slave
	p.cmd.SysProcAttr.Setctty = true
	c.env.must(p.cmd.Start())
	p.watch(func() { _, _ = io.Copy(&p.stdout, master) }) // ends with EIO
	return p
}

func (c *Command) prepare() *Process {
	e := c.env
	argv := c.argv
	if e.lab != nil {
		argv = e.lab.Wrap(e.UID, e.GID, e.Path(c.Dir), argv...)
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = e.Path(c.Dir)
	cmd.Env = slices.Concat(e.Environ, c.Env)
	cmd.WaitDelay = 10 * time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if e.UID != os.Geteuid() && e.lab == nil {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(e.UID), Gid: uint32(e.GID)}
	}
	return &Process{command: c, cmd: cmd, ended: make(chan struct{})}
}

// Process is a started Command. It is killed when the test ends.
type Process struct {
	Stdin    io.WriteCloser // nil if the Command had its own
	Terminal *os.File       // the master side, after StartPTY

	command        *Command
	cmd            *exec.Cmd
	stdout, stderr buffer
	ended          chan struct{}
}

func (p *Process) watch(drain func()) {
	go func() {
		drain()
		_ = p.cmd.Wait() // the status is in ProcessState
		close(p.ended)
	}()
	p.command.env.t.Cleanup(p.kill)
}

func (p *Process) kill() {
	if !p.Ended() {
		_ = syscall.Kill(-p.PID(), syscall.SIGKILL)
		eventually(patience, p.Ended)
	}
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stdout is the output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr is the error output so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Ended reports whether the process has exited and its output is complete.
func (p *Process) Ended() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// Send writes to stdin, or types on the terminal.
func (p *Process) Send(text string) {
	p.command.env.t.Helper()
	_, err := io.WriteString(p.Stdin, text)
	p.command.env.must(err)
}

// Signal sends a signal to the process alone.
func (p *Process) Signal(signal os.Signal) {
	p.command.env.t.Helper()
	p.command.env.must(p.cmd.Process.Signal(signal))
}

// Resize changes the size of the terminal.
func (p *Process) Resize(rows, columns uint16) {
	p.command.env.t.Helper()
	p.command.env.must(pty.Setsize(p.Terminal, &pty.Winsize{Rows: rows, Cols: columns}))
}

// Expect waits until stdout or stderr holds text.
func (p *Process) Expect(text string) {
	p.command.env.t.Helper()
	seen := func() bool { return strings.Contains(p.Stdout(), text) || strings.Contains(p.Stderr(), text) }
	eventually(p.command.Timeout, func() bool { return p.Ended() || seen() })
	if !seen() {
		p.kill()
		p.result().fatalf("%q never appeared", text)
	}
}

// Wait waits for the process to end.
func (p *Process) Wait() Result {
	p.command.env.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(p.command.Timeout):
		p.kill()
		p.result().fatalf("still running after %s", p.command.Timeout)
	}
	return p.result()
}

func (p *Process) result() Result {
	r := Result{Stdout: p.Stdout(), Stderr: p.Stderr(), Status: -1, t: p.command.env.t, argv: p.command.argv}
	if p.Ended() {
		r.Status = p.cmd.ProcessState.ExitCode()
	}
	return r
}

// buffer can be read while a process writes to it.
type buffer struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (b *buffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.Write(data)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.String()
}
