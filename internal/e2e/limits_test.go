//go:build linux

package e2e

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func wantAnswers(e *Env, ids ...string) {
	e.t.Helper()
	for _, id := range ids {
		e.Run("exec", id, "--", "sh", "-c", "echo alive >~/probe && cat ~/probe").WantStatus(0).WantStdout("alive\n")
	}
}

func allocate(megabytes int) []string {
	return []string{"python3", "-c", fmt.Sprintf("held = b'x' * (%d << 20); print('held')", megabytes)}
}

func execIn(id string, argv ...string) []string { return append([]string{"exec", id, "--"}, argv...) }

func TestMemoryHogDiesAlone(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		id := e.Create("--memory", "256M")
		bystander := e.Command(execIn(id, "cat")...).Start()
		bystander.Send("before\n")
		bystander.Expect("before")
		e.Run(execIn(id, allocate(100)...)...).WantStatus(0).WantStdout("held\n")
		e.Run(execIn(id, allocate(1024)...)...).WantStatus(137).WantStdout("").WantInStderr("out of memory", "256 MiB", "--memory")
		bystander.Send("after\n")
		bystander.Expect("after")

		// The next daemon takes the watch over.
		crashDaemon(t, e)
		bystander.kill()
		e.Run(execIn(id, allocate(1024)...)...).WantStatus(137).WantInStderr("out of memory")
		wantAnswers(e, id)
	})
}

func TestHogInOneSystemCallDiesAlone(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		id := e.Create("--memory", "256M")
		for _, script := range []string{
			`open("/dev/zero", "rb", 0).read(1 << 30)`,
			`os.pread(os.open("/dev/zero", os.O_RDONLY), 1 << 30, 0)`,
			`m = mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE | mmap.MAP_POPULATE); m[::4096] = bytes(1 << 18)`,
		} {
			e.Run(execIn(id, "python3", "-c", "import mmap, os; "+script)...).WantStatus(137).WantInStderr("out of memory")
		}
		// Calls that are split up still move every byte, to the right place.
		e.Run(execIn(id, "python3", "-c", `
import os
data = bytes(range(251)) * 160_000
fd = os.open("/tmp/big", os.O_RDWR | os.O_CREAT)
print(os.write(fd, data), os.pwrite(fd, data, 7), os.pread(fd, 1 << 26, 7) == data)
os.lseek(fd, 0, 0)
print(os.read(fd, 1 << 26) == data[:7] + data)`)...).WantStatus(0).WantStdout("40160000 40160000 True\nTrue\n")
	})
}

func TestFileCacheIsNotAMemoryHog(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		id := e.Create("--memory", "64M")
		e.Run(execIn(id, "sh", "-c", "dd if=/dev/zero of=/tmp/big bs=1M count=400 && cat /tmp/big | wc -c")...).WantStatus(0).WantStdout("419430400\n")
	})
}

// forkUntilRefused holds at most 200 processes, and prints how many it got.
const forkUntilRefused = `
import os, sys
count = 0
try:
    while count < 200:
        if os.fork() == 0:
            os.read(0, 1)
            os._exit(0)
        count += 1
except BlockingIOError:
    pass
print(count, "forked", flush=True)
os.read(0, 1)
`

func TestForkBombStopsAtItsLimit(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		id, neighbour := e.Create("--pids", "32"), e.Create()
		bomb := e.Command(execIn(id, "python3", "-c", forkUntilRefused)...).Start()
		bomb.Expect("forked")
		if got := bomb.Stdout(); got != "31 forked\n" {
			t.Errorf("under a limit of 32: %q", got)
		}
		e.Run(execIn(neighbour, "python3", "-c", strings.Replace(forkUntilRefused, "200", "40", 1))...).WantStdout("40 forked\n")
		bomb.Stdin.Close()
		bomb.Wait().WantStatus(0)
		WaitFor(t, "room for a process", func() bool { return e.Run(execIn(id, "true")...).Status == 0 })
	})
}

func TestDiskLimitCoversEveryWritablePlace(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		id, neighbour := e.Create("--disk", "8M"), e.Create("--disk", "8M")
		asRoot := func(script string) Result { return e.Run("exec", "--user", "root", id, "--", "sh", "-ec", script) }
		for _, dir := range []string{"/tmp", "/workspace", "/home/user", "/usr", "/var/tmp", "/run", "/dev/shm"} {
			asRoot("head -c 4M /dev/zero >" + dir + "/fill").WantStatus(0)
			asRoot("head -c 64M /dev/zero >" + dir + "/fill").WantStatus(1).WantInStderr("No space left on device")
			wantAnswers(e, neighbour)
			asRoot("rm " + dir + "/fill").WantStatus(0)
		}
		asRoot(`mkdir /tmp/many; python3 -c 'for i in range(20000): open(f"/tmp/many/{i}", "w").close()'`).
			WantStatus(1).WantInStderr("No space left on device")
		wantAnswers(e, neighbour)
		asRoot("rm -r /tmp/many").WantStatus(0)
		wantAnswers(e, id)
	})
}

func TestCPULimitHoldsTheKernel(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		sandbox := e.Inspect(e.Create("--cpus", "1"))
		if sandbox.Enforcement.CPUs == "affinity" {
			var allowed unix.CPUSet
			if err := unix.SchedGetaffinity(sandbox.PID, &allowed); err != nil || allowed.Count() != 1 {
				t.Errorf("the kernel may use %d CPUs: %v", allowed.Count(), err)
			}
			e.Run("run", "--cpus", "0.5", "--", "true").WantStatus(125).WantInStderr("cannot be kept", "--cpus 1")
			return
		}
		id := e.Create("--cpus", "0.25")
		spinner := e.Command(execIn(id, "sh", "-c", "echo spinning; while :; do :; done")...).Start()
		spinner.Expect("spinning")
		before := timesThrottled(e, id)
		WaitFor(t, "the sandbox to be throttled", func() bool { return timesThrottled(e, id) > before+2 })
	})
}

func timesThrottled(e *Env, id string) (times int) {
	for _, trace := range e.Traces(id) {
		stat, _ := os.ReadFile(trace + "/cpu.stat")
		if _, rest, found := strings.Cut(string(stat), "nr_throttled "); found {
			times, _ = strconv.Atoi(strings.Fields(rest)[0])
		}
	}
	return times
}

func TestLimitsOutOfRangeAreRefused(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		for flag, value := range map[string]string{"--cpus": "9999", "--memory": "1M", "--disk": "1K", "--pids": "2"} {
			e.Run("run", flag, value, "--", "echo", "ran").WantStatus(125).WantStdout("").WantInStderr(flag)
		}
		if left := e.Sandboxes(); len(left) > 0 {
			t.Errorf("left behind: %+v", left)
		}
	})
}

func TestRemoveLeavesNoCgroup(t *testing.T) {
	e := New(t)
	id := e.Create()
	cgroups := func() int { return strings.Count(strings.Join(e.Traces(id), "\n"), "/sys/fs/cgroup/") }
	if kept := e.Inspect(id).Enforcement.Memory; (cgroups() > 0) != strings.HasPrefix(kept, "cgroup") {
		t.Fatalf("memory is kept by %q, with %d cgroups", kept, cgroups())
	}
	e.Must("daemon", "stop")
	e.Must("rm", "--force", id)
	if cgroups() > 0 {
		t.Errorf("left behind: %q", e.Traces(id))
	}
}
