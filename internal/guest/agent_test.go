//go:build linux

package guest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/guestclient"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
	"github.com/paddock-sandbox/paddock/internal/procstat"
)

const testToken = "made-up"

// rig is an agent on loopback, whose commands are children of the test.
type rig struct {
	*guestclient.Client
	t       *testing.T
	address string
	dir     string
}

func newRig(t *testing.T, adjust ...func(*Agent)) *rig {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	r := &rig{t: t, address: listener.Addr().String(), dir: t.TempDir()}
	agent := New(wire.Config{Token: testToken, Gateway: "127.0.0.1", Workdir: api.Text(r.dir), Env: []api.Text{"A=sandbox", "B=sandbox"}})
	for _, change := range adjust {
		change(agent)
	}
	go func() { _ = agent.Serve(listener) }()
	t.Cleanup(func() {
		listener.Close()
		agent.shutdown()
	})
	r.Client = guestclient.New(r.dial, testToken)
	return r
}

func (r *rig) dial(ctx context.Context) (net.Conn, error) {
	return (&net.Dialer{}).DialContext(ctx, "tcp", r.address)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	if !waitUntil(time.Minute, done) {
		t.Fatalf("gave up waiting for %s", what)
	}
}

func script(text string) api.Command {
	return api.Command{Argv: []api.Text{"sh", "-c", api.Text(text)}}
}

func (r *rig) run(command api.Command) (stdout string, exit *api.Exit) {
	r.t.Helper()
	var out bytes.Buffer
	exit, err := r.Run(r.t.Context(), command, guestclient.Streams{Stdout: &out})
	must(r.t, err)
	return out.String(), exit
}

// awaitPID waits for a command to write a process id to a file.
func (r *rig) awaitPID(name string) (pid int) {
	await(r.t, name, func() bool {
		data, _ := os.ReadFile(filepath.Join(r.dir, name))
		pid, _ = strconv.Atoi(strings.TrimSpace(string(data)))
		return pid > 0
	})
	return pid
}

func isAlive(pid int) bool { _, alive := readProcStat(pid); return alive }

func TestStatuses(t *testing.T) {
	r := newRig(t)
	must(t, os.WriteFile(r.dir+"/data", nil, 0o644))
	must(t, os.WriteFile(r.dir+"/bare", []byte("exit 9\n"), 0o755))
	must(t, os.WriteFile(r.dir+"/foreign", []byte("\x7fELF\x00\x00"), 0o755))
	must(t, os.WriteFile(r.dir+"/orphan", []byte("#!/no/such\n"), 0o755))
	for _, c := range []struct {
		argv   []api.Text
		status int
		reason string
	}{
		{[]api.Text{"true"}, 0, ""},
		{script("exit 255").Argv, 255, ""},
		{script("kill -TERM $$").Argv, 143, ""},
		{[]api.Text{"./bare"}, 9, ""},
		{[]api.Text{"no-such"}, 127, "no-such: command not found"},
		{[]api.Text{"ls -l"}, 127, "sh -c"},
		{[]api.Text{""}, 127, "not found"},
		{[]api.Text{"./orphan"}, 127, "interpreter"},
		{[]api.Text{"./data"}, 126, "permission denied"},
		{[]api.Text{"./foreign"}, 126, "exec format"},
		{[]api.Text{"/"}, 126, "is a directory"},
	} {
		_, exit := r.run(api.Command{Argv: c.argv})
		if exit.Status != c.status || !strings.Contains(exit.Reason, c.reason) || c.reason == "" && exit.Reason != "" {
			t.Errorf("%q: got %+v, want %d and %q", c.argv, exit, c.status, c.reason)
		}
	}
	await(t, "ended commands to be forgotten", func() bool {
		processes, err := r.Processes(t.Context())
		return err == nil && len(processes) == 0
	})
}

func TestBadCommandsAreRefused(t *testing.T) {
	r, argv := newRig(t), []api.Text{"true"}
	for _, command := range []api.Command{
		{}, {Argv: argv, Workdir: "missing"}, {Argv: argv, User: "no-such-user"}, {Argv: argv, TimeoutMS: -1},
		{Argv: argv, Env: []api.Text{"=x"}}, {Argv: []api.Text{"echo", "a\x00"}}, {Argv: argv, ID: "../x"},
	} {
		if _, err := r.Run(t.Context(), command, guestclient.Streams{}); !api.IsKind(err, api.Invalid) {
			t.Errorf("%+v: got %v", command, err)
		}
	}
}

