//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
)

func runningDaemon(e *Env) (status api.DaemonStatus) {
	e.t.Helper()
	e.Run("daemon", "status", "--json").WantStatus(0).JSON(&status)
	return status
}

func TestDaemonStartsOnceForManyCommands(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		e.Environ = append(e.Environ, "API_KEY=canary")
		// cat ends only once no one holds the pipe, which is also passed as descriptor 7.
		e.Shell(`{ for i in 1 2 3 4 5 6; do (paddock ls --json || echo failed) & done; wait; } 7>&1 | cat > ../listed`)
		if got := e.ReadFile("../listed"); got != strings.Repeat("[]\n", 6) {
			t.Fatalf("listed %q", got)
		}
		pid := runningDaemon(e).PID
		environ := e.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
		if strings.Contains(environ, "canary") || !strings.Contains(environ, "PADDOCK_HOME=") {
			t.Errorf("the daemon's environment is %q", environ)
		}

		e.Create()
		e.Must("daemon", "stop")
		if _, alive := e.Processes()[pid]; alive {
			t.Error("stop returned before the daemon had gone")
		}
		e.Run("daemon", "status").WantStatus(1).WantInStderr("not running")
		e.Run("daemon", "stop").WantStatus(0).WantInStderr("was not running")
		wantStates(t, e, api.Running)
	})
}

func TestDaemonStartWaitsForOneThatIsStopping(t *testing.T) {
	e := New(t)
	lock, err := os.Create(filepath.Join(e.PaddockHome, "daemon.lock"))
	e.must(err)
	defer lock.Close()
	e.must(syscall.FcntlFlock(lock.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}))
	// A wrapper counts the starts, each of which finds the lock held.
	wrapDaemon(e, `echo >> "$HOME/starts"; exec `+e.bin+`/paddockd "$@"`)
	list := e.HostCommand(e.Path("../bin/paddock"), "ls", "--json").Start()
	WaitFor(t, "a second start", func() bool { return e.Exists("../home/starts") && len(e.ReadFile("../home/starts")) >= 2 })
	lock.Close()
	list.Wait().WantStatus(0).WantStdout("[]\n")
}

// wrapDaemon puts a copy of paddock in ../bin, beside a script in the daemon's place.
func wrapDaemon(e *Env, script string) {
	e.WriteFile("../bin/paddockd", "#!/bin/sh\n"+script+"\n")
	e.Shell("chmod +x ../bin/paddockd; cp " + e.bin + "/paddock ../bin")
}

func TestDaemonThatCannotStartIsReported(t *testing.T) {
	e := NewOrdinary(t)
	e.WriteFile(e.dirs().Log(), "an old line\n")
	wrapDaemon(e, "echo the cause >&2; exit 3")
	result := e.HostCommand(e.Path("../bin/paddock"), "run", "--", "echo", "ran").Run().
		WantStatus(125).WantStdout("").WantInStderr("could not start", "the cause", "daemon.log")
	if strings.Contains(result.Stderr, "an old line") {
		t.Errorf("an earlier daemon's words were shown:\n%s", result)
	}

	unwritable := e.Command("run", "--", "echo", "ran")
	unwritable.Env = []string{"PADDOCK_HOME=/usr/no-such-folder"}
	unwritable.Run().WantStatus(125).WantStdout("").WantInStderr("/usr/no-such-folder", "Set PADDOCK_HOME")
}

func TestClientTalksOnlyToItsOwnUsersDaemon(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		e.Must("ls")
		c, err := client.New(client.WithHome(e.PaddockHome), client.WithoutStart())
		e.must(err)
		defer c.Close()
		_, err = c.List(t.Context())
		if own := e.UID == os.Geteuid(); own && err != nil || !own && !api.IsKind(err, api.Denied) {
			t.Errorf("uid %d asked the daemon of uid %d: %v", os.Geteuid(), e.UID, err)
		}
		if _, err := e.Client().List(t.Context()); err != nil {
			t.Errorf("the daemon's owner was refused: %v", err)
		}
	})
}
