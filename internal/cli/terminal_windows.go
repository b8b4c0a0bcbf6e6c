package cli

import (
	"io"
	"os"
	"os/signal"
	"syscall"
)

func catchSignals(caught chan<- os.Signal) { signal.Notify(caught, os.Interrupt, syscall.SIGTERM) }

func isResize(os.Signal) bool { return false }

func describeSignal(s os.Signal) (name string, number int) {
	if s == os.Interrupt {
		return "INT", int(syscall.SIGINT)
	}
	return "TERM", int(syscall.SIGTERM)
}

func inForeground(*os.File) bool { return true }

func openTerminalInput(terminal *os.File) (_ io.Reader, stop func()) { return terminal, func() {} }
