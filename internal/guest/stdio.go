//go:build linux

package guest

import (
	"cmp"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

// stdio is both ends of a command's standard streams. The agent's are
// non-blocking, so that an idle command costs no thread.
type stdio struct {
	child [3]int
	// opened lists the child's descriptors, each once.
	opened []int

	stdin, stdout, stderr *os.File
	terminal              *os.File // the same as stdin and stdout, if set
}

// openStdio returns what it opened even when it fails.
func openStdio(plan *plan) (*stdio, error) {
	s := &stdio{}
	var err error
	switch {
	case plan.Terminal != nil:
		err = s.openTerminal(plan.Terminal.TerminalSize)
	case plan.Stdin:
		s.stdin, err = s.openPipe(0)
	default:
		s.child[0], err = unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err == nil {
			defer func() { s.opened = append(s.opened, s.child[0]) }() // not the user's to own
		}
	}
	if err == nil && plan.Terminal == nil {
		s.stdout, err = s.openPipe(1)
	}
	if err == nil && (plan.Terminal == nil || plan.Terminal.SeparateStderr) {
		s.stderr, err = s.openPipe(2)
	}
	if err != nil {
		return s, err
	}
	if !plan.user.isSelf {
		// Opening /dev/stderr or the terminal by name checks who owns it.
		for _, fd := range s.opened {
			_ = unix.Fchown(fd, int(plan.user.uid), int(plan.user.gid))
		}
	}
	return s, nil
}

// openPipe makes the child's descriptor number a pipe, and returns the other end.
func (s *stdio) openPipe(number int) (*os.File, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	ours, theirs := ends[0], ends[1]
	if number == 0 {
		ours, theirs = theirs, ours
	}
	s.child[number], s.opened = theirs, append(s.opened, theirs)
	_, err := unix.FcntlInt(uintptr(ours), unix.F_SETFL, unix.O_NONBLOCK)
	return os.NewFile(uintptr(ours), "pipe"), err
}

func (s *stdio) openTerminal(size api.TerminalSize) error {
	master, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	s.terminal = os.NewFile(uintptr(master), "terminal")
	s.stdin, s.stdout = s.terminal, s.terminal
	if err := unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0); err != nil {
		return err
	}
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err != nil {
		return err
	}
	replica, err := unix.Open("/dev/pts/"+strconv.Itoa(int(number)), unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	s.child, s.opened = [3]int{replica, replica, replica}, append(s.opened, replica)
	// Without this, erasing a character of several bytes leaves some behind.
	if settings, err := unix.IoctlGetTermios(replica, unix.TCGETS); err == nil {
		settings.Iflag |= unix.IUTF8
		_ = unix.IoctlSetTermios(replica, unix.TCSETS, settings)
	}
	resize(s.terminal, size)
	return nil
}

func (s *stdio) childDescriptors() []uintptr {
	return []uintptr{uintptr(s.child[0]), uintptr(s.child[1]), uintptr(s.child[2])}
}

func (s *stdio) closeChildEnds() {
	for _, fd := range s.opened {
		_ = unix.Close(fd)
	}
}

func (s *stdio) closeAgentEnds() {
	for _, file := range []*os.File{s.stdin, s.stdout, s.stderr} {
		_ = file.Close() // nil and repeats are harmless
	}
}

// withDescriptor does nothing if the file is closed. File.Fd would make it blocking.
func withDescriptor(file *os.File, use func(fd int)) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}

// widen lets a busy pipe hold a whole chunk. It does nothing to a terminal.
func widen(pipe *os.File) {
	withDescriptor(pipe, func(fd int) { _, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, wire.ChunkSize) })
}

func resize(terminal *os.File, size api.TerminalSize) {
	withDescriptor(terminal, func(fd int) {
		_ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: cmp.Or(size.Rows, 24), Col: cmp.Or(size.Columns, 80)})
	})
}
