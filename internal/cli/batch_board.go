package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/paddock-sandbox/paddock/internal/batch"
	"github.com/paddock-sandbox/paddock/internal/termsafe"
)

const barWidth = 20

// board shows a batch: a line for each result and, on a terminal, a bar below them.
type board struct {
	*app
	total, earlier int
	began          time.Time

	mu            sync.Mutex
	showsBar      bool
	running, done int
	counts        map[batch.Outcome]int
}

func (a *app) startBoard(total int, earlier map[string]batch.Outcome) *board {
	b := &board{
		app: a, total: total, earlier: len(earlier), done: len(earlier), began: time.Now(), counts: map[batch.Outcome]int{},
		showsBar: isTerminalFile(a.stderr) && os.Getenv("TERM") != "dumb",
	}
	for _, outcome := range earlier {
		b.counts[outcome]++
	}
	go func() {
		for b.update(func() {}) {
			time.Sleep(time.Second)
		}
	}()
	return b
}

// update runs change with the bar out of the way, and reports whether there is one.
func (b *board) update(change func()) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.showsBar {
		fmt.Fprint(b.stderr, eraseLine)
	}
	if change(); b.showsBar {
		line := []rune(b.bar())
		// A line that wrapped could not be erased.
		if width, _, err := term.GetSize(int(b.stderr.Fd())); err == nil && width > 1 {
			line = line[:min(len(line), width-1)]
		}
		fmt.Fprint(b.stderr, string(line))
	}
	return b.showsBar
}

func (b *board) bar() string {
	filled, elapsed := barWidth*b.done/b.total, time.Since(b.began)
	text := fmt.Sprintf("%s%s %d/%d, %d running", strings.Repeat("█", filled), strings.Repeat("░", barWidth-filled), b.done, b.total, b.running)
	if fresh := b.done - b.earlier; fresh > 0 {
		left := elapsed / time.Duration(fresh) * time.Duration(b.total-b.done)
		return fmt.Sprintf("%s, %s left: %s", text, left.Round(time.Second), b.tally())
	}
	return fmt.Sprintf("%s (%s)", text, elapsed.Truncate(time.Second))
}

func (b *board) tally() string {
	var parts []string
	for _, outcome := range batch.Outcomes {
		if count := b.counts[outcome]; count > 0 || outcome == batch.Passed {
			parts = append(parts, fmt.Sprintf("%d %s", count, strings.ReplaceAll(string(outcome), "_", " ")))
		}
	}
	return strings.Join(parts, ", ")
}

func (b *board) say(text string) { b.update(func() { b.sayf("%s", text) }) }

func (b *board) addRunning(change int) { b.update(func() { b.running += change }) }

// addResult ignores a closed stdout: the file has the result.
func (b *board) addResult(result *batch.Result) {
	b.update(func() {
		b.done++
		if b.counts[result.Outcome]++; b.json {
			_ = json.NewEncoder(b.stdout).Encode(result)
			return
		}
		line := fmt.Sprintf("%-9s  %7.1fs  %s  %s", result.Outcome, float64(result.DurationMS)/1000, result.ID, result.Reason)
		fmt.Fprintln(b.stdout, termsafe.Line(strings.TrimSpace(line)))
	})
}

// finish sums up, and returns the status to exit with.
func (b *board) finish(path string) error {
	b.update(func() { b.showsBar = false })
	b.sayf("%s, of %d; the results are in %s", b.tally(), b.total, path)
	if left := b.total - b.done + b.counts[batch.Refused] + b.counts[batch.Errored]; left > 0 {
		b.sayf("no verdict yet for %d; the same command runs those, and no others", left)
		return exitStatus(statusPaddockFailed)
	}
	if b.counts[batch.Passed] < b.total {
		return exitStatus(statusFailed)
	}
	return nil
}
