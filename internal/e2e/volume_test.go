//go:build linux

package e2e

import (
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

func TestVolumes(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		e.Run("create", "--volume", "data:/data").WantStatus(1).WantInStderr("paddock volume create")
		e.Run("volume", "create", "../data").WantStatus(1)
		e.Must("volume", "create", "data", "--size", "10M")
		e.Run("volume", "create", "data").WantStatus(1).WantInStderr("already")
		e.Run("create", "--volume", "data:/data", "--volume", "data:/data/in").WantStatus(1).WantInStderr("overlaps")
		e.Create("--name", "a", "--volume", "data:/data", "--disk", "4M")
		e.Create("--name", "reader", "--volume", "data:/in:ro")
		e.inside("a", `cd /data; git init -q repo; git -C repo config a.b c; rm -rf repo; mkdir -m 0 locked; echo hi > note; head -c 6M /dev/zero > six
			python3 -c 'import sqlite3; sqlite3.connect("db").executescript("pragma journal_mode=wal; create table t(a)")'`).WantStatus(0)
		e.inside("reader", "cat /in/note").WantStdout("hi\n")
		e.insideAsRoot("reader", "mount -o remount,rw /in || true; echo > /in/note").WantInStderr("Read-only")

		// A fork has the same volume, under the same cap.
		b := strings.TrimSpace(e.Must("fork", "a"))
		e.inside(b, "echo fork >> /data/note; head -c 6M /dev/zero > /data/more").WantStatus(1).WantInStderr("No space left")
		e.inside("a", "cat /data/note; rm /data/six").WantStatus(0).WantStdout("hi\nfork\n")
		e.inside(b, "head -c 6M /dev/zero > /data/more").WantStatus(0)
		var volumes []api.Volume
		if e.Run("volume", "ls", "--json").JSON(&volumes); volumes[0].UsedBytes>>20 != 6 || len(volumes[0].UsedBy) != 3 {
			t.Fatalf("got %+v", volumes)
		}

		// A file that is open for reading too cannot be refused a write.
		e.inside(b, "exec 3<> /data/both; head -c 60M /dev/zero >&3; sleep 100")
		WaitFor(t, "the sandbox to end", func() bool { return strings.Contains(e.Inspect(b).Reason, "volume at /data") })

		e.Run("volume", "rm", "data").WantStatus(1).WantInStderr("in use")
		e.Must("rm", "a", b, "reader")
		e.Run("run", "--volume", "data:/v", "--", "sh", "-c", "rm /v/both; echo again >> /v/note; cat /v/note").WantStdout("hi\nfork\nagain\n")
		e.Must("volume", "rm", "data")
		if left := e.Shell("find $PADDOCK_HOME/volumes -mindepth 1 ! -name .tmp"); left != "" {
			t.Fatalf("left: %s", left)
		}
	})
}
