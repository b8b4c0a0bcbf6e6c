//go:build linux

package e2e

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
)

// rememberer serves a random value that is nowhere but in its memory, and a count of the asks.
const rememberer = `
import http.server, itertools, secrets
value, count = secrets.token_hex(), itertools.count(1)
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(f"{value} {next(count)}\n".encode())
    def log_message(self, *args): pass
http.server.HTTPServer(("127.0.0.1", 8000), Handler).serve_forever()`

const askRememberer = `exec 3<>/dev/tcp/127.0.0.1/8000; printf 'GET / HTTP/1.0\r\n\r\n' >&3; cat <&3`

// startRememberer returns the value. The count is then 1.
func startRememberer(t *testing.T, e *Env, id string) string {
	t.Helper()
	e.Must("exec", "--detach", id, "--", "python3", "-c", rememberer)
	var answer Result
	WaitFor(t, "the server", func() bool {
		answer = e.Run("exec", id, "--", "bash", "-ec", askRememberer)
		return answer.Status == 0
	})
	return strings.Fields(answer.Stdout)[0]
}

func wantRemembered(t *testing.T, e *Env, id, value string, count int) {
	t.Helper()
	e.Run("exec", id, "--", "bash", "-ec", askRememberer).WantStdout(fmt.Sprintf("%s %d\n", value, count))
}

func awaitState(t *testing.T, e *Env, id string, state api.State) {
	t.Helper()
	WaitFor(t, "the state "+string(state), func() bool { return e.Inspect(id).State == state })
}

func TestAValueInMemorySurvivesPauseDaemonAndAHundredForks(t *testing.T) {
	e := NewOrdinary(t)
	id := e.Create()
	value := startRememberer(t, e, id)
	e.Must("pause", id)
	if got := e.Inspect(id); got.State != api.Paused || got.PID != 0 {
		t.Fatalf("got %+v", got)
	}
	wantRemembered(t, e, id, value, 2)
	e.Must("pause", id)
	crashDaemon(t, e)
	wantRemembered(t, e, id, value, 3)

	forks := strings.Fields(e.Must("fork", "-n", "100", id))
	wantRemembered(t, e, id, value, 4)
	e.Must("rm", id)
	seen := map[string]bool{}
	for _, fork := range forks {
		got := strings.Fields(e.Must("exec", fork, "--", "bash", "-ec", askRememberer+"; echo $PADDOCK_SANDBOX_ID; head -c 12 /dev/urandom | base64"))
		if got[0] != value || got[1] != "4" || got[2] != fork {
			t.Fatalf("fork %s says %q", fork, got)
		}
		seen[got[3]] = true
	}
	if len(seen) != 100 {
		t.Errorf("100 forks drew %d different random numbers", len(seen))
	}
}

func TestTwentyPausesKeepFilesAndProcesses(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		e.WriteFile("log", "")
		id := e.Create("--workspace", ".")
		value := startRememberer(t, e, id)
		want := ""
		for round := range 20 {
			want += fmt.Sprintln(round)
			e.Must("exec", id, "--", "sh", "-c", fmt.Sprintf("cat log >/dev/null; echo %d | tee -a log /tmp/log ~/log", round))
			e.Must("pause", id)
			wantRemembered(t, e, id, value, round+2)
		}
		e.Run("exec", id, "--", "cat", "log", "/tmp/log", "/home/user/log").WantStdout(strings.Repeat(want, 3))
		e.Must("pause", id)
		e.Must("apply", "--yes", id)
		if e.ReadFile("log") != want || e.Inspect(id).State != api.Paused {
			t.Errorf("applied %q, and it is %s", e.ReadFile("log"), e.Inspect(id).State)
		}
	})
}

func TestAnAttachedTerminalOutlastsAPause(t *testing.T) {
	e := NewOrdinary(t)
	id := e.Create()
	shell := e.Command("exec", id, "--", "bash", "--norc").StartPTY()
	shell.Send("kept=yes; echo ready-$kept\n")
	shell.Expect("ready-yes")
	e.Must("pause", id)
	e.Must("ls")
	if state := e.Inspect(id).State; state != api.Paused {
		t.Fatalf("being attached made it %s", state)
	}
	WaitFor(t, "typing to wake it", func() bool {
		shell.Send("\n")
		return e.Inspect(id).State == api.Running
	})
	shell.Send("head -c 8192 /dev/zero | tr '\\0' x; echo; echo still-$kept\n")
	shell.Expect("still-yes")
	if !strings.Contains(shell.Stdout(), strings.Repeat("x", 8192)) {
		t.Error("the long reply is not whole")
	}
	shell.Send("exit 3\n")
	shell.Wait().WantStatus(3)
}

