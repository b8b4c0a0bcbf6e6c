//go:build linux

package daemon

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// reserveBytes is enough to open the database and remove sandboxes.
const reserveBytes = 4 << 20

// keepReserve sets a little disk aside while there is plenty, and spends it when there
// is none. Without it no daemon could start on a full disk, and so nothing could be removed.
func keepReserve(dir string) {
	path := filepath.Join(dir, "reserve")
	var disk unix.Statfs_t
	if unix.Statfs(dir, &disk) != nil {
		return
	}
	switch free := int64(disk.Bavail) * disk.Bsize; {
	case free < reserveBytes:
		_ = os.Remove(path) // it may have been spent already
	case free > 4*reserveBytes:
		if file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
			_ = unix.Fallocate(int(file.Fd()), 0, 0, reserveBytes) // not every file system can
			_ = file.Close()
		}
	}
}
