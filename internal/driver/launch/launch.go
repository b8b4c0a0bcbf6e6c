//go:build linux

// Package launch starts and follows the two host processes of a sandbox that has
// a kernel of its own: the one that holds the kernel, and its file server.
package launch

import (
	"encoding/json"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/hostproc"
	"github.com/paddock-sandbox/paddock/internal/unixsock"
)

const linkBuffer = 4 << 20

// Namespaces are those that each process has to itself.
const Namespaces = unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS

// Launch is one start in progress. Its methods keep the first error, and after
// one return nil files, so that a step need only look at the end.
type Launch struct {
	RunDir string
	Err    error
	handed []*os.File
}

// CloseHanded closes the files that only the new processes need.
func (l *Launch) CloseHanded() { CloseFiles(l.handed...) }

// CloseFiles closes those that are not nil.
func CloseFiles(files ...*os.File) {
	for _, file := range files {
		if file != nil {
			file.Close()
		}
	}
}

// Start starts a process, which waits for its release.
func (l *Launch) Start(command hostproc.Command) *hostproc.Process {
	if l.Err != nil {
		return nil
	}
	process, err := hostproc.Start(command)
	if err != nil {
		l.Err = explainSpawn(command.Path, err)
	}
	return process
}

// Check keeps err if it is the first.
func (l *Launch) Check(err error) {
	if l.Err == nil {
		l.Err = err
	}
}

// Hand marks a file as one that only the new processes need.
func (l *Launch) Hand(file *os.File) *os.File {
	l.handed = append(l.handed, file)
	return file
}

// SocketPair returns two ends, of which neither is marked.
func (l *Launch) SocketPair(kind int) (a, b *os.File) {
	fds, err := unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC, 0)
	if l.Check(err); err != nil {
		return nil, nil
	}
	return os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket")
}

// LinkPair returns the ends of a link, with room for a window of packets.
func (l *Launch) LinkPair() (host, guest *os.File) {
	host, guest = l.SocketPair(unix.SOCK_SEQPACKET)
	for _, end := range []*os.File{host, guest} {
		if end != nil && unix.SetsockoptInt(int(end.Fd()), unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, linkBuffer) != nil {
			l.Check(unix.SetsockoptInt(int(end.Fd()), unix.SOL_SOCKET, unix.SO_SNDBUF, linkBuffer))
		}
	}
	return host, guest
}

// Pollable replaces file by one that the runtime can wait on without a thread.
func (l *Launch) Pollable(file *os.File) *os.File {
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if l.Check(err); err != nil {
		return file
	}
	file.Close()
	l.Check(unix.SetNonblock(fd, true))
	return os.NewFile(uintptr(fd), "link")
}

// Listener returns a socket in the run folder, to be handed over.
func (l *Launch) Listener(name string) *os.File {
	listener, err := unixsock.Listen("unix", filepath.Join(l.RunDir, name))
	if l.Check(err); err != nil {
		return nil
	}
	defer listener.Close()
	file, err := listener.File()
	if l.Check(err); err == nil {
		l.Check(unix.SetNonblock(int(file.Fd()), false))
	}
	return l.Hand(file)
}

// LogFile returns a file in the run folder, to be handed over.
func (l *Launch) LogFile(name string) *os.File {
	return l.Open(filepath.Join(l.RunDir, name), os.O_WRONLY|os.O_CREATE|os.O_APPEND)
}

// Open returns a file to be handed over.
func (l *Launch) Open(path string, flags int) *os.File {
	file, err := os.OpenFile(path, flags, 0o600)
	l.Check(err)
	return l.Hand(file)
}

// FixedSizeFile returns a file in memory that a guest can be given but cannot grow.
func (l *Launch) FixedSizeFile(size int) *os.File {
	fd, err := unix.MemfdCreate("paddock", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if l.Check(err); err != nil {
		return nil
	}
	l.Check(unix.Ftruncate(fd, int64(size)))
	_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_GROW|unix.F_SEAL_SHRINK|unix.F_SEAL_SEAL)
	l.Check(err)
	return os.NewFile(uintptr(fd), "memfd")
}

// JSONFile returns a file in memory, to be handed over.
func (l *Launch) JSONFile(value any) *os.File {
	data, err := json.Marshal(value)
	l.Check(err)
	file := l.Hand(l.FixedSizeFile(len(data)))
	if file != nil {
		_, err = file.WriteAt(data, 0)
		l.Check(err)
	}
	return file
}
