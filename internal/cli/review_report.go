package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/patch"
	"github.com/paddock-sandbox/paddock/internal/termsafe"
)

// How many files are named in a summary, in a plan, and under one warning.
const (
	summaryLines = 8
	planLines    = 100
	warningLines = 20
)

// summarizeChanges says in a few lines what a sandbox has changed, and what to
// do next. It says nothing if there is no unapplied work.
func (a *app) summarizeChanges(ctx context.Context, sandbox *api.Sandbox) (changed bool, err error) {
	if needCopy(sandbox) != nil {
		return false, nil
	}
	progress := a.startProgress("Looking for changes")
	changes, err := a.client.Changes(ctx, sandbox.ID)
	progress.done()
	if err != nil || changes.Empty() {
		return false, err
	}
	name := nameOrID(sandbox)
	var work, lines []string
	if changes.Truncated {
		work = append(work, "more changes than can be listed")
	} else if len(changes.Files) > 0 {
		work = append(work, patch.Count(len(changes.Files), "changed file"))
	}
	if changes.NewCommits {
		work = append(work, "new commits")
	}
	a.sayf("sandbox %s has %s", name, strings.Join(work, " and "))
	for _, change := range changes.Files[:min(len(changes.Files), summaryLines+1)] {
		lines = append(lines, statusLine(change.Status, change.Path))
	}
	a.sayList(lines, len(changes.Files), summaryLines)
	fmt.Fprintln(a.stderr, a.onHost(fmt.Sprintf("Review: paddock diff %[1]s    Take: paddock apply %[1]s    Discard: paddock rm --force %[1]s", name)))
	if changes.NewCommits {
		fmt.Fprintln(a.stderr, a.onHost("Take the commits as a branch: paddock apply "+name+" --branch NAME"))
	}
	return true, nil
}

func statusLine(status api.ChangeStatus, file api.Text) string {
	return fmt.Sprintf("%-8s  %s", status, patch.Quote(string(file)))
}

// sayList prints the first lines of a list that has total lines.
func (a *app) sayList(lines []string, total, most int) {
	if total > most+1 {
		lines = append(lines[:most:most], fmt.Sprintf("and %d more", total-most))
	}
	for _, line := range lines {
		fmt.Fprintln(a.stderr, "  "+termsafe.Line(line))
	}
}

func (a *app) sayFiles(files []api.MergedFile) {
	var lines []string
	for _, file := range files {
		line := statusLine(file.Status, file.Path)
		if file.Markers {
			line += "  (with conflict markers)"
		} else if file.Merged {
			line += "  (merged: both sides edited it)"
		}
		lines = append(lines, line)
	}
	a.sayList(lines, len(lines), planLines)
}

func (a *app) sayPaths(files []api.Text) {
	var lines []string
	for _, file := range files {
		lines = append(lines, patch.Quote(string(file)))
	}
	a.sayList(lines, len(lines), warningLines)
}

// sayWarnings groups by warning, so that many files of one kind cannot push another out of sight.
func (a *app) sayWarnings(review *api.Review) {
	var warnings []string
	files := map[string][]api.Text{}
	for _, change := range review.Files {
		if change.Warning == "" {
			continue
		}
		if files[change.Warning] == nil {
			warnings = append(warnings, change.Warning)
		}
		files[change.Warning] = append(files[change.Warning], change.Path)
	}
	for _, warning := range warnings {
		a.sayf("warning: could run on the host later; %s:", warning)
		a.sayPaths(files[warning])
	}
	if len(review.LeftOut) > 0 {
		a.sayf("left out, because nothing from a sandbox is written into a .git:")
		a.sayPaths(review.LeftOut)
	}
}

// conflictError names the files, and the ways forward with the given command.
func conflictError(conflicts []api.FileConflict, command, otherWays string) error {
	var lines strings.Builder
	for _, conflict := range conflicts {
		fmt.Fprintf(&lines, "\n  %s: %s", patch.Quote(string(conflict.Path)), termsafe.Line(conflict.Reason))
	}
	return api.Errorf(api.Conflict, "nothing was changed, because of %s:%s", patch.Count(len(conflicts), "conflict"), lines.String()).
		WithHint("%sOr run `%s` with one of these:\n"+
			"  --conflicts markers   write both sides into text files, as git does\n"+
			"  --conflicts host      keep your side wherever the two collide\n"+
			"  --conflicts sandbox   take the sandbox's side wherever they do", otherWays, command)
}

// resolutionFlag is --conflicts.
type resolutionFlag api.Resolution

const resolutionUsage = "where both sides changed the same thing: fail, markers, host or sandbox"

func (r *resolutionFlag) String() string { return string(*r) }

func (r *resolutionFlag) Type() string { return "HOW" }

func (r *resolutionFlag) Set(text string) error {
	if *r = resolutionFlag(text); !api.Resolution(text).Valid() {
		return api.Errorf(api.Invalid, "it must be fail, markers, host or sandbox")
	}
	return nil
}
