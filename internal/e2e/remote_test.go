//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock-sandbox/paddock/api"
)

// TestRemoteHosts has one outage last through all its other parts, since that must outlast a command's patience.
func TestRemoteHosts(t *testing.T) {
	near := NewOrdinary(t)
	far := neighbour(t, near)
	login := startSSHD(t, near, far)
	address := "ssh://" + login + "@127.0.0.1:"
	sshCable, failing := layCable(t, near, 2201, dialer(t, near, "127.0.0.1:2200")), layCable(t, near, 2202, dialer(t, near, "127.0.0.1:2200"))
	near.Run("--host", address+"2201", "daemon", "status").WantStatus(1).WantInStderr("not running")
	near.Must("host", "add", "far", address+"2201")
	far.Must("daemon", "status")
	near.Must("--host", "far", "daemon", "stop")
	far.Run("daemon", "status").WantStatus(1)
	server, plain := serveTLS(t, far)

	// More output than a sandbox holds for a caller, so the command gets on only once it is detached.
	const patient = `echo waiting; until [ -e /tmp/go ]; do sleep 0.2; done; head -c 16M /dev/zero; echo; touch /tmp/done; read word; echo got $word; exit 7`
	cutOff := near.Command("--host", address+"2202", "run", "--no-workspace", "--", "sh", "-c", patient).Start()
	cutOff.Expect("waiting")
	failing.setDown(true)
	id := far.Sandboxes()[0].ID
	far.Must("exec", id, "--", "touch", "/tmp/go")

	workOverSSH(t, near, far, sshCable, address)
	workOverHTTPS(t, near, far, server)
	applyInRemoteConsole(t, near, "far")
	moveBetween(t, near, far, plain)

	said := cutOff.Wait().WantStatus(125).WantInStderr("the command goes on").Stderr
	advice := regexp.MustCompile("`paddock (--host .* attach .*)`").FindStringSubmatch(said)
	if advice == nil {
		t.Fatalf("no way back in %q", said)
	}
	failing.setDown(false)
	WaitFor(t, "the command to go on alone", func() bool { return far.Run("exec", id, "--", "test", "-e", "/tmp/done").Status == 0 })
	back := near.HostCommand("/bin/sh", "-c", "exec paddock "+advice[1]).Start()
	back.Send("it\n")
	back.Wait().WantStatus(7).WantInStdout("got it")
}

func workOverSSH(t *testing.T, near, far *Env, wire *cable, address string) {
	t.Log("over ssh")
	near.WriteFile("big", string(seededBytes(4<<20)))
	written := time.Now()
	near.Run("--host", "fra", "ls").WantStatus(1).WantInStderr("Did you mean far?")
	near.Run("host", "add", "nothing", address+"2299").WantStatus(1).WantInStderr("refused", "Check that `ssh ssh://")
	near.Run("--host", address+"2201/no/such/paddock", "ls").WantStatus(1).WantInStderr("Install Paddock there")
	asking := near.Command("--host", "ssh://nobody@127.0.0.1:2201", "ls").StartPTY()
	asking.Expect("assword")
	asking.Send("\x03")
	asking.Wait().WantStatus(130)
	near.Run("--host", "far", "run", "--mount", "--", "true").WantStatus(125).WantInStderr("files of this machine")
	near.Shell(`echo value | paddock --host far secret set KEY --host api.example.test`)
	if listed := far.Must("secret", "ls"); !strings.Contains(listed, "api.example.test") || strings.Contains(listed, "far") {
		t.Errorf("the secret is %s", listed)
	}

	// A file whose times could still hide a change is always sent.
	WaitFor(t, "the big file to age", func() bool { return time.Since(written) > 2*time.Second })
	near.Shell("git init -q; echo big >.gitignore; echo 1 >file; git add .; git commit -qm one; chmod 700 .")
	run := func(script string) (Result, int64) {
		before := wire.sent.Load()
		return near.Run("--host", "far", "run", "--include", "big", "--", "sh", "-ec", script), wire.sent.Load() - before
	}
	first, whole := run("wc -c <big; exit 3")
	first.WantStatus(3).WantStdout("4194304\n")
	near.WriteFile("file", "2\n")
	second, changed := run("cat file; wc -c <big; echo 3 >file")
	second.WantStatus(0).WantStdout("2\n4194304\n").WantInStderr("paddock --host far apply")
	if whole < 4<<20 || changed > 256<<10 {
		t.Errorf("sent %d bytes, and then %d", whole, changed)
	}
	near.Must("host", "use", "far")
	near.Run("diff").WantInStdout("-2\n+3\n")
	near.Must("apply", "--yes")
	wantText(t, near.ReadFile("file"), "3\n")

	// The host's word is all there is for a folder that it was not sent from here.
	near.Must("run", "--name", "unasked", "--", "touch", "planted")
	near.must(os.RemoveAll(near.PaddockHome + "/lent.v1"))
	for _, args := range [][]string{{"apply", "--yes"}, {"apply", "--branch", "b"}, {"sync"}} {
		near.Run(append(args, "unasked")...).WantStatus(1).WantInStderr("has not sent it")
	}
	near.Must("run", "--", "true")
	near.Must("sync", "unasked")
	near.Must("rm", "--force", "unasked")

	id := near.Create()
	startEchoServers(t, near, id)
	_, addresses := forwardPorts(t, near, id, "0:7001")
	echo := func() {
		conn, err := dialer(t, near, addresses[0])()
		near.must(err)
		defer conn.Close()
		wantEcho(t, conn)
	}
	echo()
	shell := near.Command("shell", id).StartPTY()
	shell.Send("word=kept; stty size\n")
	shell.Expect("24 80")
	wire.setDown(false)
	shell.Send("echo still-$word; exit 5\n")
	shell.Wait().WantStatus(5).WantInStdout("still-kept")
	echo()

	// Ctrl-C reaches the whole process group, and ssh must outlive it.
	trapping := near.Command("exec", id, "--", "sh", "-c", `trap 'echo caught; exit 9' INT; echo set; while :; do sleep 0.1; done`).Start()
	trapping.Expect("set")
	wire.mu.Lock()
	wire.down = true
	wire.mu.Unlock()
	near.must(syscall.Kill(-trapping.PID(), syscall.SIGINT))
	trapping.Wait().WantStatus(9).WantInStdout("caught")
	wire.setDown(false)
	near.Must("rm", id)
	near.Must("host", "use", "local")
	if near.Exists(near.dirs().Log()) {
		t.Error("a daemon was started on the near machine")
	}
}

