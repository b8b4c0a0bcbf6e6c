//go:build linux

package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

// wantStates checks the state of every sandbox there is, newest first.
func wantStates(t *testing.T, e *Env, want ...api.State) []api.Sandbox {
	t.Helper()
	sandboxes := e.Sandboxes()
	if len(sandboxes) != len(want) {
		t.Fatalf("sandboxes = %+v, want states %v", sandboxes, want)
	}
	for i, sandbox := range sandboxes {
		if sandbox.State != want[i] {
			t.Fatalf("sandbox %d is %s, want %s", i, sandbox.State, want[i])
		}
	}
	return sandboxes
}

func TestRunKeepsASandboxOnlyIfItHoldsWork(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		e.WriteFile("a.txt", "one\n")
		e.Run("run", "--", "sh", "-c", "pwd; cat a.txt; echo err >&2; exit 3").
			WantStatus(3).WantStdout("/workspace\none\n").WantInStderr("err\n")
		e.Run("run", "--rm", "--", "touch", "discarded").WantStatus(0)
		e.Run("run", "--", "no-such-program").WantStatus(127).WantInStderr("no-such-program")
		e.Run("run", "--", "./a.txt").WantStatus(126)
		e.Run("run", "--", "sh", "-c", "kill -TERM $$").WantStatus(143)
		wantStates(t, e)

		result := e.Run("run", "sh", "-c", "echo two >> a.txt; exit 1").WantStatus(1).WantStdout("")
		id := wantStates(t, e, api.Stopped)[0].ID
		result.WantInStderr("a.txt", "paddock apply "+id)
		if got := e.ReadFile("a.txt"); got != "one\n" {
			t.Errorf("the project changed: %q", got)
		}
		e.Run("rm", id).WantStatus(1).WantInStderr("--force")
		e.Run("diff").WantInStdout("+two")
	})
}

func TestRunLeavesANamedOrDetachedSandboxRunning(t *testing.T) {
	e := NewOrdinary(t)
	e.Must("run", "--name", "dev", "--", "true")
	e.Run("run", "--name", "dev", "--", "echo", "ran").WantStatus(125).WantStdout("").WantInStderr("dev")
	e.Run("run", "--detach", "--", "no-such-program").WantStatus(127).WantStdout("")
	wantStates(t, e, api.Running)

	id := strings.TrimSpace(e.Must("run", "--detach", "--", "sh", "-c", "touch started; exec sleep 1000"))
	wantStates(t, e, api.Running, api.Running)
	WaitFor(t, "the detached command", func() bool { return e.Run("exec", id, "--", "test", "-e", "started").Status == 0 })
}

func TestRunTimeoutKeepsTheWork(t *testing.T) {
	e := NewOrdinary(t)
	e.Run("run", "--timeout", "8s", "--", "sh", "-c", "echo saved > work.txt; sleep 1000").WantStatus(124)
	if sandbox := wantStates(t, e, api.Stopped)[0]; sandbox.Limits.TimeoutMS != 0 {
		t.Errorf("the command's timeout stuck to the sandbox: %+v", sandbox.Limits)
	}
	e.Run("diff").WantInStdout("+saved")
}

func TestRunTimeoutHoldsWhenTheGuestDoesNotKeepIt(t *testing.T) {
	e := NewOrdinary(t)
	run := e.Command("run", "--timeout", "8s", "--", "sh", "-c", "echo saved > work.txt; echo ready; sleep 1000").Start()
	run.Expect("ready")
	e.must(syscall.Kill(e.Sandboxes()[0].PID, syscall.SIGSTOP))
	run.Wait().WantStatus(124)
	wantStates(t, e, api.Stopped)
	e.Run("diff").WantInStdout("+saved")
}

func TestRunKeepsTheWorkWhenTheKernelDies(t *testing.T) {
	e := NewOrdinary(t)
	run := e.Command("run", "--", "sh", "-c", "echo saved > work.txt; echo ready; sleep 1000").Start()
	run.Expect("ready")
	e.must(syscall.Kill(e.Sandboxes()[0].PID, syscall.SIGKILL))
	run.Wait().WantStatus(125).WantInStderr("work.txt")
	e.Run("diff").WantInStdout("+saved")
}

func TestRunContinue(t *testing.T) {
	e := NewOrdinary(t)
	e.WriteFile("host.txt", "old\n")
	e.Run("run", "--continue", "--", "true").WantStatus(125).WantInStderr("no sandbox")
	e.Must("run", "--", "sh", "-c", "echo guest > guest.txt; echo home > ~/note")
	e.WriteFile("host.txt", "newer\n")
	e.Run("run", "--continue", "-e", "A=b", "--", "sh", "-c", "cat guest.txt ~/note host.txt; echo $A").
		WantStatus(0).WantStdout("guest\nhome\nnewer\nb\n")
	e.Must("apply", "--yes")
	e.Run("run", "--continue", "--", "cat", "/home/user/note").WantStdout("home\n")
	wantStates(t, e, api.Stopped)
}

