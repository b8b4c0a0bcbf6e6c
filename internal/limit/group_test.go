//go:build linux

package limit

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/cgroup"
)

var (
	thisHost = sync.OnceValue(func() *Host { return NewHost(os.TempDir()) })
	smallest = api.Limits{CPUs: 1, MemoryBytes: minMemory, Processes: minProcesses}
)

// realGroup returns a group in this machine's cgroups, which root must have.
// PADDOCK_TEST_CGROUP, if set, is a pattern for the name of its v2 parent.
func realGroup(t testing.TB, c cgroup.Controller, limits api.Limits) *Group {
	parent, found := thisHost().parent.Find(c)
	pattern := os.Getenv("PADDOCK_TEST_CGROUP")
	matches, _ := filepath.Match(pattern, filepath.Base(parent.Path))
	switch {
	case pattern != "" && (!matches || !parent.V2):
		t.Fatalf("the %s cgroup is %+v, want %s", c, parent, pattern)
	case !found && os.Geteuid() == 0:
		t.Fatalf("there is no %s cgroup", c)
	case !found:
		t.Skipf("this user has no %s cgroup", c)
	}
	group := thisHost().Group("test-"+rand.Text(), limits)
	t.Cleanup(func() { must(t, group.Remove()) })
	return group
}

// child is a shell that waits for release before it runs its script.
type child struct {
	*exec.Cmd
	gate   io.Closer
	output bytes.Buffer
}

func startChild(t testing.TB, script string, attr *syscall.SysProcAttr) *child {
	c := &child{Cmd: exec.Command("/bin/sh", "-c", "read line; "+script)}
	c.Stdout, c.Stderr, c.SysProcAttr, c.Dir = &c.output, &c.output, attr, "/"
	var err error
	c.gate, err = c.StdinPipe()
	must(t, err)
	must(t, c.Start())
	t.Cleanup(func() { _ = c.Process.Kill() })
	return c
}

func (c *child) release() string {
	_ = c.gate.Close()
	_ = c.Wait() // Tests look at the output and ProcessState.
	return c.output.String()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestCgroupKillsBeyondTheAllowance(t *testing.T) {
	group := realGroup(t, cgroup.Memory, smallest)
	for _, c := range []struct {
		megabytes  int
		wantKilled bool
	}{{80, false}, {400, true}} {
		hog := startChild(t, fmt.Sprintf("exec dd if=/dev/zero of=/dev/null count=1 bs=%dM", c.megabytes), nil)
		must(t, group.Confine(hog.Process.Pid))
		output := hog.release()
		if hog.ProcessState.Success() == c.wantKilled || group.OOMKilled() != c.wantKilled {
			t.Errorf("%d MiB: %v, OOMKilled %v: %s", c.megabytes, hog.ProcessState, group.OOMKilled(), output)
		}
	}
}

// spawn starts a bounded number of processes that last until the script ends.
func spawn(count int) string {
	return fmt.Sprintf(`trap 'kill $all' EXIT; i=0; while [ $i -lt %d ]; do sleep 60 >/dev/null 2>&1 & all="$all $!"; i=$((i+1)); done; echo started all`, count)
}

func wantTasksCapped(t *testing.T, group *Group, attr *syscall.SysProcAttr) {
	for _, count := range []int{minProcesses, HostTasks(minProcesses) + 1} {
		shell := startChild(t, spawn(count), attr)
		must(t, group.Confine(shell.Process.Pid))
		if output := shell.release(); strings.Contains(output, "started all") != (count == minProcesses) {
			t.Errorf("starting %d processes: %q", count, output)
		}
	}
}

func TestCgroupCapsTasks(t *testing.T) { wantTasksCapped(t, realGroup(t, cgroup.Tasks, smallest), nil) }

func TestUserNamespaceCapsTasks(t *testing.T) {
	uid := os.Geteuid()
	attr := &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER}
	if uid == 0 { // Root is exempt, so the child becomes someone else.
		uid = 69999
		attr.Credential = &syscall.Credential{NoSetGroups: true}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: uid, Size: 1}}
	}
	attr.UidMappings = []syscall.SysProcIDMap{{HostID: uid, Size: 1}}
	wantTasksCapped(t, &Group{Limits: smallest}, attr)
}

func TestCgroupThrottlesCPU(t *testing.T) {
	limits := smallest
	limits.CPUs = minCPUs
	group := realGroup(t, cgroup.CPU, limits)
	spinner := startChild(t, "ulimit -t 20; while :; do :; done", nil)
	must(t, group.Confine(spinner.Process.Pid))
	must(t, spinner.gate.Close())
	dir, _ := group.Cgroup.Find(cgroup.CPU)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		stat, err := os.ReadFile(filepath.Join(dir.Path, "cpu.stat"))
		must(t, err)
		if strings.Contains(string(stat), "nr_throttled") && !strings.Contains(string(stat), "nr_throttled 0\n") {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("never throttled:\n%s", stat)
		}
	}
}

func TestAffinityKeepsWholeCPUs(t *testing.T) {
	for _, cpus := range []int{1, thisHost().cpus} {
		group := Group{Limits: api.Limits{CPUs: float64(cpus)}}
		shell := startChild(t, "nproc", nil)
		must(t, group.Confine(shell.Process.Pid))
		if got := shell.release(); got != fmt.Sprintln(cpus) {
			t.Errorf("with %d CPUs, nproc says %q", cpus, got)
		}
	}
}

func TestAGroupsProcessesShareTheirCPUs(t *testing.T) {
	group, seen := Group{Name: "a", Limits: api.Limits{CPUs: 1}}, map[string]bool{}
	for range 8 {
		shell := startChild(t, "grep Cpus_allowed_list /proc/self/status", nil)
		must(t, group.Confine(shell.Process.Pid))
		seen[shell.release()] = true
	}
	if len(seen) != 1 {
		t.Errorf("they ran on %v", seen)
	}
}

func TestStoredGroupIsRemovedWithItsProcesses(t *testing.T) {
	group := realGroup(t, cgroup.Memory, smallest)
	stored, err := json.Marshal(group)
	must(t, err)
	straggler := startChild(t, "echo survived", nil)
	must(t, group.Confine(straggler.Process.Pid))
	var loaded Group
	must(t, json.Unmarshal(stored, &loaded))
	must(t, loaded.Remove())
	must(t, loaded.Remove())
	if output := straggler.release(); output != "" {
		t.Errorf("the process %s", output)
	}
	for _, dir := range group.Cgroup {
		if _, err := os.Stat(dir.Path); !os.IsNotExist(err) {
			t.Errorf("%s is left: %v", dir.Path, err)
		}
	}
}

// The pause lets the kernel's lock on moves go cold, as it is at a real create.
func BenchmarkConfine(b *testing.B) {
	for b.Loop() {
		b.StopTimer()
		group, shell := realGroup(b, cgroup.Memory, smallest), startChild(b, "", nil)
		time.Sleep(100 * time.Millisecond)
		b.StartTimer()
		must(b, group.Confine(shell.Process.Pid))
		b.StopTimer()
		shell.release()
		b.StartTimer()
	}
}
