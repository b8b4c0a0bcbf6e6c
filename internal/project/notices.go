package project

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/termsafe"
)

// maxNamed is how many paths one line names.
const maxNamed = 6

// notices gathers what the user should be told about a copy.
type notices struct {
	leftOut    []string // a folder's name ends in a slash
	gitLeftOut []string // described in words
	unreadable []string
	inHistory  []string
	other      []string
	live       bool // the folder is mounted, not copied
}

func (n *notices) addf(format string, args ...any) {
	if line := fmt.Sprintf(format, args...); !slices.Contains(n.other, line) {
		n.other = append(n.other, line)
	}
}

// Notices returns the lines to show once the project is uploaded or shared.
func (p *Project) Notices() []string {
	n := &p.notices
	var lines []string
	if named := slices.Concat(abridge(byInterest(n.leftOut)), unique(n.gitLeftOut)); len(named) > 0 {
		verb := "left out of the copy"
		if n.live {
			verb = "hidden in the sandbox"
		}
		lines = append(lines, fmt.Sprintf("%s: %s (see --include)", verb, strings.Join(named, ", ")))
	}
	if len(n.unreadable) > 0 {
		lines = append(lines, "warning: left out, because they could not be read: "+list(n.unreadable))
	}
	if len(n.inHistory) > 0 {
		lines = append(lines, historyWarning(n.inHistory)+" (--exclude .git leaves the history out)")
	}
	for _, unused := range p.rules.unused {
		lines = append(lines, fmt.Sprintf("warning: %s %s matches nothing", unused.flag, unused.typed))
	}
	lines = append(lines, n.other...)
	for i, line := range lines {
		lines[i] = termsafe.Line(line)
	}
	return lines
}

func historyWarning(names []string) string {
	return "warning: the sandbox can still read these in git's history: " + list(byInterest(unique(names)))
}

// byInterest puts .env files first, and then what is nearest the root.
func byInterest(names []string) []string {
	rank := func(name string) int {
		if isEnvFile(path.Base(name), false) {
			return -1
		}
		return strings.Count(strings.TrimSuffix(name, "/"), "/")
	}
	return slices.SortedStableFunc(slices.Values(names), func(a, b string) int { return cmp.Compare(rank(a), rank(b)) })
}

func unique(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func abridge(names []string) []string {
	if len(names) <= maxNamed+1 {
		return names
	}
	return append(names[:maxNamed:maxNamed], fmt.Sprintf("%d more", len(names)-maxNamed))
}

func list(names []string) string { return strings.Join(abridge(names), ", ") }
