package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
)

func crashDaemon(t *testing.T, e *Env) {
	t.Helper()
	var status api.DaemonStatus
	e.Must("ls")
	e.Run("daemon", "status", "--json").WantStatus(0).JSON(&status)
	crashProcess(t, e, status.PID)
}

func crashProcess(t *testing.T, e *Env, pid int) {
	t.Helper()
	// Its entry in /proc empties with its first thread, while the others still hold its sockets.
	process, err := unix.PidfdOpen(pid, 0)
	e.must(err)
	defer unix.Close(process)
	e.must(unix.PidfdSendSignal(process, unix.SIGKILL, nil, 0))
	WaitFor(t, "the process to end", func() bool {
		ended, _ := unix.Poll([]unix.PollFd{{Fd: int32(process), Events: unix.POLLIN}}, 0)
		return ended > 0
	})
}

func TestSandboxesOutliveTheDaemon(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		id := e.Create("--name", "survivor")
		kernel := e.Inspect(id).PID
		e.Must("exec", "--detach", id, "--", "sh", "-c", "echo $$ >/tmp/pid; exec sleep 600")
		WaitFor(t, "the command", func() bool { return e.Run("exec", id, "--", "test", "-s", "/tmp/pid").Status == 0 })
		for _, end := range []func(){func() { crashDaemon(t, e) }, func() { e.Must("daemon", "stop") }} {
			end()
			e.Must("exec", "survivor", "--", "sh", "-c", "kill -0 $(cat /tmp/pid)")
			if got := e.Inspect(id); got.State != api.Running || got.PID != kernel {
				t.Fatalf("after a restart: %+v", got)
			}
		}
		e.Must("rm", id)
		if traces := e.Traces(id); len(traces) > 0 {
			t.Errorf("left behind: %q", traces)
		}
	})
}

func TestAKernelThatDiedUnwatchedIsReported(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		id := e.Create()
		e.Must("exec", id, "--", "sh", "-c", "echo kept >~/file")
		kernel := e.Inspect(id).PID
		crashDaemon(t, e)
		crashProcess(t, e, kernel)
		if got := e.Inspect(id); got.State != api.Crashed || got.Reason == "" {
			t.Fatalf("got %+v", got)
		}
		e.Run("exec", id, "--", "true").WantStatus(125).WantInStderr("crashed", "paddock start")
		e.Must("start", id)
		e.Run("exec", id, "--", "cat", "/home/user/file").WantStdout("kept\n")
	})
}

func TestATimeoutSurvivesTheDaemon(t *testing.T) {
	e := New(t)
	id := e.Create("--timeout", "2s")
	crashDaemon(t, e)
	WaitFor(t, "the timeout", func() bool { return e.Inspect(id).State == api.Stopped })
	if reason := e.Inspect(id).Reason; !strings.Contains(reason, "timeout") {
		t.Errorf("the reason is %q", reason)
	}
}

// The kill comes a little later each round, so that it falls on every part of the call.
func TestKillingTheDaemonMidwayLeavesAllOrNothing(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		for round := range 12 {
			c := e.Client()
			status, err := c.DaemonStatus(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			call := func() { _, _ = c.Create(t.Context(), api.CreateRequest{Name: "same"}) }
			delay := time.Duration(round) * 8 * time.Millisecond
			if round%2 == 1 {
				e.Create("--name", "same")
				call, delay = func() { _ = c.Remove(t.Context(), "same", true) }, delay/4
			}
			done := make(chan struct{})
			go func() { call(); close(done) }()
			time.Sleep(delay)
			crashProcess(t, e, status.PID)
			<-done
			for _, sandbox := range e.Sandboxes() {
				e.Must("exec", sandbox.ID, "--", "true")
				e.Must("rm", sandbox.ID)
			}
			WaitFor(t, fmt.Sprint("only the daemon to be left in round ", round), func() bool { return len(e.Processes()) == 1 })
			if left, _ := os.ReadDir(filepath.Join(e.PaddockHome, "sandboxes")); len(left) > 0 {
				t.Fatalf("round %d left %v", round, left)
			}
		}
	})
}

func TestOnlyItsOwnerReachesTheDaemon(t *testing.T) {
	e := New(t)
	e.Must("ls")
	socket := filepath.Join(e.PaddockHome, "daemon.sock")
	for path, want := range map[string]os.FileMode{e.PaddockHome: 0o700, socket: 0o600} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: %v, %v", path, info, err)
		}
	}
	if !e.IsRoot() {
		return
	}
	// Even with the modes opened up, the daemon asks who is calling.
	for _, path := range []string{e.Root, e.PaddockHome, socket} {
		if err := os.Chmod(path, 0o777); err != nil {
			t.Fatal(err)
		}
	}
	ask := []string{"-sS", "--unix-socket", socket, "http://paddock/v1/daemon"}
	e.HostCommand("curl", ask...).Run().WantStatus(0).WantInStdout(`"pid"`)
	if got := NewOrdinary(t).HostCommand("curl", ask...).Run(); got.Status == 0 || got.Stdout != "" {
		t.Errorf("another user got %v", got)
	}
}

func TestASandboxCannotReachAServerOnTheHost(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	accepted := make(chan struct{}, 16)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			accepted <- struct{}{}
			conn.Close()
		}
	}()
	connect := fmt.Sprintf("exec 3<>/dev/tcp/127.0.0.1/%d", listener.Addr().(*net.TCPAddr).Port)
	EachUser(t, func(t *testing.T, e *Env) {
		e.Run("run", "--no-workspace", "--user", "root", "--", "bash", "-c", connect).WantStatus(1).WantInStderr("refused")
	})
	if len(accepted) != 0 {
		t.Fatal("the server was reached")
	}
	New(t).HostCommand("bash", "-c", connect).Run().WantStatus(0)
	<-accepted
}

func TestTheKernelIsConfinedOnTheHost(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		kernel := e.Inspect(e.Create()).PID
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", kernel))
		if err != nil {
			t.Fatal(err)
		}
		// Its one capability is to trace its own stubs, in its own user namespace.
		for _, want := range []string{"Seccomp:\t2", "NoNewPrivs:\t1", "CapEff:\t0000000000080000"} {
			if !strings.Contains(string(status), want) {
				t.Errorf("no %q in:\n%s", want, status)
			}
		}
		if strings.Contains(string(status), "Uid:\t0\t") {
			t.Error("the kernel runs as root")
		}
		for pid := range e.Processes() {
			command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
			_, err := os.Stat(fmt.Sprintf("/proc/%d/root%s", pid, e.Project))
			if isDaemon := strings.Contains(string(command), "paddockd"); (err == nil) != isDaemon {
				t.Errorf("%.40q looking for the project: %v", command, err)
			}
		}
	})
}
