//go:build linux

package workspace

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Waiting for thousands of files to reach the disk would take longer than the
// copy. So a base is usable at once, bears a mark until a sync has followed, and
// is never built upon if the machine went down in between.
const (
	unsyncedName = "unsynced"
	syncDelay    = 5 * time.Second
)

func bootID() []byte {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without one, every restart counts as a reboot
	return id
}

// recoverSync reports whether an earlier boot left the base unsynced.
func (b *Bases) recoverSync(id string) (suspect bool) {
	boot, err := os.ReadFile(b.path("ready", id, unsyncedName))
	if errors.Is(err, fs.ErrNotExist) {
		return false
	}
	if len(boot) == 0 || !bytes.Equal(boot, bootID()) {
		return true
	}
	b.syncSoon(id)
	return false
}

// syncSoon leaves the mark in place on any failure, which is the safe side.
func (b *Bases) syncSoon(id string) {
	time.AfterFunc(syncDelay, func() {
		dir, err := os.Open(b.path("ready", id))
		if err != nil {
			return
		}
		defer dir.Close()
		if unix.Syncfs(int(dir.Fd())) != nil {
			return
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		if base := b.bases[id]; base != nil && os.Remove(b.path("ready", id, unsyncedName)) == nil {
			_ = os.Chtimes(b.path("ready", id), base.uploaded, base.uploaded)
		}
	})
}

func syncPath(name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}
