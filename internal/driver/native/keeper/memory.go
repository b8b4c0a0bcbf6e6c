//go:build linux

package keeper

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// watchSharedMemory bounds what the daemon's watchdog cannot see, since no process
// need have it mapped: files in memory that have no name, and System V segments.
func watchSharedMemory(proc *os.Root, limit int64) {
	step := limit / 4
	for lowest := hostSharedMemory(); ; {
		lookAway(step)
		now := hostSharedMemory()
		if lowest = min(lowest, now); now-lowest < step {
			continue
		}
		if lowest = now; measureUnnamed(proc, true)+measureSegments(proc) > limit {
			end("out of memory: its shared memory passed its limit of %d MiB (raise it with --memory)", limit>>20)
		}
	}
}

func hostSharedMemory() int64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // It fails only on a bad address.
	return int64(info.Sharedram) * int64(info.Unit)
}

func measureSegments(proc *os.Root) (used int64) {
	const residentField = 14
	table, _ := proc.ReadFile("sysvipc/shm") // a kernel may have none
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); len(fields) > residentField {
			resident, _ := strconv.ParseInt(fields[residentField], 10, 64)
			used += resident
		}
	}
	return used
}
