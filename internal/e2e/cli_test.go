//go:build linux

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

func TestCreateListStopStartRemove(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		e.WriteFile("project.txt", "")
		e.Run("ls", "--json").WantStatus(0).WantStdout("[]\n")
		id := e.Create("--name", "dev", "--cpus", "1", "--memory", "512M", "--disk", "1G", "--pids", "200", "--timeout", "1h", "-e", "A=b")
		want := api.Limits{CPUs: 1, MemoryBytes: 512 << 20, DiskBytes: 1 << 30, Processes: 200, TimeoutMS: 3600_000}
		if s := e.Inspect("dev"); s.ID != id || s.Limits != want || s.Workspace != nil || s.Isolation != "gvisor" || s.Image != "host" {
			t.Errorf("inspect = %+v", s)
		}
		e.Run("ls").WantInStdout("STATE", id, "dev", "running")
		e.Run("ls", "-q").WantStdout(id + "\n")
		e.Run("inspect", id).WantInStdout("512 MiB, enforced by", "Stops")
		e.Run("__complete", "exec", "").WantInStdout("dev\trunning\n")
		e.Run("__complete", "rm", id[:3]).WantInStdout(id + "\t")

		e.Must("exec", "dev", "--", "sh", "-c", "echo $A > ~/kept")
		e.Run("stop", "dev").WantStatus(0).WantStdout("")
		wantStates(t, e, api.Stopped)
		e.Run("start", "--json", "dev").WantStatus(0).WantInStdout(`"state": "running"`)
		e.Run("exec", "dev", "--", "cat", "/home/user/kept").WantStdout("b\n")

		var removals []struct{ Removed bool }
		e.Run("rm", "--json", "missing", "dev").WantStatus(1).WantInStderr("missing").JSON(&removals)
		if len(removals) != 2 || removals[0].Removed || !removals[1].Removed {
			t.Errorf("removals = %+v", removals)
		}
		wantStates(t, e)
		if traces := e.Traces(id); len(traces) > 0 {
			t.Errorf("left behind: %v", traces)
		}
	})
}

func TestUsageErrorsAndTheirStatuses(t *testing.T) {
	e := New(t)
	for _, c := range []struct {
		args   string
		status int
		says   string
	}{
		{"lss", 2, "Did you mean `paddock ls`?"},
		{"rnu --rm -- true", 2, "Did you mean `paddock run`?"},
		{"daemon sotp", 2, "`paddock daemon stop`"},
		{"help nonsense", 2, `no help on "nonsense"`},
		{"help daemon sotp", 2, "`paddock daemon stop --help`"},
		{"completion bsh", 2, "`paddock completion bash`"},
		{"ls --jsno", 2, "Did you mean --json?"},
		{"inspect", 2, "Usage: paddock inspect ID"},
		{"create --memory lots", 2, "such as 512M"},
		{"create --mount", 2, "--workspace DIR"},
		{"exec", 125, "Usage: paddock exec"},
		{"shell --nonsense x", 125, "unknown flag"},
		{"daemon status", 1, "not running"},
	} {
		e.Run(strings.Fields(c.args)...).WantStatus(c.status).WantStdout("").WantInStderr(c.says)
	}
	e.Run().WantStatus(0).WantInStdout("Examples:", "Review the changes:")
	e.Run("run", "--help").WantStatus(0).WantInStdout("--memory SIZE")
	e.Run("help", "run").WantStatus(0).WantInStdout("--memory SIZE")
	e.Run("version", "--json").WantStatus(0).WantInStdout(`"version"`)
	e.Run("completion", "bash").WantStatus(0).WantInStdout("__paddock")
	e.Run("__complete", "stop", "").WantStatus(0)
	e.Run("__complete", "run", "--isolation", "").WantInStdout("gvisor")
	if e.Exists(e.dirs().Log()) {
		t.Error("one of these started a daemon")
	}

	e.Run("inspect", "missing").WantStatus(1).WantInStderr("missing")
	e.Run("exec", "missing", "--", "true").WantStatus(125).WantInStderr("missing")
}

func TestDoctorTriesARealSandbox(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		type check struct{ Name, Status, Fix string }
		var report struct {
			OK          bool
			Checks      []check
			Enforcement api.Enforcement
		}
		result := e.Run("doctor", "--json").WantStatus(0)
		result.JSON(&report)
		for _, name := range []string{"sandbox", "command", "sudo", "workspace", "network", "disk", "removal"} {
			if !slices.Contains(report.Checks, check{Name: name, Status: "ok"}) {
				t.Errorf("%s is not ok:\n%s", name, result)
			}
		}
		unexplained := func(c check) bool { return c.Status != "ok" && c.Fix == "" }
		if !report.OK || report.Enforcement.Memory == "" || slices.ContainsFunc(report.Checks, unexplained) {
			t.Errorf("the report is incomplete:\n%s", result)
		}
		wantStates(t, e)
	})
}
