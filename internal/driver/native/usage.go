//go:build linux

package native

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver/native/keeper"
	"github.com/paddock-sandbox/paddock/internal/limit"
)

// usage is what is remembered between measurements, which read the keeper's /proc and need no cgroup.
type usage struct {
	mu sync.Mutex
	// cpuTime is the most CPU time seen. That of a child which no one waits for drops out of the sum.
	cpuTime time.Duration
}

// MemoryUsed counts a page once for each process that has it, which is quick,
// unless that comes near the limit. It then divides each page among its sharers.
func (g *guest) MemoryUsed() (int64, error) {
	pids, err := keeper.GuestProcesses(g.proc)
	if err != nil {
		return 0, err
	}
	var shm unix.Statfs_t
	raw, err := g.handed[keeper.HandedShm].SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) { _ = unix.Fstatfs(int(fd), &shm) })
	}
	inFiles := int64(shm.Blocks-shm.Bfree) * shm.Bsize
	sums := g.sum(pids, "status", "RssAnon:", "RssShmem:", "Threads:")
	g.checkTasks(sums[2])
	used := sums[0]<<10 + max(sums[1]<<10, inFiles)
	if used > g.record.Memory/4*3 {
		sums = g.sum(pids, "smaps_rollup", "Pss_Anon:", "Pss_Shmem:")
		used = sums[0]<<10 + max(sums[1]<<10, inFiles)
	}
	return used, err
}

// sum adds up the numbers that follow the keys in one file of each process.
func (g *guest) sum(pids []string, file string, keys ...string) []int64 {
	sums := make([]int64, len(keys))
	for _, pid := range pids {
		text, _ := g.proc.ReadFile(pid + "/" + file) // it may have gone
		if !bytes.Contains(text, []byte("\n"+keys[0])) {
			text = g.readFromThread(pid, file, keys[0])
		}
		for i, key := range keys {
			_, rest, _ := bytes.Cut(text, []byte("\n"+key))
			for field := range bytes.FieldsSeq(rest) {
				sums[i] += number(field)
				break
			}
		}
	}
	return sums
}

// readFromThread is for a process whose first thread has ended, and so shows no memory.
func (g *guest) readFromThread(pid, file, key string) []byte {
	folder, err := g.proc.Open(pid + "/task")
	if err != nil {
		return nil
	}
	defer folder.Close()
	threads, _ := folder.Readdirnames(-1)
	for _, thread := range threads {
		if text, _ := g.proc.ReadFile(pid + "/task/" + thread + "/" + file); bytes.Contains(text, []byte("\n"+key)) {
			return text
		}
	}
	return nil
}

// checkTasks stands in for a cgroup: the guest's own limit is for each of its users.
func (g *guest) checkTasks(tasks int64) {
	if g.record.Tasks > 0 && tasks > int64(limit.HostTasks(g.record.Tasks)) {
		g.killedFor.Store(new(fmt.Sprintf("it went far over its limit of %d processes", g.record.Tasks)))
		g.Kill()
	}
}

func number(field []byte) int64 {
	n, _ := strconv.ParseInt(string(field), 10, 64)
	return n
}

func (g *guest) CPUTime(context.Context) (time.Duration, error) {
	pids, err := keeper.GuestProcesses(g.proc)
	var sum time.Duration
	for _, pid := range pids {
		if stat, err := keeper.Stat(g.proc, pid); err == nil {
			sum += stat.OwnTime + stat.ReapedTime
		}
	}
	g.usage.mu.Lock()
	defer g.usage.mu.Unlock()
	g.usage.cpuTime = max(g.usage.cpuTime, sum)
	return g.usage.cpuTime, err
}
