package project

import (
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"time"

	"github.com/paddock-sandbox/paddock/internal/filestamp"
)

// A file's times advance in ticks: those of the kernel's clock, or on some file
// systems whole seconds.
const (
	fineTick   = 20 * time.Millisecond
	coarseTick = 2 * time.Second
)

// stamp returns text that any later change to the file will change. It is empty
// for a file so new that a second change could fall within the same tick.
func stamp(info fs.FileInfo, scanned time.Time) string {
	inode, changed := identity(info)
	if changed.IsZero() {
		changed = info.ModTime()
	}
	tick := fineTick
	if changed.Nanosecond()%int(10*time.Millisecond) == 0 {
		tick = coarseTick
	}
	if changed.After(scanned.Add(-tick)) {
		return ""
	}
	return filestamp.Of(inode, changed)
}

func contentStamp(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:16])
}