func TestEnvironmentOrder(t *testing.T) {
	t.Setenv("CANARY", "leaked")
	command := script(`echo $A $B $C "[$CANARY]"; printf %s "$0"`)
	command.Argv = append(command.Argv, "\xff odd")
	command.Env, command.FallbackEnv = []api.Text{"A=command"}, []api.Text{"B=fallback", "C=fallback"}
	if out, _ := newRig(t).run(command); out != "command sandbox fallback []\n\xff odd" {
		t.Errorf("got %q", out)
	}
}

func TestOnlyTheGatewayWithTheTokenIsServed(t *testing.T) {
	r := newRig(t)
	_, err := r.Hello(t.Context())
	must(t, err)
	if _, err := guestclient.New(r.dial, "wrong").Hello(t.Context()); !api.IsKind(err, api.Denied) {
		t.Errorf("wrong token: %v", err)
	}
	elsewhere := newRig(t, func(a *Agent) { a.config.Gateway = "127.0.0.2" })
	if _, err := elsewhere.Hello(t.Context()); !api.IsKind(err, api.Unavailable) {
		t.Errorf("wrong source: %v", err)
	}
}

func TestAnAgentWithANewTokenRefusesTheOld(t *testing.T) {
	r := newRig(t)
	must(t, r.Configure(t.Context(), wire.Configure{Config: wire.Config{Token: "new"}}))
	_, err := guestclient.New(r.dial, "new").Hello(t.Context())
	must(t, err)
	if _, err := r.Hello(t.Context()); !api.IsKind(err, api.Denied) {
		t.Errorf("the old token: %v", err)
	}
}

func TestTimeoutEndsChildrenThatIgnoreTheSignal(t *testing.T) {
	r := newRig(t)
	command := script(`trap '' TERM; setsid sleep 300 & echo $! >pid; sleep 300`)
	var exit *api.Exit
	await(t, "a timeout that leaves the child time to start", func() bool {
		command.TimeoutMS += 500
		_, exit = r.run(command)
		pid, _ := os.ReadFile(r.dir + "/pid")
		return len(pid) > 0
	})
	if exit.Status != 124 || !exit.TimedOut || isAlive(r.awaitPID("pid")) {
		t.Errorf("got %+v", exit)
	}
}

func TestBackgroundChildNeitherHoldsTheCommandNorDies(t *testing.T) {
	r := newRig(t)
	out, exit := r.run(script(`(until [ -e go ]; do sleep .01; done; echo late; echo 1 >survived) & echo word`))
	must(t, os.WriteFile(r.dir+"/go", nil, 0o644))
	r.awaitPID("survived")
	if out != "word\n" || exit.Status != 0 {
		t.Errorf("got %q, %+v", out, exit)
	}
}

func TestCancelKillsTheCommand(t *testing.T) {
	r := newRig(t)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		_, err := r.Run(ctx, script(`sleep 300 & echo $! >pid; wait`), guestclient.Streams{})
		ended <- err
	}()
	pid := r.awaitPID("pid")
	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	await(t, "the child to end", func() bool { return !isAlive(pid) })
}

func TestCommandIsEndedWhenItsCallerStaysAway(t *testing.T) {
	r := newRig(t, func(a *Agent) { a.orphanGrace = 500 * time.Millisecond })
	detached, err := r.Start(t.Context(), script(`exec sleep 300`))
	must(t, err)
	conn, attachment, err := r.Transport().Start(t.Context(), script(`exec yes`), false)
	must(t, err)
	conn.Close()
	await(t, "the command to end", func() bool { return !isAlive(attachment.Process.PID) })
	if !isAlive(detached.PID) {
		t.Error("a detached command was ended too")
	}
}

