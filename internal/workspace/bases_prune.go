//go:build linux

package workspace

import (
	"fmt"
	"os"
	"time"
)

// Unused lists the folders of the bases that nothing holds or is about to, the
// newest of each project included. With retire, it also takes them out of use, and
// the caller deletes the folders.
func (b *Bases) Unused(retire bool) (dirs []string, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for id, base := range b.bases {
		awaited := base.awaited > 0 && time.Since(base.uploaded) < uploadGrace
		if len(base.owners) > 0 || base.readers > 0 || awaited {
			continue
		}
		dir := b.path("ready", id)
		if retire {
			dir = b.path("scratch", id)
			if err := os.Rename(b.path("ready", id), dir); err != nil {
				return dirs, fmt.Errorf("freeing a workspace's base: %w", err)
			}
			delete(b.bases, id)
		}
		dirs = append(dirs, dir)
	}
	return dirs, nil
}
