package cli

import (
	"fmt"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/termsafe"
)

const (
	maxStepRunes = 200
	// maxLineBytes is how much of a line is held back for its end.
	maxLineBytes = 8 << 10
)

// buildLog prints a build's steps to stderr, and below each what it printed, indented.
type buildLog struct {
	app     *app
	steps   int
	partial string
	bar     *progress
}

func (l *buildLog) show(event api.BuildEvent) {
	if event.Output != "" {
		l.showOutput(string(event.Output))
		return
	}
	l.end()
	switch {
	case event.Step != "":
		l.steps++
		l.printf("[%d] %.*s", l.steps, maxStepRunes, termsafe.Line(strings.Join(strings.Fields(string(event.Step)), " ")))
	case event.Cached:
		l.printf("    cached")
	case event.Notice != "":
		l.app.sayf("%s", termsafe.Line(event.Notice))
	case len(event.Blocked) > 0:
		l.showBlocked(event.Blocked)
	}
	l.bar = l.app.startProgress("Building")
}

func (l *buildLog) showOutput(text string) {
	lines := strings.Split(l.partial+text, "\n")
	if l.partial = lines[len(lines)-1]; len(l.partial) > maxLineBytes {
		l.partial = ""
	} else if lines = lines[:len(lines)-1]; len(lines) == 0 {
		return
	}
	l.stopBar()
	for _, line := range lines {
		l.printLine(line)
	}
	l.bar = l.app.startProgress("Building")
}

// printLine shows only the last state of a line that redraws itself.
func (l *buildLog) printLine(line string) {
	line = strings.TrimRight(line, "\r")
	l.printf("    | %s", termsafe.Block(line[strings.LastIndex(line, "\r")+1:]))
}

func (l *buildLog) showBlocked(blocked []api.NetBlocked) {
	lines := []string{"the network was blocked:"}
	for _, each := range blocked[:min(len(blocked), maxBlockedLines)] {
		lines = append(lines, "  "+termsafe.Line(describeBlocked(each)))
	}
	if more := len(blocked) - maxBlockedLines; more > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more", more))
	}
	l.app.sayf("%s", strings.Join(lines, "\n"))
}

func (l *buildLog) printf(format string, args ...any) {
	fmt.Fprintf(l.app.stderr, format+"\n", args...)
}

func (l *buildLog) stopBar() {
	if l.bar != nil {
		l.bar.done()
	}
}

// end leaves the terminal at the start of a clean line.
func (l *buildLog) end() {
	if l.stopBar(); l.partial != "" {
		l.printLine(l.partial)
		l.partial = ""
	}
}

// Write takes a command's output.
func (l *buildLog) Write(data []byte) (int, error) {
	l.showOutput(string(data))
	return len(data), nil
}