func TestRunFlags(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		e.WriteFile("../vars.env", "\uFEFFexport FILE=\"a b\"\r\nBOTH=file\r\n")
		e.WriteFile("../other/only.txt", "other\n")
		e.WriteFile("../shown/in.txt", "in\n")
		e.WriteFile("../written/.keep", "")
		e.Environ = append(e.Environ, "PASSED=passed", "CANARY=canary")
		script := `echo "$FILE|$BOTH|$PASSED|$CANARY"; id -u; pwd; ls /workspace
			cat "$0/shown/in.txt"; touch "$0/shown/no" 2>/dev/null; echo out > "$0/written/out.txt"`
		e.Run("run", "--env-file", "../vars.env", "-e", "BOTH=flag", "-e", "PASSED", "--user", "root", "--workdir", "/tmp",
			"--workspace", "../other", "--share", "../shown", "--share", "../written:rw", "--", "sh", "-c", script, e.Root).
			WantStatus(0).WantStdout("a b|flag|passed|\n0\n/tmp\nonly.txt\nin\n")
		if e.ReadFile("../written/out.txt") != "out\n" || e.Exists("../shown/no") {
			t.Error("only the :rw share should have been written")
		}

		e.WriteFile("here.txt", "")
		e.Run("run", "--no-workspace", "--", "ls", "-A", "/workspace").WantStatus(0).WantStdout("")
		result := e.Run("run", "--json", "--mount", "--", "sh", "-c", "echo live > here.txt; echo out; exit 4").WantStdout("out\n")
		var report struct {
			Status int
			Kept   bool
		}
		e.must(json.Unmarshal([]byte(result.Stderr[strings.LastIndexByte(result.Stderr, '{'):]), &report))
		if report.Status != 4 || report.Kept || e.ReadFile("here.txt") != "live\n" {
			t.Errorf("after --mount: %+v, %q", report, e.ReadFile("here.txt"))
		}
		wantStates(t, e)
	})
}

func TestRunFailsWith125AndRunsNothing(t *testing.T) {
	e := NewOrdinary(t)
	e.must(os.Symlink(e.PaddockHome, e.Path("../link")))
	for flags, cause := range map[string]string{
		"--memroy 1G":                   "Did you mean --memory?",
		"--memory 512":                  "did you mean 512M",
		"--cpus 4000":                   "--cpus",
		"--isolation gvsior":            `did you mean "gvisor"`,
		"--image no-such-image":         "no-such-image",
		"--name not/valid":              "not/valid",
		"--env-file missing.env":        "missing.env",
		"--workspace missing":           "missing",
		"--no-workspace --include x":    "no workspace",
		"--mount ro":                    "--mount=ro",
		"--rm --detach":                 "together",
		"--continue --memory 1G":        "exists already",
		"--share missing":               "does not exist",
		"--share " + e.PaddockHome:      "Paddock's own state",
		"--share " + e.Root + ":rw":     "Paddock's own state",
		"--share ../link":               "Paddock's own state",
		"--mount --workspace " + e.Root: "holds a home folder",
	} {
		args := append(strings.Fields("run "+flags), "--", "echo", "ran")
		e.Run(args...).WantStatus(125).WantStdout("").WantInStderr(cause)
	}
	e.Run("run").WantStatus(125).WantInStderr("needs a command")
	wantStates(t, e)
	e.Run("run", "--", "echo", "ran").WantStatus(0).WantStdout("ran\n")
}

// withoutUserNamespaces runs paddock as on a machine that has them switched
// off. The limit set is that of a namespace made for the purpose, not the host's.
func withoutUserNamespaces(e *Env, args ...string) Result {
	const script = `echo 0 > /proc/sys/user/max_user_namespaces; exec paddock "$@"`
	return e.HostCommand("unshare", append([]string{"--map-root-user", "sh", "-ec", script, "sh"}, args...)...).Run()
}

func TestASandboxThatCannotStartGivesTheCauseAndTheFix(t *testing.T) {
	e := NewOrdinary(t)
	withoutUserNamespaces(e, "run", "--mount", "--", "touch", "ran").
		WantStatus(125).WantInStderr("did not start", "max_user_namespaces")
	withoutUserNamespaces(e, "doctor").WantStatus(1).WantInStdout("fail", "max_user_namespaces")
	if e.Exists("ran") {
		t.Error("the command ran")
	}
	wantStates(t, e)

	e.Must("daemon", "stop")
	e.Must("run", "--mount", "--", "touch", "ran")
	if !e.Exists("ran") {
		t.Error("the control did not run")
	}
}

func TestInterruptedCreateLeavesNothing(t *testing.T) {
	e := NewOrdinary(t)
	e.Must("ls")
	sandboxFolders := func() []string {
		folders, err := filepath.Glob(filepath.Join(e.PaddockHome, "sandboxes", "*"))
		e.must(err)
		return folders
	}
	// The signal has to arrive while the daemon is at work, which a busy machine can miss.
	WaitFor(t, "a create to be interrupted", func() bool {
		create := e.Command("create").Start()
		WaitFor(t, "the sandbox's folder", func() bool { return len(sandboxFolders()) > 0 })
		_ = syscall.Kill(create.PID(), syscall.SIGINT)
		result := create.Wait()
		if result.Status == 0 || result.Status == -1 {
			e.Shell("paddock rm $(paddock ls -q)")
			return false
		}
		result.WantStatus(130).WantStdout("")
		return true
	})
	wantStates(t, e)
	if left := sandboxFolders(); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}
