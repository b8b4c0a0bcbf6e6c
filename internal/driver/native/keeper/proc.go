//go:build linux

package keeper

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/procstat"
)

// GuestProcesses lists those in a keeper's /proc, which is all but the keeper.
func GuestProcesses(proc *os.Root) (pids []string, err error) {
	names, err := list(proc, ".")
	for _, name := range names {
		if pid, _ := strconv.Atoi(name); pid > 1 {
			pids = append(pids, name)
		}
	}
	return pids, err
}

func list(proc *os.Root, name string) ([]string, error) {
	folder, err := proc.Open(name)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return folder.Readdirnames(-1)
}

// Stat describes a task in a keeper's /proc. It fails if the task has gone.
func Stat(proc *os.Root, task string) (procstat.Stat, error) {
	text, _ := proc.ReadFile(task + "/stat")
	return procstat.Parse(text)
}

// measureUnnamed counts the files that the guest has open and that have no name: those in memory, or those on a disk.
func measureUnnamed(proc *os.Root, inMemory bool) (used int64) {
	seen := map[[2]uint64]bool{}
	pids, _ := GuestProcesses(proc)
	for _, pid := range pids {
		folder, err := proc.Open(pid + "/fd")
		if err != nil {
			continue
		}
		names, _ := folder.Readdirnames(-1)
		for _, name := range names {
			fd, err := unix.Openat(int(folder.Fd()), name, pathFlags, 0)
			if err != nil {
				continue
			}
			var st unix.Stat_t
			var fs unix.Statfs_t
			if unix.Fstat(fd, &st) == nil && st.Nlink == 0 && !seen[[2]uint64{st.Dev, st.Ino}] &&
				unix.Fstatfs(fd, &fs) == nil && (fs.Type == unix.TMPFS_MAGIC) == inMemory {
				seen[[2]uint64{st.Dev, st.Ino}] = true
				used += st.Blocks * 512
			}
			closeFD(fd)
		}
		folder.Close()
	}
	return used
}
