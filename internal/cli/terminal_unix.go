//go:build unix

package cli

import (
	"errors"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const backgroundPause = 200 * time.Millisecond

// catchSignals leaves alone what is ignored, as under nohup. With SIGPIPE
// caught, a closed stdout is an error that can be passed on, not our own end.
func catchSignals(caught chan<- os.Signal) {
	signal.Notify(caught, syscall.SIGPIPE, syscall.SIGWINCH)
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2} {
		if !signal.Ignored(s) {
			signal.Notify(caught, s)
		}
	}
}

func isResize(s os.Signal) bool { return s == syscall.SIGWINCH }

// describeSignal gives no name to a signal that is not for the command.
func describeSignal(s os.Signal) (name string, number int) {
	known, ok := s.(syscall.Signal)
	if !ok || known == syscall.SIGPIPE {
		return "", 0
	}
	return strings.TrimPrefix(unix.SignalName(known), "SIG"), int(known)
}

func inForeground(terminal *os.File) bool {
	group, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	ours, _ := unix.Getpgid(0)
	return err != nil || int32(group) == int32(ours) // only the controlling terminal has jobs
}

// terminalInput reads only what is there already. So it can be stopped without
// taking the next line that is typed, and a background job is not suspended for it.
type terminalInput struct {
	terminal *os.File
	stopped  *os.File // a pipe that is closed at the other end to stop
	reading  sync.Mutex
}

func openTerminalInput(terminal *os.File) (_ io.Reader, stop func()) {
	stopped, stopper, err := os.Pipe()
	if err != nil {
		return terminal, func() {}
	}
	input := &terminalInput{terminal: terminal, stopped: stopped}
	return input, func() {
		_ = stopper.Close()
		go func() {
			input.reading.Lock()
			defer input.reading.Unlock()
			_ = stopped.Close()
		}()
	}
}

func (t *terminalInput) Read(into []byte) (int, error) {
	t.reading.Lock()
	defer t.reading.Unlock()
	terminal, stopped := int(t.terminal.Fd()), int(t.stopped.Fd())
	for stopped >= 0 {
		// Select, because poll does not work on the terminals of macOS.
		var ready unix.FdSet
		ready.Set(terminal)
		ready.Set(stopped)
		_, err := unix.Select(max(terminal, stopped)+1, &ready, nil, nil, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return 0, err
		case ready.IsSet(stopped):
			return 0, io.EOF
		case inForeground(t.terminal):
			return t.terminal.Read(into)
		default:
			time.Sleep(backgroundPause)
		}
	}
	return 0, io.EOF
}
