package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/patch"
)

type raceResult string

const (
	racePassed      raceResult = "passed"
	raceCheckFailed raceResult = "check_failed"
	raceFailed      raceResult = "failed"
	raceTimedOut    raceResult = "timed_out"
	raceError       raceResult = "error" // Paddock could not run it, or measure it

	shownNoteRunes = 60
)

var bestFirst = []raceResult{racePassed, raceCheckFailed, raceFailed, raceTimedOut, raceError}

// raceEntry is what `race --json` says of each copy.
type raceEntry struct {
	Index      int        `json:"index"`
	Sandbox    string     `json:"id"`
	Result     raceResult `json:"result"`
	DurationMS int64      `json:"duration_ms"`
	Diff       *raceDiff  `json:"diff,omitempty"`
	Command    *raceStep  `json:"command,omitempty"`
	Check      *raceStep  `json:"check,omitempty"`
	Error      *api.Error `json:"error,omitempty"`
	Kept       bool       `json:"kept"`
}

type raceStep struct {
	Process string    `json:"process"`
	Exit    *api.Exit `json:"exit,omitempty"`
	Output  api.Text  `json:"output"`
}

type raceDiff struct {
	Files        int `json:"files"`
	LinesAdded   int `json:"lines_added"`
	LinesDeleted int `json:"lines_deleted"`
}

// size orders diffs. An empty one comes last: a copy that did nothing has not won.
func (d *raceDiff) size() []int {
	if d == nil || d.Files == 0 {
		return []int{1}
	}
	return []int{0, d.LinesAdded + d.LinesDeleted, d.Files}
}

func compareEntries(a, b *raceEntry) int {
	return cmp.Or(
		cmp.Compare(slices.Index(bestFirst, a.Result), slices.Index(bestFirst, b.Result)),
		slices.Compare(a.Diff.size(), b.Diff.size()),
		cmp.Compare(a.DurationMS, b.DurationMS),
	)
}

func (e *raceEntry) lastStep() *raceStep { return cmp.Or(e.Check, e.Command) }

func (e *raceEntry) elapsed() string {
	return formatElapsed(time.Duration(e.DurationMS) * time.Millisecond)
}

func (e *raceEntry) describe() string {
	text := strings.ReplaceAll(string(e.Result), "_", " ")
	if e.Result == raceFailed || e.Result == raceCheckFailed {
		text += fmt.Sprintf(" (%d)", e.lastStep().Exit.Status)
	}
	return text
}

// note is why a copy lost, as far as one line can say. It is guest text.
func (e *raceEntry) note() string {
	switch e.Result {
	case racePassed:
		return ""
	case raceError:
		return e.Error.Message
	}
	output := strings.TrimSpace(string(e.lastStep().Output))
	line := []rune(cmp.Or(output[strings.LastIndexAny(output, "\r\n")+1:], e.lastStep().Exit.Reason))
	if len(line) > shownNoteRunes {
		return string(line[:shownNoteRunes-3]) + "..."
	}
	return string(line)
}

func (r *race) printRace(entries []*raceEntry) error {
	if r.json {
		return r.printJSON(entries)
	}
	rows := [][]string{{"COPY", "ID", "RESULT", "TIME", "DIFF", "NOTE"}}
	var kept []string
	for _, e := range entries {
		id, diff := "(removed)", "-"
		if e.Kept {
			id, kept = e.Sandbox, append(kept, e.Sandbox)
		}
		if e.Diff != nil && e.Diff.Files > 0 {
			diff = fmt.Sprintf("%s +%d -%d", patch.Count(e.Diff.Files, "file"), e.Diff.LinesAdded, e.Diff.LinesDeleted)
		}
		rows = append(rows, []string{strconv.Itoa(e.Index), id, e.describe(), e.elapsed(), diff, e.note()})
	}
	err := r.printColumns(rows)
	r.adviseAfterRace(entries[0], kept)
	return err
}

func (r *race) adviseAfterRace(best *raceEntry, kept []string) {
	advise := func(what, format string, args ...any) {
		fmt.Fprintf(r.stderr, "  %-18s paddock %s\n", what, fmt.Sprintf(format, args...))
	}
	if best.Result != racePassed {
		r.sayf("no copy passed")
	} else {
		r.sayf("copy %d is the best", best.Index)
	}
	if len(kept) == 0 {
		return
	}
	advise("Read the output:", "logs %s command-%s", kept[0], r.id)
	if best.Check != nil {
		advise("Read the check's:", "logs %s check-%s", kept[0], r.id)
	}
	losers := "Remove them:"
	if best.Result == racePassed && best.Kept {
		if best.Diff != nil && best.Diff.Files > 0 {
			advise("Take its changes:", "apply %s", best.Sandbox)
		}
		losers, kept = "Remove the others:", kept[1:]
	}
	if len(kept) > 0 {
		advise(losers, "rm --force %s", strings.Join(kept, " "))
	}
}
