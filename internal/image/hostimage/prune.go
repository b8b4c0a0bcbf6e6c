//go:build linux

package hostimage

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

var (
	// building is held shared by Build, and alone by Unused.
	building sync.RWMutex
	// handedOut holds each layer that Build has returned. Its taker may not have
	// made it known yet, and a layer is small, so it stays while this process lives.
	handedOut sync.Map
)

// Unused lists the layers in cacheDir that are not in use, and that this process has
// never handed out. With retire, it also takes them out of use, and the caller deletes the folders.
func Unused(cacheDir string, inUse map[string]bool, retire bool) (dirs []string, err error) {
	building.Lock()
	defer building.Unlock()
	entries, err := os.ReadDir(cacheDir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		dir := filepath.Join(cacheDir, entry.Name())
		if _, known := handedOut.Load(dir); known || inUse[dir] {
			continue
		}
		// A layer is trusted by its name, so it must lose that before it loses a file.
		if retire && filepath.Ext(dir) != ".retired" {
			if err := os.Rename(dir, dir+".retired"); err != nil {
				return dirs, err
			}
			dir += ".retired"
		}
		dirs = append(dirs, dir)
	}
	return dirs, err
}
