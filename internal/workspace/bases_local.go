//go:build linux

package workspace

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/filestamp"
)

// A client cannot show the progress of what the daemon copies by itself, nor
// stop it. So what these limits leave over is sent as usual.
const (
	localPatience     = 2 * time.Second
	maxLocalFileBytes = 64 << 20
)

// localFolder is a project that the daemon can read for itself. Nil is one that it cannot.
type localFolder struct {
	fd       int
	deadline time.Time
}

func openLocalFolder(folder api.Text) *localFolder {
	fd, err := unix.Openat2(unix.AT_FDCWD, string(folder), &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return nil
	}
	return &localFolder{fd: fd, deadline: time.Now().Add(localPatience)}
}

func (l *localFolder) close() {
	if l != nil {
		_ = unix.Close(l.fd)
	}
}

// copyFile copies a file if it is, before and after, the very one that the client
// saw. On any failure it leaves nothing, and sending the file will show the cause.
func (l *localFolder) copyFile(tree int, entry *api.ManifestEntry) (done bool) {
	if l == nil || entry.Stamp == "" || entry.Size > maxLocalFileBytes || time.Now().After(l.deadline) {
		return false
	}
	name := string(entry.Path)
	// A pipe that took the file's place must not stall the open.
	from, err := unix.Openat2(l.fd, name, &unix.OpenHow{
		Flags:   unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_BENEATH,
	})
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(from) }()
	if !isAsScanned(from, entry) {
		return false
	}
	to, err := unix.Openat(tree, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return false
	}
	done = copyBytes(to, from, int(entry.Size)) && isAsScanned(from, entry) && unix.Fchmod(to, entry.Mode) == nil
	if unix.Close(to) == nil && done && setEntryTime(tree, *entry) == nil {
		return true
	}
	_ = unix.Unlinkat(tree, name, 0)
	return false
}

func isAsScanned(fd int, entry *api.ManifestEntry) bool {
	var st unix.Stat_t
	return unix.Fstat(fd, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFREG && st.Size == entry.Size &&
		st.Mtim.Nano() == entry.MTimeNS && filestamp.Of(st.Ino, time.Unix(st.Ctim.Unix())) == entry.Stamp
}

// copyBytes shares the blocks where the file system can.
func copyBytes(to, from, size int) bool {
	for size > 0 {
		n, err := unix.CopyFileRange(from, nil, to, nil, size, 0)
		if err != nil { // such as between two file systems
			n, err = unix.Sendfile(to, from, nil, size)
		}
		if err != nil || n == 0 {
			return false
		}
		size -= n
	}
	return true
}
