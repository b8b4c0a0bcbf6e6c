//go:build linux

package e2e

import (
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

// Firing times are tested in package schedule, with a clock of its own.
func TestSchedule(t *testing.T) {
	e := NewOrdinary(t)
	e.Create("--name", "box")
	add := func(args ...string) Result { return e.Run(append([]string{"schedule", "add"}, args...)...) }
	add("box", "0", "9", "*", "*", "*", "--", "true").WantStatus(2).WantInStderr("in quotes")
	add("box", "0 0 30 2 *", "--", "true").WantStatus(1).WantInStderr("never comes")
	add("--tz", "Paris", "box", "@daily", "--", "true").WantStatus(1).WantInStderr("Europe/Paris")
	add("--missed", "all", "box", "@daily", "--", "true").WantStatus(1).WantInStderr("once or skip")
	add("nobox", "@daily", "--", "true").WantStatus(1).WantInStderr("no sandbox")

	const rarely = "0 0 29 2 *"
	add("--name", "job", "--tz", "Asia/Tokyo", "-e", "WORD=private", "box", rarely, "--", "sh", "-c",
		`echo "$WORD"; echo >>starts; while [ -e hold ]; do sleep 0.05; done; [ ! -e fail ]`).
		WantStatus(0).WantInStderr("-02-29 00:00 JST", "daemon is running")
	add("--name", "job", "box", rarely, "--", "true").WantStatus(1).WantInStderr("already")
	add("--name", "slow", "--timeout", "100ms", "box", rarely, "--", "sleep", "600").WantStatus(0)
	if listed := e.Must("schedule", "ls", "--json", "box"); strings.Contains(listed, "private") || !strings.Contains(listed, "Asia/Tokyo") {
		t.Errorf("listed %s", listed)
	}
	e.Run("__complete", "schedule", "logs", "j").WantInStdout("job")
	e.Run("schedule", "logs", "job").WantStatus(1).WantInStderr("not run yet")

	e.Must("stop", "box")
	e.Run("schedule", "run", "job").WantStatus(0).WantStdout("private\n")
	e.Run("schedule", "run", "slow").WantStatus(1).WantInStderr("timed out")

	// A run goes on through the daemon's death, and the next daemon has its result.
	inBox(e, "touch hold fail")
	e.Run("schedule", "run", "--detach", "job").WantStdout("2\n")
	WaitFor(t, "the run's output", func() bool { return e.Must("schedule", "logs", "job") == "private\n" })
	crashDaemon(t, e)
	e.Run("schedule", "run", "job").WantStatus(1).WantInStderr("has not ended")
	wantText(t, inBox(e, "rm hold; wc -l <starts"), "2\n")
	WaitFor(t, "the result", func() bool { return strings.Contains(e.Must("schedule", "results", "job"), "failed (1)") })
	e.Run("schedule", "logs", "job", "2").WantStdout("private\n")

	e.Run("schedule", "rm", "nothing", "slow").WantStatus(1).WantInStderr(`no schedule "nothing"`)
	var left []api.Schedule
	if e.Run("schedule", "ls", "--json").JSON(&left); len(left) != 1 || left[0].LastRun.State != api.RunFailed {
		t.Errorf("left %+v", left)
	}
	e.Must("rm", "box")
	e.Run("schedule", "ls", "--json").WantStdout("[]\n")
}

func TestScheduleAndPause(t *testing.T) {
	e := New(t)
	e.Create("--name", "box")
	e.Must("schedule", "add", "--name", "job", "box", "0 0 29 2 *", "--", "sh", "-c", "echo in; until [ -e go ]; do sleep 0.05; done; echo out")
	e.Run("schedule", "ls", "--json", strings.TrimSpace(e.Must("fork", "box"))).WantStdout("[]\n")
	e.Must("pause", "box")
	e.Must("schedule", "run", "--detach", "job")
	WaitFor(t, "the run to wake it", func() bool { return e.Must("schedule", "logs", "job") == "in\n" })
	e.Must("pause", "box")
	e.Run("schedule", "results", "job").WantInStdout("running")
	if state := e.Inspect("box").State; state != api.Paused {
		t.Errorf("the run undid the pause: it is %s", state)
	}
	inBox(e, "touch go")
	WaitFor(t, "the result", func() bool { return strings.Contains(e.Must("schedule", "results", "job"), "succeeded") })
	e.Run("schedule", "logs", "job").WantStdout("in\nout\n")
}