func workOverHTTPS(t *testing.T, near, far *Env, server *Server) {
	t.Log("over https")
	const url = "https://localhost:7233"
	with := func(key string, args ...string) *Command {
		command := near.Command(append([]string{"--host", url}, args...)...)
		command.Env = []string{"PADDOCK_KEY=" + key}
		return command
	}
	key := strings.TrimSpace(far.Must("key", "create", "--operator"))
	with("", "ls").Run().WantStatus(1).WantInStderr("--operator")
	with(server.Key, "ls").Run().WantStatus(1).WantInStderr("a team's key")
	with(key+"x", "ls").Run().WantStatus(1).WantInStderr("unknown or revoked")
	if status, _ := server.Call("GET", url+"/sandboxes", "", "X-API-Key", key); status != 401 {
		t.Errorf("E2B's API answered an operator's key with %d", status)
	}
	untrusting := with(key, "ls")
	untrusting.Env = append(untrusting.Env, "SSL_CERT_FILE=/dev/null")
	untrusting.Run().WantStatus(1).WantInStderr("not trusted")

	with(key, "run", "--", "sh", "-c", "echo 4 >file").Run().WantStatus(0)
	near.WriteFile("../key", "\uFEFF"+key+"\r\n")
	near.Shell("SSL_CERT_FILE=/dev/null paddock host add web " + url + " --ca " + near.Lab().CAFile() + " <../key; paddock --host web apply --yes")
	wantText(t, near.ReadFile("file"), "4\n")
	if info, err := os.Stat(near.PaddockHome + "/hosts.json"); err != nil || info.Mode().Perm() != 0o600 || strings.Contains(near.Must("host", "ls", "--json"), key) {
		t.Errorf("the key is not kept private: %v", err)
	}
	id := strings.TrimSpace(near.Must("--host", "web", "create"))
	attached := near.Command("--host", "web", "exec", id, "--", "sh", "-c", "echo in; cat").Start()
	attached.Expect("in")
	var revoked []api.Key
	far.Run("key", "revoke", "--json", key).WantStatus(0).JSON(&revoked)
	attached.Wait().WantStatus(125).WantInStderr("revoked")
	if log := far.Must("audit", "--json"); !regexp.MustCompile(`"key": ?"`+revoked[0].ID).MatchString(log) || strings.Contains(log, key) {
		t.Errorf("the audit log is %s", log)
	}
	far.Must("rm", id)
}

