//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

func daemonStatus(e *Env) (status api.DaemonStatus) {
	e.t.Helper()
	e.Run("daemon", "status", "--json").WantStatus(0).JSON(&status)
	return status
}

// guests returns the pids of the Env's kernels, by the id of their sandbox.
func guests(e *Env) map[string]int {
	found := map[string]int{}
	for pid, argv := range e.Processes() {
		if _, dir, ok := strings.Cut(argv, "--bundle="); ok {
			dir, _, _ = strings.Cut(dir, " ")
			found[filepath.Base(filepath.Dir(dir))] = pid
		}
	}
	return found
}

// awaitSpares returns the ids of the guests that are no listed sandbox's, once the pool has that many.
func awaitSpares(t *testing.T, e *Env, count int) (ids []string) {
	t.Helper()
	WaitFor(t, "the pool", func() bool { return daemonStatus(e).Pool.Ready == count })
	listed := e.Sandboxes()
	for id := range guests(e) {
		if !slices.ContainsFunc(listed, func(s api.Sandbox) bool { return s.ID == id }) {
			ids = append(ids, id)
		}
	}
	if len(ids) != count {
		t.Fatalf("the pool has %d ready, and the host %v", count, ids)
	}
	return ids
}

func TestAPooledSandboxHasNeverBeenAnyones(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		e.Environ = append(e.Environ, "PADDOCK_POOL_MEMORY=256M")
		e.WriteFile("file", "first\n")
		// A file that was written just now is uploaded again, as another base.
		written := time.Now()
		WaitFor(t, "the file to age", func() bool { return time.Since(written) > 2*time.Second })
		first := e.Create("--workspace", ".", "-e", "MINE=first")
		e.Must("exec", first, "--", "sh", "-c", "echo used | tee file /tmp/trace")
		spare := awaitSpares(t, e, 1)[0]
		e.Run("inspect", spare).WantInStderr("there is no sandbox")

		second := e.Create("--workspace", ".", "--name", "second", "-e", "YOURS=second", "--timeout", "1h")
		if pool := daemonStatus(e).Pool; second != spare || pool.Hits != 1 || pool.Misses != 1 {
			t.Fatalf("the pool had %s, the create gave %s: %+v", spare, second, pool)
		}
		const look = `cat file; ls -A /tmp; echo "$MINE,$YOURS,$PADDOCK_SANDBOX_ID,$PWD"`
		want := "first\n,second," + second + ",/workspace\n"
		e.Run("exec", "second", "--", "sh", "-c", look).WantStdout(want)
		if e.Inspect(second).ExpiresAt.IsZero() {
			t.Error("it has no timeout")
		}

		// A dead spare is not handed out, nor one of another shape.
		spare = awaitSpares(t, e, 1)[0]
		e.Create("--workspace", ".", "--memory", "512M")
		e.Create("--workspace", ".", "--share", e.Home)
		crashProcess(t, e, guests(e)[spare])
		e.Must("exec", e.Create("--workspace", "."), "--", "true")
		if pool := daemonStatus(e).Pool; pool.Hits != 1 || pool.Misses != 3 {
			t.Errorf("got %+v", pool)
		}

		spares := append(awaitSpares(t, e, 2), spare) // one of each shape
		crashDaemon(t, e)
		e.Must("pause", "second")
		e.Run("exec", "second", "--", "sh", "-c", look).WantStdout(want)
		e.Create()
		spares = append(spares, awaitSpares(t, e, 1)...)
		e.Must("daemon", "stop")
		for _, id := range spares {
			if left := e.Traces(id); len(left) > 0 || guests(e)[id] != 0 {
				t.Errorf("spare %s has left %v", id, left)
			}
		}
	})
}

func TestThePoolKeepsToItsBudgetAndEmptiesWhenUnused(t *testing.T) {
	e := NewOrdinary(t)
	e.Environ = append(e.Environ, "PADDOCK_POOL_MEMORY=30M", "PADDOCK_POOL_IDLE=5s")
	for _, memory := range []string{"256M", "512M", "1G"} {
		e.Must("run", "--no-workspace", "--memory", memory, "--", "true")
	}
	WaitFor(t, "a spare", func() bool { return daemonStatus(e).Pool.Ready > 0 })
	WaitFor(t, "the pool to empty", func() bool {
		status := daemonStatus(e)
		if status.Pool.UsedBytes > 30<<20 {
			t.Fatalf("got %+v", status.Pool)
		}
		left, _ := os.ReadDir(filepath.Join(e.PaddockHome, "sandboxes"))
		return status.Memory.UsedBytes == 0 && len(left) == 0 && len(guests(e)) == 0
	})
}