func TestCallersShareAWakeAndNoneIsLostToAPause(t *testing.T) {
	e := New(t)
	id := e.Create()
	value := startRememberer(t, e, id)
	c := e.Client()
	const callers, rounds = 6, 5
	var all sync.WaitGroup
	for range callers {
		all.Go(func() {
			for range rounds {
				conn, err := c.Dial(t.Context(), id, 8000)
				if err != nil {
					t.Errorf("a connection: %v", err)
					return
				}
				conn.Close()
				if _, err := c.Spawn(t.Context(), id, api.Command{Argv: []api.Text{"sh", "-c", "echo x >>/tmp/calls"}}); err != nil {
					t.Errorf("a command: %v", err)
				}
			}
		})
	}
	for range rounds {
		if _, err := c.Pause(t.Context(), id); err != nil {
			t.Errorf("a pause: %v", err)
		}
	}
	all.Wait()
	WaitFor(t, "every call's effect", func() bool {
		return e.Must("exec", id, "--", "cat", "/tmp/calls") == strings.Repeat("x\n", callers*rounds)
	})
	wantRemembered(t, e, id, value, 2)
}

func TestIdlenessFreezesAndThenPauses(t *testing.T) {
	e := NewOrdinary(t)
	quiet, busy, waiting := e.Create("--idle", "2s"), e.Create("--idle", "1s"), e.Create("--idle", "1s")
	e.Must("exec", "--detach", busy, "--", "sh", "-c", "while :; do :; done")
	attached := e.Command("exec", waiting, "--", "sh", "-c", "echo started; read line").Start()
	attached.Expect("started")
	before := map[string]int{busy: e.Inspect(busy).PID, waiting: e.Inspect(waiting).PID}
	value := startRememberer(t, e, quiet)
	c := e.Client()
	WaitFor(t, "it to be frozen", func() bool {
		got, err := c.Inspect(t.Context(), quiet)
		if err == nil && got.State == api.Paused { // a busy machine can miss it
			_, _ = c.Resume(t.Context(), quiet)
		}
		return err == nil && got.State == api.Frozen
	})
	wantRemembered(t, e, quiet, value, 2)
	awaitState(t, e, quiet, api.Paused)
	for id, pid := range before {
		if got := e.Inspect(id); got.State != api.Running || got.PID != pid {
			t.Errorf("one that is in use is %s", got.State)
		}
	}

	conn, err := c.Dial(t.Context(), quiet, 8000)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, "GET / HTTP/1.0\r\n\r\n")
	if answer, _ := io.ReadAll(conn); string(answer) != value+" 3\n" {
		t.Errorf("a request woke it to say %q", answer)
	}
	// The guest's clock, read between two readings of the host's, has not stood still.
	early := time.Now().Add(-time.Second)
	millis, _ := strconv.ParseInt(strings.TrimSpace(e.Must("exec", quiet, "--", "date", "+%s%3N")), 10, 64)
	if inside := time.UnixMilli(millis); inside.Before(early) || inside.After(time.Now().Add(time.Second)) {
		t.Errorf("the guest's clock says %v", inside)
	}
}

