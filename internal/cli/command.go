package cli

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/guest/stream"
)

// impatience is how long a signal waits for a command to start before it ends the wait.
const impatience = time.Second

// commandOptions says how to run a command. The zero value suits most.
type commandOptions struct {
	user, workdir string
	env           []string // NAME=value
	timeout       time.Duration
	// terminal and noTerminal override the choice made from stdin and stdout.
	terminal, noTerminal bool
	// shell runs the user's shell, with argv as its arguments.
	shell bool
}

// registerTerminal adds -t and -T.
func (o *commandOptions) registerTerminal(flags *pflag.FlagSet) {
	flags.BoolVarP(&o.terminal, "tty", "t", false, "give the command a terminal (the default when stdin and stdout are one)")
	flags.BoolVarP(&o.noTerminal, "no-tty", "T", false, "give the command no terminal")
}

// runCommand runs argv in a sandbox on this program's own streams, and returns
// the status to exit with. It says why, if Paddock ended the command or could not
// run it. When it returns, the terminal and the signal handlers are as they were.
func (a *app) runCommand(ctx context.Context, sandboxRef string, argv []string, opts commandOptions) (status int, err error) {
	command := opts.command(argv)
	command.ID = stream.NewID()
	if opts.terminal || !opts.noTerminal && a.ownsTerminal() {
		command.Terminal = &api.Terminal{TerminalSize: a.terminalSize(), SeparateStderr: a.stderrIsApart()}
	}
	status, err = a.converse(ctx, false, func(ctx context.Context, streams client.Streams) (*api.Exit, error) {
		if streams.Stdin == nil && command.Terminal != nil {
			streams.Stdin = strings.NewReader("") // a terminal has to be told of the end
		}
		exit, err := a.client.Exec(ctx, sandboxRef, command, streams)
		return exit, a.explainLoss(err, sandboxRef, command.ID)
	})
	if err == nil && status != 0 {
		a.explainEngine(ctx, sandboxRef, argv)
	}
	return status, err
}

func (o commandOptions) command(argv []string) api.Command {
	return api.Command{
		Argv: api.Texts(argv), Shell: o.shell, Env: api.Texts(o.env), FallbackEnv: api.Texts(terminalAndLocale(os.Environ())),
		User: o.user, Workdir: api.Text(o.workdir), TimeoutMS: (o.timeout + time.Millisecond - 1).Milliseconds(),
	}
}

// terminalAndLocale is all of the caller's environment that a command is given.
// The names are listed in full: LC_ is a popular prefix for smuggling values through ssh.
func terminalAndLocale(environ []string) (kept []string) {
	for _, pair := range environ {
		switch name, _, _ := strings.Cut(pair, "="); name {
		case "TERM", "COLORTERM", "NO_COLOR", "LANG", "LANGUAGE", "LC_ALL", "LC_ADDRESS", "LC_COLLATE", "LC_CTYPE",
			"LC_IDENTIFICATION", "LC_MEASUREMENT", "LC_MESSAGES", "LC_MONETARY", "LC_NAME", "LC_NUMERIC", "LC_PAPER",
			"LC_TELEPHONE", "LC_TIME":
			kept = append(kept, pair)
		}
	}
	return kept
}

// errDetached is why a conversation ends when the user leaves the process running.
var errDetached = errors.New("detached")

// conversation joins this program's streams, terminal and signals to a process.
type conversation struct {
	*app
	// canDetach is set if the process is to go on without us.
	canDetach bool
	leave     context.CancelCauseFunc
	attached  atomic.Bool
	signals   chan string
	resizes   chan api.TerminalSize
	// restore is set while the terminal is raw.
	restore func()
	isRaw   atomic.Bool
}

func (a *app) converse(ctx context.Context, canDetach bool, connect func(context.Context, client.Streams) (*api.Exit, error)) (int, error) {
	ctx, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	c := &conversation{app: a, canDetach: canDetach, leave: leave, signals: make(chan string, 16), resizes: make(chan api.TerminalSize, 1)}
	exit, err := c.hold(ctx, connect)
	if err != nil {
		if status, ok := errors.AsType[exitStatus](context.Cause(ctx)); ok {
			return int(status), nil
		}
		if errors.Is(context.Cause(ctx), errDetached) {
			a.sayf("detached; the process goes on")
			return 0, nil
		}
		return statusPaddockFailed, err
	}
	if exit.Reason != "" {
		a.sayf("%s", exit.Reason)
	}
	return exit.Status, nil
}

func (c *conversation) hold(ctx context.Context, connect func(context.Context, client.Streams) (*api.Exit, error)) (exit *api.Exit, err error) {
	caught := make(chan os.Signal, 16)
	catchSignals(caught)
	defer signal.Stop(caught)
	go c.forwardSignals(ctx, caught)

	stdin, stopReading := openInput(c.stdin)
	defer stopReading()
	if stdin != nil && c.canDetach {
		stdin = detachWatcher{stdin, c}
	}
	defer func() {
		if c.restore != nil {
			if exit == nil || exit.Signal != "" || exit.TimedOut {
				c.resetScreen()
			}
			c.restore()
		}
	}()
	return connect(ctx, client.Streams{
		Stdin: stdin, Stdout: c.stdout, Stderr: c.stderr, Signals: c.signals, Resizes: c.resizes,
		Attached: c.begin, Dropped: c.reportDropped,
	})
}

func (c *conversation) begin(process api.Process) {
	c.attached.Store(true)
	if !process.Terminal || process.Exit != nil {
		return
	}
	if c.canDetach && c.ownsTerminal() {
		c.sayf("attached; %s detaches", detachKeyName)
	}
	c.restore = c.makeRaw()
	c.isRaw.Store(c.restore != nil)
	c.sendSize()
}

func (c *conversation) sendSize() {
	size := c.terminalSize()
	for size.Rows > 0 {
		select {
		case c.resizes <- size:
			return
		case <-c.resizes: // an older size, which no longer matters
		}
	}
}

func (c *conversation) forwardSignals(ctx context.Context, caught <-chan os.Signal) {
	for {
		select {
		case <-ctx.Done():
			return
		case received := <-caught:
			if isResize(received) {
				c.sendSize()
			} else if name, number := describeSignal(received); name != "" {
				c.forward(name, exitStatus(api.StatusSignalBase+number))
			}
		}
	}
}

func (c *conversation) forward(name string, status exitStatus) {
	if c.canDetach && (name == "HUP" || name == "TERM") {
		c.leave(status) // these are meant for us: the window was closed, say
		return
	}
	select {
	case c.signals <- name:
	default: // signals of one kind merge anyway
	}
	time.AfterFunc(impatience, func() {
		if !c.attached.Load() {
			c.leave(status)
		}
	})
}

func (a *app) reportDropped(size int64) {
	a.sayf("%s of output were dropped here; a sandbox keeps the last 1 MiB of a detached process", formatBytes(size))
}

const (
	detachKey     = 0x1c
	detachKeyName = `Ctrl-\`
)

// detachWatcher ends a conversation when the detach key is typed.
type detachWatcher struct {
	io.Reader
	conversation *conversation
}

func (w detachWatcher) Read(into []byte) (int, error) {
	n, err := w.Reader.Read(into)
	if i := bytes.IndexByte(into[:n], detachKey); i >= 0 && w.conversation.isRaw.Load() {
		w.conversation.leave(errDetached)
		return i, nil
	}
	return n, err
}
