//go:build linux

package e2b

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/termsafe"
)

// The SDKs know a step by its number, or by one of these.
const (
	baseStep = "base"
	lastStep = "finalize"
)

const (
	// maxBuildOutput bounds what a log keeps of what the steps print.
	maxBuildOutput = 2 << 20
	entryCost      = 100
)

var stepTitle = regexp.MustCompile(`^\[(\d+)/\d+\] `)

type buildLogEntry struct {
	Timestamp time.Time `json:"timestamp"`
	Level     string    `json:"level"`
	Message   string    `json:"message"`
	Step      string    `json:"step"`
}

// buildLog only grows, so that an offset keeps its meaning.
type buildLog struct {
	cancel func() // ends the build

	mu      sync.Mutex
	entries []buildLogEntry
	step    string
	output  int
}

func (l *buildLog) take(event api.BuildEvent) {
	l.mu.Lock()
	defer l.mu.Unlock()
	add := func(level, message string) {
		l.entries = append(l.entries, buildLogEntry{event.Time, level, termsafe.Line(message), l.step})
	}
	// What a step causes is bounded, unlike the titles, which are few.
	addOutput := func(level, message string) {
		if l.output >= maxBuildOutput {
			return
		}
		add(level, message)
		if l.output += len(message) + entryCost; l.output >= maxBuildOutput {
			add("warn", "Further output is left out.")
		}
	}
	switch title := string(event.Step); {
	case title != "":
		if match := stepTitle.FindStringSubmatch(title); match != nil {
			l.step = match[1]
		} else if strings.HasPrefix(title, "START") {
			l.step = lastStep
		}
		add("info", title)
	case event.Cached:
		add("info", "CACHED")
	case event.Notice != "":
		add("warn", event.Notice)
	}
	for _, blocked := range event.Blocked {
		addOutput("warn", fmt.Sprintf("The build may not reach %s: %s. Builds have the server's --default-egress.", blocked.Host, blocked.Reason))
	}
	for line := range strings.Lines(string(event.Output)) {
		addOutput("info", strings.TrimRight(line, "\r\n"))
	}
}

func (l *buildLog) currentStep() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.step
}

func (l *buildLog) page(offset, limit int) []buildLogEntry {
	l.mu.Lock()
	defer l.mu.Unlock()
	rest := l.entries[min(offset, len(l.entries)):]
	return slices.Clone(rest[:min(limit, len(rest))])
}
