//go:build linux

package e2e

import (
	"bytes"
	"io"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

// execScript prepares a shell script to run in a sandbox.
func execScript(e *Env, id, script string, flags ...string) *Command {
	return e.Command(append(append([]string{"exec"}, flags...), id, "--", "sh", "-c", script)...)
}

func seededBytes(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(data)
	return data
}

func TestExecStatuses(t *testing.T) {
	e := New(t)
	id := e.Create()
	execScript(e, id, "echo out; echo err >/dev/stderr; exit 42").Run().WantStatus(42).WantStdout("out\n").WantInStderr("err\n")
	execScript(e, id, "kill -KILL $$").Run().WantStatus(137)
	e.Run("exec", id, "--", "no-such-program").WantStatus(127).WantInStderr("no-such-program: command not found")
	e.Run("exec", "--detach", id, "--", "no-such-program").WantStatus(127).WantStdout("")
	e.Run("exec", id, "--", "/etc/passwd").WantStatus(126).WantInStderr("permission denied")
	e.Run("exec", "--workdir", "/missing", id, "--", "true").WantStatus(125).WantInStderr("/missing")
	e.Must("exec", "--user", "root", id, "--", "mkdir", "-m", "700", "/locked")
	e.Run("exec", "--workdir", "/locked", id, "--", "true").WantStatus(125).WantInStderr("/locked", "permission denied")
	e.Run("exec", "--user", "stranger", id, "--", "true").WantStatus(125).WantInStderr("stranger")
	e.Run("exec", "--timeout", "soon", id, "--", "true").WantStatus(125).WantInStderr("--timeout")
	e.Run("exec", "no-such-sandbox", "--", "true").WantStatus(125).WantInStderr("no-such-sandbox")
	e.Run("exec", id).WantStatus(125).WantInStderr("Usage")
}

func TestExecUserFolderAndEnvironment(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		id := e.Create("-e", "LC_TIME=C", "-e", "KEPT=1")
		const who = `echo $(id -un) $USER $HOME $PWD`
		execScript(e, id, who).Run().WantStdout("user user /home/user /home/user\n")
		execScript(e, id, who, "--user", "0", "--workdir", "/tmp").Run().WantStdout("root root /root /tmp\n")
		e.Run("exec", id, "-u", "4242:4243", "id", "-G").WantStdout("4243\n")
		e.Run("exec", id, "--", "sudo", "-n", "id", "-u").WantStatus(0).WantStdout("0\n")

		command := execScript(e, id, `echo $KEPT $SET $PASSED $LANG $LC_TIME "[$CANARY$LC_CANARY]"`, "-e", "SET=a=b", "-e", "PASSED")
		command.Env = []string{"PASSED=yes", "CANARY=x", "LC_CANARY=x", "LC_TIME=POSIX"}
		command.Run().WantStdout("1 a=b yes C.UTF-8 C []\n")
	})
}

func TestExecStreams(t *testing.T) {
	e := New(t)
	id := e.Create()
	t.Run("bytes are exact", func(t *testing.T) {
		input := append([]byte("\n\na\r\n\r\n"), seededBytes(8<<20)...)
		command := execScript(e, id, "tee /dev/stderr")
		command.Stdin = bytes.NewReader(input)
		if result := command.Run(); result.Stdout != string(input) || result.Stderr != string(input) {
			t.Errorf("got %d and %d of %d bytes, status %d", len(result.Stdout), len(result.Stderr), len(input), result.Status)
		}
	})
	t.Run("a character may be cut in two", func(*testing.T) {
		execScript(e, id, `printf '\360\237'; sleep .1; printf '\230\200'; yes 漢字 | head -n 150000`).Run().
			WantStdout("😀" + strings.Repeat("漢字\n", 150000))
	})
	t.Run("lines return while input is open", func(*testing.T) {
		for _, terminal := range []string{"-T", "-t"} {
			p := execScript(e, id, `while read -r line; do echo "got $line"; done`, terminal).Start()
			for _, line := range []string{"one", "two"} {
				p.Send(line + "\n")
				p.Expect("got " + line)
			}
			p.Stdin.Close()
			p.Wait().WantStatus(0)
		}
	})
	t.Run("no input is an end of input", func(*testing.T) {
		e.HostCommand("sh", "-ec", `for flag in -T -t; do paddock exec $flag $0 -- cat </dev/null; done`, id).Run().WantStatus(0)
	})
	t.Run("a background child does not hold the command", func(*testing.T) {
		execScript(e, id, "sleep 300 & echo word").Run().WantStatus(0).WantStdout("word\n")
	})
	t.Run("closed pipes", func(*testing.T) {
		e.HostCommand("bash", "-c", `paddock exec $0 -- yes | head -1; echo ${PIPESTATUS[0]}; yes | paddock exec $0 -- head -1`, id).
			Run().WantStatus(0).WantStdout("y\n141\ny\n")
		e.HostCommand("sh", "-c", `paddock exec $0 -- echo lost >/dev/full`, id).Run().WantStatus(125).WantInStderr("no space")
	})
}

func TestExecSignalsReachTheCommand(t *testing.T) {
	e := New(t)
	id := e.Create()
	p := execScript(e, id, `trap 'echo caught; exit 3' TERM; echo ready; sleep 300 & wait`).Start()
	p.Expect("ready")
	p.Signal(syscall.SIGTERM)
	p.Wait().WantStatus(3).WantStdout("ready\ncaught\n")

	p = execScript(e, id, `echo ready; exec sleep 300`).Start()
	p.Expect("ready")
	e.Must("stop", id)
	p.Wait().WantStatus(143).WantInStderr("stopped")
	if state := e.Inspect(id).State; state != api.Stopped {
		t.Errorf("the sandbox is %s", state)
	}
}

