package merge

import (
	"bytes"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/linediff"
)

// Text merges two edited forms of base, line by line. As in git, edits conflict
// when they overlap or touch, unless they are the same. A conflict is settled as
// resolution says, or else written out between markers, which marked reports.
func Text(base, host, sandbox []byte, resolution api.Resolution) (merged []byte, marked bool) {
	lines := linediff.Split(base)
	ours, theirs := newSide(lines, host), newSide(lines, sandbox)
	var out bytes.Buffer
	done := 0
	for len(ours.edits)+len(theirs.edits) > 0 {
		start := min(ours.nextStart(len(lines)), theirs.nextStart(len(lines)))
		ourStart, theirStart := start+ours.shift, start+theirs.shift
		end := start
		for more := true; more; {
			more = ours.absorb(&end)
			more = theirs.absorb(&end) || more
		}
		old := lines[start:end]
		ourLines, theirLines := ours.lines[ourStart:end+ours.shift], theirs.lines[theirStart:end+theirs.shift]
		writeLines(&out, lines[done:start])
		done = end
		switch {
		case slices.Equal(ourLines, old):
			writeLines(&out, theirLines)
		case slices.Equal(theirLines, old), slices.Equal(theirLines, ourLines), resolution == api.ResolveHost:
			writeLines(&out, ourLines)
		case resolution == api.ResolveSandbox:
			writeLines(&out, theirLines)
		default:
			writeMarkers(&out, ourLines, theirLines, lineEnding(ours.lines))
			marked = true
		}
	}
	writeLines(&out, lines[done:])
	return out.Bytes(), marked
}

// side is one edited text, with the edits that the merge has yet to reach.
type side struct {
	lines []string
	edits []linediff.Edit
	// shift is how far the edits so far have moved the base's lines.
	shift int
}

func newSide(base []string, text []byte) *side {
	lines := linediff.Split(text)
	return &side{lines: lines, edits: linediff.Diff(base, lines)}
}

func (s *side) nextStart(otherwise int) int {
	if len(s.edits) == 0 {
		return otherwise
	}
	return s.edits[0].Start
}

// absorb takes the next edit into the stretch that ends at *end, if it reaches it.
func (s *side) absorb(end *int) bool {
	if len(s.edits) == 0 || s.edits[0].Start > *end {
		return false
	}
	edit := s.edits[0]
	*end, s.shift, s.edits = max(*end, edit.End), edit.NewEnd-edit.End, s.edits[1:]
	return true
}

func writeLines(out *bytes.Buffer, lines []string) {
	for _, line := range lines {
		out.WriteString(line)
	}
}

func writeMarkers(out *bytes.Buffer, host, sandbox []string, newline string) {
	marker := func(text string) {
		if out.Len() > 0 && !bytes.HasSuffix(out.Bytes(), []byte{'\n'}) {
			out.WriteString(newline)
		}
		out.WriteString(text + newline)
	}
	marker("<<<<<<< host")
	writeLines(out, host)
	marker("=======")
	writeLines(out, sandbox)
	marker(">>>>>>> sandbox")
}

func lineEnding(lines []string) string {
	if len(lines) > 0 && strings.HasSuffix(lines[0], "\r\n") {
		return "\r\n"
	}
	return "\n"
}
