//go:build linux

package e2e

import (
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

func TestCopyThereAndBack(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		id := e.Create()
		e.WriteFile("src/big", string(seededBytes(3<<20)))
		e.Shell(`cd src; mkdir empty sub; echo x >"sub/$(printf 'odd\377:name')"; echo y >run; chmod 751 run
			ln -s sub folder-link; ln -s /no/where dangling`)
		e.Must("cp", "src", id+":/tmp")
		e.Run("exec", id, "--", "stat", "-c", "%U %a", "/tmp/src/run").WantStdout("user 751\n")
		e.Must("cp", id+":/tmp/src", "back")
		e.Shell(`list() { (cd $1; find . -printf '%M %p %l\n' | sort); }
			diff -r --no-dereference src back; [ "$(list src)" = "$(list back)" ]`)

		e.Must("cp", "src/run", id+":renamed")
		e.Must("cp", id+":~/renamed", ".")
		e.Shell("cmp renamed src/run; paddock cp " + id + ":/tmp/src/. - | paddock cp - " + id + ":/tmp/piped")
		e.Must("exec", id, "--", "cmp", "/tmp/src/big", "/tmp/piped/big")
	})
}

func TestCopyErrors(t *testing.T) {
	e := New(t)
	id := e.Create("--disk", "16MiB")
	e.WriteFile("f", "small")
	e.WriteFile("huge", string(seededBytes(40<<20)))
	e.Run("cp", "f", "g").WantStatus(2).WantInStderr("ID:PATH")
	e.Run("cp", "missing", id+":").WantStatus(1).WantInStderr("missing: no such file")
	e.Run("cp", id+":/missing", ".").WantStatus(1).WantInStderr("/missing: no such file")
	e.Run("cp", "huge", id+":/etc/").WantStatus(1).WantInStderr("permission denied", "--user root")
	e.Must("cp", "--user", "root", "f", id+":/etc/")

	e.Must("cp", "f", id+":kept")
	e.Run("cp", "huge", id+":kept").WantStatus(1).WantInStderr("no space")
	execScript(e, id, "cat kept; ls -A | grep paddock").Run().WantStdout("small")

	execScript(e, id, "mkdir d; head -c 300000 /dev/zero >d/a; touch d/locked; chmod 0 d/locked").Run().WantStatus(0)
	e.Run("cp", id+":d", ".").WantStatus(1).WantInStderr("d/locked: permission denied")
}

func TestCopyOutDoesNotTrustTheGuest(t *testing.T) {
	e := New(t)
	id := e.Create()
	e.Shell("git init -q; mkdir ../outside")
	execScript(e, id, `mkdir -p d/.git/hooks; touch d/.git/hooks/pre-commit d/setuid; chmod 4755 d/setuid
		ln -s `+e.Root+`/outside d/link; mkdir -p later/link; touch later/link/f`).Run().WantStatus(0)
	e.Run("cp", id+":d/.", ".").WantStatus(0).WantInStderr("--with-git")
	e.Run("cp", id+":later/.", ".").WantStatus(1)
	e.Run("cp", id+":later/link/f", "link").WantStatus(1).WantInStderr("symbolic link")
	e.Shell("[ -x setuid ]; [ ! -u setuid ]; [ ! -e .git/hooks/pre-commit ]; [ ! -e ../outside/f ]")
	e.Must("cp", "--with-git", id+":d", "whole")
	e.Shell("[ -e whole/.git/hooks/pre-commit ]")
}

func TestCopyFromACrashedSandbox(t *testing.T) {
	e := New(t)
	id := e.Create()
	execScript(e, id, "echo saved >work").Run().WantStatus(0)
	e.must(syscall.Kill(e.Inspect(id).PID, syscall.SIGKILL))
	WaitFor(t, "the crash", func() bool { return e.Inspect(id).State == api.Crashed })
	e.Must("cp", id+":work", ".")
	if got, state := e.ReadFile("work"), e.Inspect(id).State; got != "saved\n" || state != api.Crashed {
		t.Errorf("got %q, and the sandbox is %s", got, state)
	}
}