func moveBetween(t *testing.T, near, far *Env, plain *cable) {
	t.Log("moving")
	near.Environ = append(near.Environ, "PADDOCK_KEY="+strings.TrimSpace(far.Must("key", "create", "--operator")))
	near.Must("host", "add", "clear", "http://127.0.0.1:7300")
	near.importImage("app", v1.Config{}, appLayers(t)[0])
	near.Shell("echo hush-value | paddock secret set TOKEN --host api.example.test")
	id := near.Create("--name", "box", "--image", "app", "--workspace", ".", "--secret", "TOKEN", "--allow", "docs.example.test", "--idle", "0")
	inBox(near, "echo 5 >file; head -c 3000000 /dev/urandom >/tmp/big")
	remember(near, "box")

	far.Create("--name", "box")
	pid := near.Inspect("box").PID
	near.Run("move", "box", "--to", "far").WantStatus(1).WantInStderr("already a sandbox named", "--name")
	near.Run("move", "box", "--to", "local").WantStatus(1).WantInStderr("the host that it is on")
	if near.Inspect("box").PID != pid {
		t.Error("a move that was refused disturbed the sandbox")
	}
	far.Must("rm", "box")
	leaked := plain.cutAt("hush-value", func() {})
	near.Run("move", "box", "--to", "clear").WantStatus(0).WantInStderr("secret TOKEN stayed behind")
	wantStateOf(t, far, id, api.Running)
	if traces := near.Traces(id); len(traces) > 0 || leaked.Load() {
		t.Errorf("left behind: %v; the secret travelled: %v", traces, leaked.Load())
	}
	far.Run("inspect", "box").WantInStdout("docs.example.test")
	near.Run("--host", "far", "diff").WantInStdout("-4\n+5\n")
	near.Must("--host", "far", "move", "box", "--to", "local")

	// Each step kills something at one point of a move. The count shows that only one copy has ever run.
	other := map[string]string{"local": "clear", "clear": "local"}
	at, count := "local", 41
	for _, step := range []struct {
		cutAt, kill string
		moves       bool
	}{
		{"", "command", false}, {"", "cable", false}, {"", "source", false}, {"201 Created", "command", false},
		{"/move/settle", "command", true}, // the source has given it up, and the target has not been told
		{"/move/decision", "command", false},
		{"/move/settle", "command", true}, // the target has it, and the source has not been told
		{"/move/settle", "cable", true},
	} {
		var daemon api.DaemonStatus
		near.Run("daemon", "status", "--json").JSON(&daemon)
		victim := make(chan int, 1)
		fired := plain.cutAt(step.cutAt, func() {
			if pid := <-victim; pid != 0 {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
		})
		moving := near.Command("--host", at, "move", "box", "--to", other[at]).Start()
		victim <- map[string]int{"command": moving.PID(), "source": daemon.PID}[step.kill]
		if result := moving.Wait(); !fired.Load() || step.kill == "cable" && (result.Status == 0) != step.moves {
			t.Fatalf("%v: %s", step, result)
		}
		WaitFor(t, "the move to be settled, with no command", func() bool {
			notes, _ := filepath.Glob(near.PaddockHome + "/moves/*.json")
			return len(notes) == 0
		})
		if step.moves {
			at = other[at]
			wantStateOf(t, map[string]*Env{"local": near, "clear": far}[at], id, api.Running)
		}
		count++
		recall(near, "box", "--host", at).WantStdout(strconv.Itoa(count) + "\n")
		near.Run("--host", other[at], "exec", "box", "--", "true").WantStatus(125)
	}
	near.Must("--host", at, "apply", "--yes", "box")
	wantText(t, near.ReadFile("file"), "5\n")

	near.Shell("mkdir -p ~/.local/bin; cp /bin/dash ~/.local/bin/only-here")
	near.Environ = append(near.Environ, "PATH="+near.Home+"/.local/bin:"+near.Path("../bin")+":"+near.bin+":"+systemPath)
	near.Create("--name", "native")
	near.Must("exec", "--detach", "native", "--", "only-here", "-c", "echo up; sleep 1000; true")
	WaitFor(t, "the program", func() bool { return near.Must("logs", "native") == "up\n" })
	near.Run("move", "native", "--to", "far").WantStatus(1).WantInStderr("only-here", "--files-only")
	near.Run("ps", "native").WantInStdout("only-here")
	far.Run("inspect", "native").WantStatus(1)
	near.Must("rm", "native")

	near.WriteFile("../lent/note", "")
	bound := near.Create("--share", "../lent")
	near.Must("exec", bound, "--", "touch", "/tmp/kept")
	near.Run("move", bound, "--to", "far").WantStatus(1).WantInStderr("shares", "--files-only")
	near.Must("move", bound, "--to", "far", "--files-only", "--name", "freed")
	far.Must("exec", "freed", "--", "sh", "-c", "[ -e /tmp/kept ] && [ ! -e "+near.Path("../lent/note")+" ]")
	near.Run("ls", "--json").WantStdout("[]\n")
}
