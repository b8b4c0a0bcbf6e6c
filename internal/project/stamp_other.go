//go:build !linux && !darwin

package project

import (
	"io/fs"
	"time"
)

// identity returns zeros, so the size and modification time must do.
func identity(fs.FileInfo) (inode uint64, changed time.Time) { return 0, time.Time{} }
