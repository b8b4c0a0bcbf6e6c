package cli

import (
	"io"
	"os"

	"golang.org/x/term"

	"github.com/paddock-sandbox/paddock/api"
)

// screenReset undoes what a full-screen program leaves on when it cannot clean
// up: the other screen, styles, a hidden cursor, and reports of mouse, focus and paste.
const screenReset = "\x1b[?1047l\x1b[0m\x1b[?25h\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?1004l\x1b[?2004l\x1b[?1l\x1b>"

func isTerminalFile(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// ownsTerminal is false in a background job, which the terminal would stop for going raw.
func (a *app) ownsTerminal() bool {
	return isTerminalFile(a.stdin) && isTerminalFile(a.stdout) && inForeground(a.stdin)
}

// stderrIsApart reports whether stderr was sent away from the terminal, as by 2>log.
func (a *app) stderrIsApart() bool { return isTerminalFile(a.stdout) && !isTerminalFile(a.stderr) }

// terminalSize is zero when there is no terminal.
func (a *app) terminalSize() api.TerminalSize {
	for _, file := range []*os.File{a.stdout, a.stdin} {
		if columns, rows, err := term.GetSize(int(file.Fd())); err == nil {
			return api.TerminalSize{Rows: uint16(rows), Columns: uint16(columns)}
		}
	}
	return api.TerminalSize{}
}

// makeRaw returns nil if stdin is no terminal of ours.
func (a *app) makeRaw() (restore func()) {
	fd := int(a.stdin.Fd())
	if !isTerminalFile(a.stdin) || !inForeground(a.stdin) {
		return nil
	}
	before, err := term.MakeRaw(fd)
	if err != nil {
		return nil
	}
	return func() { _ = term.Restore(fd, before) } // fails only if the terminal is gone
}

func (a *app) resetScreen() {
	if isTerminalFile(a.stdout) && os.Getenv("TERM") != "dumb" {
		_, _ = io.WriteString(a.stdout, screenReset)
	}
}

// openInput returns nil when there can be no input, which saves the command a pipe.
func openInput(stdin *os.File) (_ io.Reader, stop func()) {
	if isTerminalFile(stdin) {
		return openTerminalInput(stdin)
	}
	info, err := stdin.Stat()
	null, _ := os.Stat(os.DevNull)
	if err != nil || null != nil && os.SameFile(info, null) {
		return nil, func() {}
	}
	return stdin, func() {}
}
