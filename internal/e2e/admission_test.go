//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

// holder takes so many MiB, slowly enough for a busy machine, and sleeps.
func holder(mib int) string {
	return fmt.Sprintf("import time\nheld = []\nfor _ in range(%d):\n held.append(b'x' * (1<<20)); time.sleep(.002)\nopen('/tmp/held', 'w')\ntime.sleep(999)", mib)
}

func hold(e *Env, id string, mib int) {
	e.t.Helper()
	e.Must("exec", "--detach", id, "--", "python3", "-c", holder(mib))
	e.Must("exec", "--timeout", "1m", id, "--", "sh", "-c", "until [ -e /tmp/held ]; do sleep .1; done")
}

// restartWithCap gives the next daemon a cap that leaves so many MiB, with more settings.
func restartWithCap(e *Env, room int64, settings ...string) {
	e.t.Helper()
	used := daemonStatus(e).Memory.UsedBytes >> 20
	e.Must("daemon", "stop")
	e.Environ = append(append(e.Environ, fmt.Sprintf("PADDOCK_MEMORY_CAP=%dM", used+room)), settings...)
	e.Must("ls")
}

func TestCreatesWaitTheirTurnForMemory(t *testing.T) {
	e := NewOrdinary(t)
	paused := e.Create()
	e.Must("pause", paused)
	busy := e.Create("--idle", "none")
	hold(e, busy, 100)
	restartWithCap(e, 5, "PADDOCK_MEMORY_WAIT=1s")
	e.Run("create").WantStatus(1).WantInStderr("waiting for memory", "no memory came free within 1s", "memory-cap")
	if _, err := e.Client().Resume(t.Context(), paused); !api.IsKind(err, api.Exhausted) || e.Inspect(paused).State != api.Paused {
		t.Fatalf("a wake gave %v", err)
	}

	restartWithCap(e, 5, "PADDOCK_MEMORY_WAIT=5m")
	waiting := map[string]*Process{}
	for _, name := range []string{"interrupted", "removed", "served"} {
		waiting[name] = e.Command("create", "--name", name).Start()
		WaitFor(t, "the reason", func() bool { return strings.Contains(waiting[name].Stderr(), "filled the cap") })
	}
	e.Run("ls").WantInStdout("starting (waiting for memory")
	waiting["interrupted"].Signal(os.Interrupt)
	waiting["interrupted"].Wait().WantStatus(130)
	e.Must("rm", "removed")
	waiting["removed"].Wait().WantInStderr("was removed while it waited")
	WaitFor(t, "two to be gone", func() bool { return len(e.Sandboxes()) == 3 })
	if state := e.Inspect(busy).State; state != api.Running || waiting["served"].Ended() {
		t.Fatalf("the sandbox that is never idle is %s", state)
	}
	e.Must("rm", busy)
	waiting["served"].Wait().WantStatus(0)
	e.Must("exec", paused, "--", "true")
}

func TestIdleSandboxesMakeRoomLeastRecentlyUsedFirst(t *testing.T) {
	e := NewOrdinary(t)
	e.Environ = append(e.Environ, "PADDOCK_MEMORY_CAP=400M", "PADDOCK_POOL_MEMORY=100M")
	older := e.Create("--idle", "10m")
	value := startRememberer(t, e, older)
	hold(e, older, 150)
	newer := e.Create("--idle", "10m")
	WaitFor(t, "the pool", func() bool { return daemonStatus(e).Pool.Ready > 0 })
	forks := strings.Fields(e.Must("fork", "-n", "15", newer))
	if got := e.Inspect(older); got.State != api.Paused || !strings.Contains(got.Reason, "memory was short") {
		t.Fatalf("got %+v", got)
	}
	if status := daemonStatus(e); status.Pool.Ready > 0 || status.Memory.UsedBytes > status.Memory.CapBytes {
		t.Errorf("got %+v", status)
	}
	// Now it is the others' turn to make way.
	wantRemembered(t, e, older, value, 2)
	e.Must("exec", forks[0], "--", "true")
}

func TestTheLargestSandboxLosesAProcessToTheCap(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		e.Environ = append(e.Environ, "PADDOCK_MEMORY_CAP=300M")
		bystander, greedy := e.Create("--idle", "none"), e.Create("--idle", "none", "--memory", "1G")
		value := startRememberer(t, e, bystander)
		e.Run("exec", "--timeout", "1m", greedy, "--", "python3", "-c", holder(600)).WantStatus(137).WantInStderr("passed the cap of 300 MiB")
		wantRemembered(t, e, bystander, value, 2)
		e.Must("exec", greedy, "--", "true")

		kept, above := daemonStatus(e).Memory.Enforcement, ""
		for _, path := range e.Traces(greedy) {
			if strings.Contains(path, "/paddock-all-") {
				above = filepath.Dir(path)
			}
		}
		if kept == "watchdog" {
			e.Run("doctor").WantInStdout("over all sandboxes, best effort")
			return
		}
		file := map[string]string{"cgroup v1": "memory.limit_in_bytes", "cgroup v2": "memory.max"}[kept]
		if got := e.ReadFile(filepath.Join(above, file)); got != fmt.Sprintln(593<<20) {
			t.Errorf("the hard limit is %s", got)
		}
		if e.Must("rm", bystander, greedy); e.Exists(above) {
			t.Errorf("%s is left", above)
		}
	})
}
