package project

import (
	"io/fs"
	"syscall"
	"time"
)

// identity returns a file's inode number and the time of its last change of any kind.
func identity(info fs.FileInfo) (inode uint64, changed time.Time) {
	if st, ok := info.Sys().(*syscall.Stat_t); ok {
		return st.Ino, time.Unix(st.Ctim.Unix())
	}
	return 0, time.Time{}
}