func TestATimeoutPausesEachTimeOrKills(t *testing.T) {
	e := New(t)
	id := e.Create("--timeout", "2s", "--on-timeout", "pause")
	// The command outlasts both pauses, and has not synced what it wrote before each.
	command := e.Command("exec", id, "--", "sh", "-c", "exec 3>/tmp/f; while read line; do echo $line >&3; echo got $line; done; cat /tmp/f").Start()
	c := e.Client()
	keepAwakeUntil := func(done func() bool) {
		WaitFor(t, "the command", func() bool {
			_, _ = c.Resume(t.Context(), id)
			return done()
		})
	}
	for _, line := range []string{"one", "two"} {
		command.Send(line + "\n")
		keepAwakeUntil(func() bool { return strings.Contains(command.Stdout(), "got "+line) })
		awaitState(t, e, id, api.Paused)
		command.Expect("its timeout of 2s ran out")
	}
	command.Stdin.Close()
	keepAwakeUntil(command.Ended)
	command.Wait().WantStatus(0).WantStdout("got one\ngot two\none\ntwo\n")

	long := e.Create("--timeout", "30m")
	deadline := e.Inspect(long).ExpiresAt
	e.Must("pause", long)
	if e.Must("resume", long); !e.Inspect(long).ExpiresAt.Equal(deadline) {
		t.Errorf("a pause moved the deadline from %v to %v", deadline, e.Inspect(long).ExpiresAt)
	}

	short := e.Create("--timeout", "3s")
	e.Run("pause", short)
	awaitState(t, e, short, api.Stopped)
}

func TestForksAreSeparate(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		e.WriteFile("file", "base\n")
		parent := e.Create("--workspace", ".")
		value := startRememberer(t, e, parent)
		e.Must("exec", parent, "--", "sh", "-c", "echo before >>file")
		attached := e.Command("exec", parent, "--", "sh", "-c", "echo started; read line; echo got $line").Start()
		attached.Expect("started")
		kernel := e.Inspect(parent).PID
		child, bare := strings.TrimSpace(e.Must("fork", parent)), strings.TrimSpace(e.Must("fork", "--files-only", parent))
		attached.Send("on\n")
		attached.Wait().WantStdout("started\ngot on\n")
		if e.Inspect(parent).PID != kernel || e.Inspect(child).Parent != parent {
			t.Error("the parent was restarted, or is not named")
		}
		for _, id := range []string{parent, child, bare} {
			e.Must("exec", id, "--", "sh", "-c", "echo $PADDOCK_SANDBOX_ID >>file")
		}
		e.Must("rm", "--force", parent)
		e.Must("pause", child)
		grandchild := strings.TrimSpace(e.Must("fork", child))
		if e.Inspect(child).State != api.Paused {
			t.Error("a fork woke its parent")
		}
		e.Must("rm", "--force", child)
		wantRemembered(t, e, grandchild, value, 2)
		e.Run("exec", bare, "--", "bash", "-ec", askRememberer).WantStatus(1)
		e.Run("exec", bare, "--", "cat", "file").WantStdout("base\nbefore\n" + bare + "\n")
		e.Must("apply", "--yes", grandchild)
		if got := e.ReadFile("file"); got != "base\nbefore\n"+child+"\n" {
			t.Errorf("applied %q", got)
		}
		e.Must("rm", "--force", grandchild, bare)
		wantNothingSaved(t, e)
	})
}

func wantNothingSaved(t *testing.T, e *Env) {
	t.Helper()
	for _, dir := range []string{"sandboxes", "snapshots", "layers"} {
		if left, _ := os.ReadDir(filepath.Join(e.PaddockHome, dir)); len(left) > 0 {
			t.Errorf("%s still holds %v", dir, left)
		}
	}
}

func TestSnapshotsAreStartedFromAndRolledBackTo(t *testing.T) {
	e := NewOrdinary(t)
	e.WriteFile("file", "base\n")
	id := e.Create("--name", "dev", "--workspace", ".")
	value := startRememberer(t, e, id)
	e.Must("exec", id, "--", "sh", "-c", "echo one >>file")
	e.Must("snapshot", id, "ready")
	e.Run("snapshot", id, "ready").WantStatus(1).WantInStderr("already", "snapshot rm")
	e.Run("snapshot", id, "../x").WantStatus(1).WantInStderr("cannot be")
	e.Run("snapshot", "ls").WantInStdout("ready", id)
	wantRemembered(t, e, id, value, 2)
	e.Must("exec", id, "--", "sh", "-c", "echo two >>file; touch /tmp/later")
	crashDaemon(t, e)

	e.Must("rollback", "dev", "ready")
	wantRemembered(t, e, id, value, 2)
	e.Run("exec", id, "--", "sh", "-c", "cat file; ls /tmp").WantStdout("base\none\n")
	e.Run("diff", "--name-only", id).WantStdout("file\n")
	e.Must("rm", "--force", id)

	e.Run("run", "--rm", "--image", "ready", "-e", "NEW=set", "--", "bash", "-ec", askRememberer+"; echo $NEW").WantStdout(value + " 2\nset\n")
	e.Run("create", "--image", "ready", "--workspace", ".").WantStatus(1).WantInStderr("another workspace")
	last := e.Create("--image", "ready")
	e.Must("snapshot", "rm", "ready")
	e.Must("pause", last)
	wantRemembered(t, e, last, value, 2)
	e.Run("rollback", last, "ready").WantStatus(1).WantInStderr("no snapshot")
	e.Must("rm", "--force", last)
	wantNothingSaved(t, e)
}

