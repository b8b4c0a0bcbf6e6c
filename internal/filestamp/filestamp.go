// Package filestamp names one version of a file on this machine, in the same
// way for the client that scans a project and the daemon that copies from it.
package filestamp

import (
	"os"
	"strconv"
	"strings"
	"time"
)

// Of returns the stamp of the file with this inode number and time of last change.
func Of(inode uint64, changed time.Time) string {
	return strconv.FormatUint(inode, 36) + "." + strconv.FormatInt(changed.UnixNano(), 36)
}

// Boot names the running kernel, and so the machine. It is empty if that is unknown.
func Boot() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}
