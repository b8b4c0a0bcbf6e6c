//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

const kernelStackKiB = 16

// footprint is what a set of processes costs the host, in MiB.
type footprint struct {
	// held cannot be taken back by the host: anonymous and shared memory, whether
	// mapped or not, with page tables and kernel stacks.
	held float64
	// files is the processes' share of mapped files, programs included.
	files float64
}

func (f footprint) total() float64 { return f.held + f.files }

// footprintOf measures the processes that name dir in their arguments or
// environment, and all their descendants.
func footprintOf(dir string) footprint {
	var held, files, mappedShared float64
	memoryFiles := map[uint64]float64{}
	for _, pid := range processesOf(dir) {
		maps, status := procFields(pid, "smaps_rollup"), procFields(pid, "status")
		held += maps["Pss_Anon"] + status["VmPTE"] + status["Threads"]*kernelStackKiB
		files += maps["Pss_File"]
		mappedShared += maps["Pss_Shmem"]
		findMemoryFiles(pid, memoryFiles)
	}
	// A guest's memory is a memfd, and only some of its pages are mapped at a time.
	var allocatedShared float64
	for _, size := range memoryFiles {
		allocatedShared += size
	}
	return footprint{held: (held + max(mappedShared, allocatedShared)) / 1024, files: files / 1024}
}

func processesOf(dir string) (pids []int) {
	children := map[int][]int{}
	chosen := map[int]bool{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == os.Getpid() {
			continue
		}
		parent := int(procFields(pid, "status")["PPid"])
		children[parent] = append(children[parent], pid)
		if strings.Contains(procFile(pid, "cmdline")+procFile(pid, "environ"), dir) {
			pids, chosen[pid] = append(pids, pid), true
		}
	}
	for i := 0; i < len(pids); i++ {
		for _, child := range children[pids[i]] {
			if !chosen[child] {
				pids, chosen[child] = append(pids, child), true
			}
		}
	}
	return pids
}

// findMemoryFiles notes the KiB in each memfd that a process has open, by inode.
func findMemoryFiles(pid int, sizes map[uint64]float64) {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, path := range descriptors {
		var stat syscall.Stat_t
		if target, _ := os.Readlink(path); strings.HasPrefix(target, "/memfd:") && syscall.Stat(path, &stat) == nil {
			sizes[stat.Ino] = float64(stat.Blocks) / 2
		}
	}
}

// procFile is empty for a process that has just ended.
func procFile(pid int, name string) string {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	return string(data)
}

// procFields reads lines of the form "Name: 123 kB".
func procFields(pid int, name string) map[string]float64 {
	numbers := map[string]float64{}
	for line := range strings.Lines(procFile(pid, name)) {
		if words := strings.Fields(line); len(words) >= 2 {
			numbers[strings.TrimSuffix(words[0], ":")], _ = strconv.ParseFloat(words[1], 64)
		}
	}
	return numbers
}
