//go:build linux

package disk

import (
	"path/filepath"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// VolumeFiles is the folder that guests write to, of the volume in dir.
func VolumeFiles(dir string) string { return filepath.Join(dir, volumeFiles) }

// VolumeAccount has the daemon's own writes count against a volume's limit.
// What is freed shows at the next measurement, which comes before any refusal.
type VolumeAccount struct {
	dir      string
	limit    int64
	total    *atomic.Int64
	measured bool
}

// OpenVolumeAccount joins the count that the volume's file servers keep.
func OpenVolumeAccount(dir string, limit int64) (*VolumeAccount, error) {
	total, err := mapCount(filepath.Join(dir, volumeCount))
	return &VolumeAccount{dir: dir, limit: limit, total: total}, err
}

// Charge reports whether so many more bytes fit, and counts them if so.
func (a *VolumeAccount) Charge(bytes int64) bool {
	if a.total.Load()+bytes > a.limit && !a.measured {
		a.measured = true
		a.total.Store(MeasureVolume(a.dir))
	}
	if a.total.Add(bytes) > a.limit {
		a.total.Add(-bytes)
		return false
	}
	return true
}

// Close ends the account.
func (a *VolumeAccount) Close() {
	_ = unix.Munmap(unsafe.Slice((*byte)(unsafe.Pointer(a.total)), countBytes)) // it is the slice that Mmap gave
}

// Measure returns what the files in a folder count for. It is safe while a guest changes them.
func Measure(dir string) int64 { return measureSubtree(unix.AT_FDCWD, dir, 0, map[uint64]bool{}) }
