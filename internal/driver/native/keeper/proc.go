//go:build linux

package keeper

import (
	"bytes"
	"os"
	"strconv"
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

// StatFields returns what follows the command's name in a task's stat file, or nil if it has gone.
func StatFields(proc *os.Root, task string) [][]byte {
	stat, _ := proc.ReadFile(task + "/stat")
	return bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
}