func TestManySnapshotsOfOneSandboxAreMerged(t *testing.T) {
	e := New(t)
	id := e.Create()
	e.Must("exec", "--user", "root", id, "--", "sh", "-c", "rm /usr/bin/yes; rm -r /usr/share/base-files; mkdir /usr/share/base-files")
	for round := range 20 {
		e.Must("exec", id, "--", "sh", "-c", fmt.Sprintf("rm -f ~/f*; echo %d >~/f%[1]d", round))
		e.Must("rm", strings.TrimSpace(e.Must("fork", "--files-only", id)))
	}
	e.Must("pause", id)
	e.Run("exec", id, "--", "sh", "-c", "cat ~/f*; ls /usr/share/base-files; test -e /usr/bin/yes || echo gone").WantStdout("19\ngone\n")
	if layers, _ := os.ReadDir(filepath.Join(e.PaddockHome, "layers")); len(layers) != 1 {
		t.Errorf("there are %d layers", len(layers))
	}
}

func TestADamagedSaveIsNamedAndKept(t *testing.T) {
	e := New(t)
	id := e.Create()
	value := startRememberer(t, e, id)
	e.Must("exec", id, "--", "sh", "-c", "echo kept >~/file")
	e.Must("pause", id)
	flipByte := func(name string) {
		path := filepath.Join(e.PaddockHome, "sandboxes", id, "memory", name)
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		data[len(data)/2] ^= 0x80
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"pages.img", "kernel.img", "needs.json", "manifest.json"} {
		flipByte(name)
		e.Run("exec", id, "--", "true").WantStatus(125).WantInStderr("damaged", "paddock stop")
		flipByte(name)
	}
	wantRemembered(t, e, id, value, 2)
	e.Must("pause", id)
	flipByte("pages.img")
	e.Run("resume", id).WantStatus(1).WantInStderr("pages.img")
	e.Must("stop", id)
	e.Run("exec", id, "--", "cat", "/home/user/file").WantStdout("kept\n")
}

func TestAnUpgradeUnderTheHostImageWakesTheFilesAndSaysSo(t *testing.T) {
	e := NewOrdinary(t)
	tool := filepath.Join(e.Home, ".local/bin/tool")
	e.Shell(`mkdir -p ~/.local/bin; cp /bin/sleep ~/.local/bin/tool`)
	e.Environ = append(e.Environ, "PATH="+filepath.Dir(tool)+":"+Binaries(t)+":"+systemPath)
	id := e.Create()
	e.Must("exec", "--detach", id, "--", "tool", "600")
	e.Must("exec", id, "--", "sh", "-c", "echo kept >~/file")
	e.Must("pause", id)
	e.Shell(`cp --remove-destination /bin/true ~/.local/bin/tool`)
	e.Run("exec", id, "--", "cat", "/home/user/file").WantStdout("kept\n").WantInStderr("not its processes", tool)
	if notice := e.Inspect(id).Notice; !strings.Contains(notice, tool) {
		t.Errorf("the notice is %q", notice)
	}
}

func TestASaveWakesUnderALaterBuild(t *testing.T) {
	e := New(t)
	id := e.Create()
	value := startRememberer(t, e, id)
	e.Must("pause", id)
	e.Must("daemon", "stop")
	// The later build's kernel and agent could not possibly restore it.
	later := filepath.Join(e.Root, "later")
	e.Shell(fmt.Sprintf(`cp -rL %s %s; cd %[2]s; rm paddock-gvisor paddock-guest; cp /bin/false paddock-gvisor; cp /bin/false paddock-guest`, Binaries(t), later))
	paddock := func(args ...string) Result { return e.HostCommand(filepath.Join(later, "paddock"), args...).Run() }
	paddock("create").WantStatus(1)
	for count := 2; count <= 3; count++ {
		paddock("exec", id, "--", "bash", "-ec", askRememberer).WantStdout(fmt.Sprintf("%s %d\n", value, count))
		paddock("pause", id).WantStatus(0)
	}
}