func TestTimeoutEndsTheWholeTree(t *testing.T) {
	e := New(t)
	id := e.Create()
	// The server leaves its session and its parent, and ignores SIGTERM.
	const server = `trap '' TERM; (setsid python3 -c "
import socket, time
s = socket.create_server(('127.0.0.1', 8123)); print('listening', flush=True); time.sleep(300)" &); sleep 300`
	const bind = `python3 -c "import socket; socket.create_server(('127.0.0.1', 8123))"`

	process := strings.TrimSpace(execScript(e, id, server, "--detach").Run().WantStatus(0).Stdout)
	WaitFor(t, "the server", func() bool { return strings.Contains(e.Must("logs", id, process), "listening") })
	execScript(e, id, bind).Run().WantStatus(1)
	e.Must("kill", id, process)
	execScript(e, id, bind).Run().WantStatus(0)

	execScript(e, id, server, "--timeout", "2s").Run().WantStatus(124).WantInStderr("timed out after 2s")
	execScript(e, id, bind+` && ! pgrep -x 'sleep|python3'`).Run().WantStatus(0)
}

func TestAgentIsOutOfTheGuestsReach(t *testing.T) {
	e := New(t)
	id := e.Create()
	execScript(e, id, `for s in TERM INT QUIT SEGV STOP KILL; do kill -$s 1; done; true`, "--user", "root").Run().WantStatus(0)
	// A request without the token would be answered with an error. From inside there is no answer at all.
	e.Run("exec", id, "--", "python3", "-c", `
import socket
for address in '127.0.0.1', '198.18.0.2':
    s = socket.create_connection((address, 1023))
    try:
        s.sendall(b'\1\0\0\0\2{}')
        print(s.recv(100))
    except OSError:
        print(b'')`).WantStatus(0).WantStdout("b''\nb''\n")

	execScript(e, id, `(true &); (true &)`).Run().WantStatus(0)
	WaitFor(t, "orphans to be reaped", func() bool { return !strings.Contains(e.Must("exec", id, "--", "ps", "-eo", "stat"), "Z") })
}

func TestCommandOutlivesTheDaemon(t *testing.T) {
	e := New(t)
	id := e.Create()
	input := seededBytes(12 << 20)
	// Output that is not read keeps data in flight both ways whenever the daemon dies.
	output, stdout := io.Pipe()
	defer output.Close()
	command := e.Command("exec", id, "--", "cat")
	command.Stdin, command.Stdout = bytes.NewReader(input), stdout
	p := command.Start()
	go func() {
		eventually(patience, p.Ended)
		stdout.Close()
	}()
	var got bytes.Buffer
	for range 3 {
		if _, err := io.CopyN(&got, output, 3<<20); err != nil {
			t.Fatalf("the output ended after %d bytes: %s", got.Len(), p.Stderr())
		}
		var daemon api.DaemonStatus
		e.Run("daemon", "status", "--json").WantStatus(0).JSON(&daemon)
		e.must(syscall.Kill(daemon.PID, syscall.SIGKILL))
	}
	_, _ = io.Copy(&got, output)
	p.Wait().WantStatus(0)
	if !bytes.Equal(got.Bytes(), input) {
		t.Errorf("the output, of %d bytes, is not the input, of %d", got.Len(), len(input))
	}
}

func TestCrashIsReportedToTheCommand(t *testing.T) {
	e := New(t)
	id := e.Create()
	p := execScript(e, id, "echo ready; sleep 300").Start()
	p.Expect("ready")
	e.must(syscall.Kill(e.Inspect(id).PID, syscall.SIGKILL))
	p.Wait().WantStatus(125).WantInStderr("crashed")
}

func TestDetachedProcesses(t *testing.T) {
	e := New(t)
	id := e.Create()
	e.Run("logs", id).WantStatus(1).WantInStderr("no detached process")
	process := strings.TrimSpace(execScript(e, id, `echo early; echo err >&2; read x; echo "late $x"; exit 5`, "-d", "-i").Run().Stdout)
	follower := e.Command("logs", "-f", id).Start()
	follower.Expect("early")
	follower.Expect("err")
	e.Run("logs", id, process).WantStatus(0).WantStdout("early\n").WantInStderr("err\n")
	e.Run("ps", id).WantInStdout(process, "running")

	attach := e.Command("attach", id, process)
	attach.Stdin = strings.NewReader("input\n")
	attach.Run().WantStatus(5).WantStdout("early\nlate input\n")
	follower.Wait().WantStatus(0).WantStdout("early\nlate input\n")
	var processes []api.Process
	e.Run("ps", "--json", id).JSON(&processes)
	if len(processes) != 1 || processes[0].Exit == nil || processes[0].Exit.Status != 5 {
		t.Errorf("got %+v", processes)
	}

	e.Must("exec", "-d", id, "--", "seq", "500000")
	e.Must("logs", "-f", id)
	e.Run("logs", id).WantInStdout("\n500000\n").WantInStderr("dropped")

	process = strings.TrimSpace(e.Must("exec", "-d", id, "--", "sleep", "300"))
	e.Run("kill", "-s", "NOPE", id, process).WantStatus(1).WantInStderr("not a signal")
	e.Must("kill", "-s", "usr1", id, process)
	e.Run("attach", id, process).WantStatus(138)
	e.Run("kill", id, "nothing").WantStatus(1).WantInStderr("paddock ps")
}
