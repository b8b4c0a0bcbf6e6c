//go:build linux

package hostuse

import (
	"os"

	"golang.org/x/sys/unix"
)

const (
	// maxDepth is past the deepest that a sandbox's disk allows.
	maxDepth  = 2100
	namesRead = 1024
)

// DiskBytes is the space that folders take on disk. It follows no link, counts a file
// with several names once, and is safe while a guest changes them.
func DiskBytes(folders ...string) (bytes int64) {
	linked := map[uint64]bool{}
	for _, folder := range folders {
		bytes += folderBytes(unix.AT_FDCWD, folder, 0, linked)
	}
	return bytes
}

func folderBytes(parent int, name string, depth int, linked map[uint64]bool) (bytes int64) {
	fd, err := unix.Openat(parent, name, unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	folder := os.NewFile(uintptr(fd), name)
	defer folder.Close()
	for err == nil && depth < maxDepth {
		var names []string
		names, err = folder.Readdirnames(namesRead)
		for _, name := range names {
			var st unix.Stat_t
			if unix.Fstatat(fd, name, &st, unix.AT_SYMLINK_NOFOLLOW) != nil || linked[st.Ino] {
				continue
			}
			if bytes += st.Blocks * 512; st.Mode&unix.S_IFMT == unix.S_IFDIR {
				bytes += folderBytes(fd, name, depth+1, linked)
			} else if st.Nlink > 1 {
				linked[st.Ino] = true
			}
		}
	}
	return bytes
}