func TestAFailedSaveLeavesTheSandboxRunning(t *testing.T) {
	e := NewOrdinary(t)
	id := e.Create()
	value := startRememberer(t, e, id)
	// The kernel's writes then fail half way, as on a full disk.
	kernel := e.Inspect(id).PID
	setFileSizeLimit := func(limit string) { e.Shell(fmt.Sprintf("prlimit --pid %d --fsize=%s:", kernel, limit)) }
	setFileSizeLimit("100000")
	e.Run("pause", id).WantStatus(1).WantInStderr("not paused")
	e.Run("fork", id).WantStatus(1)
	setFileSizeLimit("unlimited")
	wantRemembered(t, e, id, value, 2)
	e.Must("pause", id)
	wantRemembered(t, e, id, value, 3)
}

func TestAMountedSandboxPausesButDoesNotFork(t *testing.T) {
	e := NewOrdinary(t)
	e.WriteFile(".gitignore", "dist\n")
	e.WriteFile("dist/old", "the host's\n")
	id := e.Create("--workspace", ".", "--mount")
	e.Must("exec", "--detach", id, "--", "sh", "-c", "mkdir dist; echo own >dist/new; exec sleep 600 <dist/new")
	WaitFor(t, "the file", func() bool { return e.Run("exec", id, "--", "test", "-s", "dist/new").Status == 0 })
	e.Must("pause", id)
	e.Run("exec", id, "--", "sh", "-c", "cat dist/*; pgrep -c sleep").WantStdout("own\n1\n")
	e.Run("fork", id).WantStatus(1).WantInStderr("live folder")
}

// The kill comes a little later each round, so that it falls on every part of each call.
func TestKillingTheDaemonDuringPauseWakeForkOrRollbackLosesNothing(t *testing.T) {
	e := NewOrdinary(t)
	id := e.Create()
	value := startRememberer(t, e, id)
	e.Must("exec", id, "--", "sh", "-c", "echo kept >~/file")
	e.Must("snapshot", id, "start")
	ctx := t.Context()
	calls := map[string]func(*client.Client){
		"pause":    func(c *client.Client) { _, _ = c.Pause(ctx, id) },
		"wake":     func(c *client.Client) { _, _ = c.Resume(ctx, id) },
		"fork":     func(c *client.Client) { _, _ = c.Fork(ctx, id, api.ForkRequest{Count: 2}) },
		"rollback": func(c *client.Client) { _, _ = c.Rollback(ctx, id, "start") },
	}
	for name, call := range calls {
		prepare := func() *client.Client {
			if e.Must("exec", id, "--", "touch", "/tmp/changed"); name == "wake" {
				e.Must("pause", id)
			}
			return e.Client()
		}
		c := prepare()
		began := time.Now()
		call(c)
		took := time.Since(began)
		const steps = 8
		for step := range steps {
			c, daemon := prepare(), daemonStatus(e).PID
			done := make(chan struct{})
			go func() { call(c); close(done) }()
			select {
			case <-done:
			case <-time.After(took * time.Duration(step+1) / (steps + 1)):
			}
			crashProcess(t, e, daemon)
			<-done
			for _, sandbox := range e.Sandboxes() {
				got := e.Run("exec", sandbox.ID, "--", "bash", "-ec", "cat ~/file; "+askRememberer)
				if !strings.HasPrefix(got.Stdout, "kept\n"+value) {
					t.Fatalf("killed at step %d of %s: %v", step, name, got)
				}
				if sandbox.ID != id {
					e.Must("rm", sandbox.ID)
				}
			}
		}
	}
	e.Must("rm", id)
	e.Must("snapshot", "rm", "start")
	if os.Getenv(CriuVariable) != "" { // that tier copies a layer, and a copy that was cut short waits for this
		e.Must("prune")
	}
	wantNothingSaved(t, e)
}
