//go:build linux

// Package saved keeps what outlives a guest: its memory, under a manifest with
// checksums, and the read-only layers that forks and snapshots share.
package saved

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/sparse"
)

const (
	// ManifestName is the file that Seal adds to a folder.
	ManifestName    = "manifest.json"
	manifestVersion = 1
	// trustFor is how long a checksum stands for a file that has not been touched.
	// That soon, a read would come from the page cache and say nothing of the disk.
	trustFor = 5 * time.Minute
)

// ErrDamaged marks a save that is not as it was written.
var ErrDamaged = errors.New("its saved memory is damaged")

type manifest struct {
	Version int        `json:"version"`
	Files   []fileInfo `json:"files"`
}

type fileInfo struct {
	Name   string `json:"name"`
	Size   int64  `json:"size"`
	CRC32C uint32 `json:"crc32c"`
}

// Seal adds a manifest of the files in dir.
func Seal(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	m := manifest{Version: manifestVersion}
	for _, entry := range entries {
		info, err := describe(dir, entry.Name())
		if err != nil {
			return err
		}
		m.Files = append(m.Files, info)
	}
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, ManifestName), data, 0o600)
}

// Verify checks a sealed folder, and names the first file that is damaged.
func Verify(dir string) error {
	damaged := func(name string, how any) error {
		return api.Errorf(api.Conflict, "%w: %s: %v", ErrDamaged, filepath.Join(dir, name), how)
	}
	var m manifest
	data, err := os.ReadFile(filepath.Join(dir, ManifestName))
	if err == nil {
		err = json.Unmarshal(data, &m)
	}
	switch {
	case err != nil:
		return damaged(ManifestName, err)
	case m.Version > manifestVersion:
		return api.Errorf(api.Unsupported, "it was saved by a newer Paddock (format %d)", m.Version).WithHint("Upgrade Paddock.")
	case len(m.Files) == 0:
		return damaged(ManifestName, "it lists no files")
	}
	for _, want := range m.Files {
		switch got, err := describe(dir, filepath.Base(want.Name)); {
		case err != nil:
			return damaged(want.Name, err)
		case got.Size != want.Size:
			return damaged(want.Name, fmt.Sprintf("it has %d bytes, not %d", got.Size, want.Size))
		case got.CRC32C != want.CRC32C:
			return damaged(want.Name, "its checksum is wrong")
		}
	}
	return nil
}

// version tells one content of one file from any other, also through its hard links.
type version struct {
	dev, ino uint64
	size     int64
	modTime  syscall.Timespec
}

var recentSums sync.Map // version to uint32

func describe(dir, name string) (fileInfo, error) {
	file, err := os.Open(filepath.Join(dir, name))
	if err != nil {
		return fileInfo{}, err
	}
	defer file.Close()
	var st syscall.Stat_t
	if err := syscall.Fstat(int(file.Fd()), &st); err != nil {
		return fileInfo{}, err
	}
	key := version{st.Dev, st.Ino, st.Size, st.Mtim}
	if sum, ok := recentSums.Load(key); ok {
		return fileInfo{name, st.Size, sum.(uint32)}, nil
	}
	sum, err := sparse.CRC32C(file, st.Size)
	if err != nil {
		return fileInfo{}, err
	}
	// A small file could change within one tick of its time, and is quickly read again.
	if st.Size > 16<<20 {
		recentSums.Store(key, sum)
		time.AfterFunc(trustFor, func() { recentSums.Delete(key) })
	}
	return fileInfo{name, st.Size, sum}, nil
}

// LinkTree makes to a copy of the folder from, by hard links. It is for files
// that are never changed in place. A missing from is copied as nothing.
func LinkTree(from, to string) error {
	entries, err := os.ReadDir(from)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = os.MkdirAll(to, 0o700)
	}
	for i := 0; err == nil && i < len(entries); i++ {
		source, target := filepath.Join(from, entries[i].Name()), filepath.Join(to, entries[i].Name())
		if entries[i].IsDir() {
			err = LinkTree(source, target)
		} else if err = os.Link(source, target); errors.Is(err, os.ErrNotExist) {
			err = nil // it was a temporary one
		}
	}
	return err
}