func TestStartingAnIDAgainRunsNothing(t *testing.T) {
	r, command := newRig(t), script(`exec sleep 300`)
	command.ID = "once"
	first, err := r.Start(t.Context(), command)
	must(t, err)
	second, err := r.Start(t.Context(), command)
	must(t, err)
	if first.PID != second.PID {
		t.Errorf("pids %d and %d", first.PID, second.PID)
	}
}

func TestKillLargestNamesItsReason(t *testing.T) {
	r := newRig(t)
	if _, err := r.KillLargest(t.Context(), "x"); !api.IsKind(err, api.NotFound) {
		t.Fatalf("with no commands: %v", err)
	}
	small, err := r.Start(t.Context(), script(`exec sleep 300`))
	must(t, err)
	large, err := r.Start(t.Context(), script(`x=$(head -c 8000000 /dev/zero | tr '\0' x); echo $$ >pid; sleep 300`))
	must(t, err)
	pid := r.awaitPID("pid")
	await(t, "sleep to start", func() bool {
		return slices.ContainsFunc(scanProc(), func(s procstat.Stat) bool { return s.Parent == pid && s.Name == "sleep" })
	})
	child := slices.DeleteFunc(scanProc(), func(s procstat.Stat) bool { return s.Parent != pid })[0]
	victim, err := r.KillLargest(t.Context(), "out of memory")
	must(t, err)
	exit, err := r.Attach(t.Context(), large.ID, api.AttachRequest{Mode: api.Follow}, guestclient.Streams{})
	must(t, err)
	if victim.PID != pid || exit.Status != 137 || !strings.Contains(exit.Reason, "out of memory") || !isAlive(small.PID) {
		t.Errorf("victim %+v, exit %+v", victim, exit)
	}
	_, err = r.Kill(t.Context(), large.ID)
	must(t, err)
	if isAlive(child.PID) {
		t.Error("kill spared what an ended command left behind")
	}
}

func TestAccounts(t *testing.T) {
	const passwd = "root:x:0:0::/root:/bin/bash\nbroken\nann:x:7:8::/home/ann:/bin/zsh\n"
	const group = "ann:x:8:\nwheel:x:10:bob,ann\nstaff:x:50:joann\n"
	for spec, want := range map[string]account{
		"ann":       {name: "ann", uid: 7, gid: 8, home: "/home/ann", groups: []uint32{10, 8}},
		"7:staff":   {name: "ann", uid: 7, gid: 50, home: "/home/ann", groups: []uint32{50}},
		"4242":      {name: "4242", uid: 4242, gid: 0, home: "/", groups: []uint32{0}},
		"4242:4243": {name: "4242", uid: 4242, gid: 4243, home: "/", groups: []uint32{4243}},
		"":          {name: "user", uid: 1000, gid: 1000, home: "/home/user", groups: []uint32{1000}},
	} {
		got, err := findAccount(spec, passwd, group)
		if err != nil || got.name != want.name || got.uid != want.uid || got.gid != want.gid || got.home != want.home || !slices.Equal(got.groups, want.groups) {
			t.Errorf("%q: got %+v, %v", spec, got, err)
		}
	}
	for _, spec := range []string{"bob", "ann:none", "-1", "4294967295"} {
		if _, err := findAccount(spec, passwd, group); err == nil {
			t.Errorf("%q was accepted", spec)
		}
	}
}

func TestTarErrorsReachTheHost(t *testing.T) {
	r := newRig(t)
	if _, err := r.ReadTar(t.Context(), api.ArchiveRequest{Path: "missing"}); !api.IsKind(err, api.NotFound) {
		t.Errorf("reading: %v", err)
	}
	endless := io.LimitReader(seeded(1), 1<<40)
	if _, err := r.WriteTar(t.Context(), api.ArchiveRequest{Path: "."}, endless); !api.IsKind(err, api.Invalid) {
		t.Errorf("writing: %v", err)
	}
}

func TestAgentStaysLight(t *testing.T) {
	deps, err := exec.Command("go", "list", "-deps", "../../cmd/paddock-guest").Output()
	must(t, err)
	if !strings.Contains(string(deps), "\nnet\n") || strings.Contains(string(deps), "\nnet/http\n") {
		t.Error("the agent must link net, and not net/http, which every sandbox would pay for")
	}
}
