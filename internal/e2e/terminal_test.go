//go:build linux

package e2e

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func terminalIsRaw(e *Env, p *Process) bool {
	settings, err := unix.IoctlGetTermios(int(p.Terminal.Fd()), unix.TCGETS)
	e.must(err)
	return settings.Lflag&unix.ICANON == 0
}

func TestShellHasARealTerminal(t *testing.T) {
	e := New(t)
	id := e.Create()
	p := e.Command("shell", "-e", "PROMPT_COMMAND=PS1='prompt$?> '", id).StartPTY()
	p.Expect("prompt0> ")
	if !terminalIsRaw(e, p) {
		t.Error("the terminal is not raw")
	}
	p.Send("stty size; echo $TERM-$((6*7)) >/dev/tty\r")
	p.Expect("24 80")
	p.Expect("xterm-42")

	p.Send(`sh -c 'trap "stty size" WINCH; echo wait$((1+1)); while :; do sleep .05; done'` + "\r")
	p.Expect("wait2")
	p.Resize(31, 97)
	p.Expect("31 97")
	p.Send("\x03")
	p.Expect("prompt130> ")

	p.Send("sh -c 'echo wait$((1+2)); exec sleep 300'\r")
	p.Expect("wait3")
	p.Send("\x1a")
	p.Expect("Stopped")
	p.Send("kill -9 %1; wait; vim -u NONE /tmp/note\r")
	p.Expect(`"/tmp/note"`)
	p.Send("ihello\x1b:wq\r")
	WaitFor(t, "vim to save", func() bool { return e.Run("exec", id, "--", "cat", "/tmp/note").Stdout == "hello\n" })
	p.Send("exit 7\r")
	p.Wait().WantStatus(7)
	if terminalIsRaw(e, p) {
		t.Error("the terminal was left raw")
	}
}

func TestTerminalFollowsRedirections(t *testing.T) {
	e := New(t)
	id := e.Create()
	const probe = `for fd in 0 1 2; do if [ -t $fd ]; then printf t; else printf -- -; fi; done; echo`
	e.HostCommand("sh", "-c", `probe() { paddock exec $3 $1 -- sh -c "$2"; }
		probe $0 "$1"; probe $0 "$1" 2>/dev/null; probe $0 "$1" | cat; probe $0 "$1" -T`, id, probe).
		StartPTY().Wait().WantStatus(0).WantStdout("ttt\r\ntt-\r\n---\r\n---\r\n")

	p := execScript(e, id, `printf '\033[?25l'; sleep 300`, "--timeout", "300ms").StartPTY()
	p.Wait().WantStatus(124).WantInStdout("\x1b[?25h", "timed out")
	if terminalIsRaw(e, p) {
		t.Error("the terminal was left raw")
	}
}

func TestAttachAndDetachOnATerminal(t *testing.T) {
	e := New(t)
	id := e.Create()
	process := strings.TrimSpace(execScript(e, id, `echo ready; while read x; do echo "got $x"; done`, "-d", "-t").Run().Stdout)
	p := e.Command("attach", id).StartPTY()
	p.Expect("ready")
	p.Send("one\r")
	p.Expect("got one")
	p.Send("\x1c")
	p.Wait().WantStatus(0).WantInStdout("goes on")

	p = e.Command("attach", id, process).StartPTY()
	p.Expect("got one")
	p.Send("\x03")
	p.Wait().WantStatus(130)
}
