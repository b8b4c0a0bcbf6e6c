//go:build linux

package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
)

type raceEntry struct {
	Index      int
	ID, Result string
	Kept       bool
	Diff       struct{ Files int }
	Command    struct{ Process, Output string }
}

func TestRace(t *testing.T) {
	e := NewOrdinary(t)
	e.WriteFile("answer", "wrong\n")
	e.Create("--name", "box", "--workspace", ".")
	wantSandboxes := func(count int) {
		t.Helper()
		if got := e.Sandboxes(); len(got) != count {
			t.Fatalf("want %d sandboxes, got %+v", count, got)
		}
	}
	var entries []raceEntry
	e.Run("race", "box", "--json", "-n", "4", "--check", "grep right answer", "--", "sh", "-c", `
		echo "$PADDOCK_RACE_INDEX of $PADDOCK_RACE_COUNT"
		case $PADDOCK_RACE_INDEX in
		1) exit 3;;
		2) echo nearly >answer;;
		3) echo right >answer; seq 50 >clutter;;
		4) echo right >answer;;
		esac`).WantStatus(0).JSON(&entries)
	ranking := ""
	for _, entry := range entries {
		ranking += fmt.Sprintf("%d %s %d, ", entry.Index, entry.Result, entry.Diff.Files)
	}
	wantText(t, ranking, "4 passed 1, 3 passed 2, 2 check_failed 1, 1 failed 0, ")
	wantText(t, e.Must("logs", entries[3].ID, entries[3].Command.Process), "1 of 4\n")
	wantText(t, inBox(e, "cat answer"), "wrong\n")
	e.Must("apply", "--yes", entries[0].ID)
	wantText(t, e.ReadFile("answer"), "right\n")
	e.Must("rm", "--force", entries[1].ID, entries[2].ID, entries[3].ID)

	// The winner can be raced in its turn, and its old processes are not taken for the new.
	table := e.Run("race", entries[0].ID, "-n", "2", "--keep", "best", "--", "sh", "-c",
		`[ $PADDOCK_RACE_INDEX = 2 ] || { printf '\033[2Jboo'; exit 1; }; echo more >>answer`).
		WantStatus(0).WantInStdout("1 file +", "(removed)", `\x1b[2Jboo`).WantInStderr("copy 2 is the best", "paddock apply")
	if strings.Contains(table.Stdout+table.Stderr, "\x1b") {
		t.Errorf("an escape got through: %s", table)
	}
	wantSandboxes(3)

	e.Run("race", "box", "-n", "1", "--keep", "passed", "--timeout", "300ms", "--", "sleep", "600").WantStatus(1).WantInStdout("timed out")
	e.Run("race", "box", "-n", "0", "--", "true").WantStatus(2)
	e.Run("race", "box", "true").WantStatus(2).WantInStderr("--")
	wantSandboxes(3)

	p := e.Command("race", "box", "-n", "2", "--", "sleep", "600").Start()
	WaitFor(t, "a copy", func() bool { return len(e.Sandboxes()) > 3 })
	p.Signal(syscall.SIGINT)
	p.Wait().WantStatus(130).WantInStderr("have been removed")
	wantSandboxes(3)
}
