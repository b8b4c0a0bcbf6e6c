//go:build linux

package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/netlog"
)

// leakRounds is a small share of full, unless PADDOCK_TEST_FULL is set.
func leakRounds(full int) int {
	if os.Getenv("PADDOCK_TEST_FULL") != "" {
		return full
	}
	return max(full/40, 10)
}

// holdings counts what an installation has of all that can leak.
type holdings struct{ mounts, daemonMounts, descriptors, goroutines, processes, files, diskKiB int64 }

func holdingsOf(t *testing.T, e *Env, c *client.Client) holdings {
	t.Helper()
	status, err := c.DaemonStatus(t.Context())
	e.must(err)
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", status.PID))
	e.must(err)
	h := holdings{
		mounts:       int64(len(mountsNaming(e.Root))),
		daemonMounts: int64(strings.Count(e.ReadFile(fmt.Sprintf("/proc/%d/mountinfo", status.PID)), e.Root)),
		descriptors:  int64(len(descriptors)), goroutines: int64(status.Goroutines), processes: int64(len(e.Processes())),
	}
	_ = filepath.WalkDir(e.PaddockHome, func(path string, entry fs.DirEntry, err error) error {
		if path == netlog.Dir(e.PaddockHome) {
			return fs.SkipDir // logs outlive their sandboxes, within a bound of their own
		}
		if err != nil {
			return nil //nolint:nilerr // it has just gone
		}
		h.files++
		// The database's journal has a bound of its own, and is reused.
		if info, err := entry.Info(); err == nil && !entry.IsDir() && !strings.HasSuffix(entry.Name(), "-wal") {
			h.diskKiB += info.Size() >> 10
		}
		return nil
	})
	return h
}

func (h holdings) within(base holdings) bool {
	const slack = 4 // idle connections come and go
	return h.mounts == base.mounts && h.daemonMounts == base.daemonMounts && h.processes == base.processes && h.files <= base.files &&
		h.descriptors <= base.descriptors+slack && h.goroutines <= base.goroutines+2*slack && h.diskKiB <= base.diskKiB+64
}

// cycle makes a sandbox, runs a script in it, and removes it.
func cycle(t *testing.T, e *Env, c *client.Client, request api.CreateRequest, script api.Text) string {
	t.Helper()
	sandbox, err := c.Create(t.Context(), request)
	e.must(err)
	exit, err := c.Exec(t.Context(), sandbox.ID, api.Command{Argv: []api.Text{"sh", "-ec", script}}, client.Streams{})
	if e.must(err); exit.Status != 0 {
		t.Fatalf("got %+v", exit)
	}
	e.must(c.Remove(t.Context(), sandbox.ID, false))
	return sandbox.ID
}

func TestCyclesWithAVolumeLeaveNothing(t *testing.T) {
	e := New(t)
	c := e.Client()
	_, err := c.CreateVolume(t.Context(), api.CreateVolumeRequest{Name: "data"})
	e.must(err)
	request := api.CreateRequest{Volumes: []api.VolumeMount{{Name: "data", Target: "/data"}}}
	const script = "echo volume >/data/file; echo own >/tmp/file"
	ids := map[string]bool{cycle(t, e, c, request, script): true}
	base := holdingsOf(t, e, c)
	kept, err := c.Create(t.Context(), request)
	if e.must(err); holdingsOf(t, e, c).within(base) {
		t.Fatal("the count does not notice a sandbox")
	}
	e.must(c.Remove(t.Context(), kept.ID, false))
	for range leakRounds(1000) {
		ids[cycle(t, e, c, request, script)] = true
	}
	var now holdings
	if !eventually(exitGrace, func() bool { now = holdingsOf(t, e, c); return now.within(base) }) {
		t.Error("something has leaked")
	}
	t.Logf("from %+v\nto   %+v", base, now)
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, _ fs.DirEntry, _ error) error {
		if ids[strings.TrimPrefix(filepath.Base(path), "paddock-")] {
			t.Errorf("the cgroup %s is left", path)
		}
		return nil
	})
}

func TestPausedSandboxesOutlastTheChurnOfOthers(t *testing.T) {
	e := NewOrdinary(t)
	e.Environ = append(e.Environ, "PADDOCK_POOL_MEMORY=256M")
	c := e.Client()
	var paused []string
	for range 20 {
		id := e.Create()
		e.Must("exec", id, "--", "sh", "-c", "echo $PADDOCK_SANDBOX_ID >/dev/shm/id")
		e.Must("pause", id)
		paused = append(paused, id)
	}
	for range leakRounds(200) {
		cycle(t, e, c, api.CreateRequest{}, "true")
	}
	for _, id := range paused[:10] {
		e.Run("exec", id, "--", "cat", "/dev/shm/id").WantStdout(id + "\n")
	}
	for _, id := range paused[10:] {
		// With its save gone it could not wake, so the removal must not need that.
		e.must(os.Remove(filepath.Join(e.PaddockHome, "sandboxes", id, "memory", "manifest.json")))
		if e.Must("rm", id); len(e.Traces(id)) > 0 {
			t.Errorf("left: %v", e.Traces(id))
		}
	}
}
