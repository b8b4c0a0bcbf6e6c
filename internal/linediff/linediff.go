// Package linediff finds the lines in which two texts differ, in bounded time.
package linediff

import (
	"bytes"
	"slices"
	"sort"
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"
)

const (
	// MaxBytes and maxLines bound a text. Anything larger is treated as binary.
	MaxBytes = 16 << 20
	maxLines = 1 << 20
	// maxDepth bounds how often a stretch of lines is searched for anchors.
	maxDepth = 8
)

// Edit replaces the old lines [Start, End) with the new lines [NewStart, NewEnd).
type Edit struct{ Start, End, NewStart, NewEnd int }

// IsText reports whether content can be compared and merged by lines.
func IsText(content []byte) bool {
	return len(content) <= MaxBytes && bytes.IndexByte(content, 0) < 0 && bytes.Count(content, []byte{'\n'}) <= maxLines
}

// Split cuts content into lines, each with its newline if it has one.
func Split(content []byte) []string { return slices.Collect(strings.Lines(string(content))) }

// Diff returns the edits that turn a into b, in order, with equal lines between them.
//
// The library's search is bounded: it settles for a coarse answer beyond about
// a hundred differences. So the texts are first cut at lines that occur once
// in each (patience diff), which leaves it short stretches.
func Diff(a, b []string) []Edit {
	d := differ{a: a, b: b}
	d.compare(Edit{0, len(a), 0, len(b)}, 0)
	return d.edits
}

type differ struct {
	a, b  []string
	edits []Edit
}

type anchor struct{ a, b int }

func (d *differ) compare(span Edit, depth int) {
	span = d.trim(span)
	if span.Start == span.End || span.NewStart == span.NewEnd {
		d.add(span)
		return
	}
	var anchors []anchor
	if depth < maxDepth {
		anchors = longestRise(d.uniqueLines(span))
	}
	if len(anchors) == 0 {
		for _, e := range lcs.DiffLines(d.a[span.Start:span.End], d.b[span.NewStart:span.NewEnd]) {
			d.add(Edit{span.Start + e.Start, span.Start + e.End, span.NewStart + e.ReplStart, span.NewStart + e.ReplEnd})
		}
		return
	}
	for _, at := range anchors {
		d.compare(Edit{span.Start, at.a, span.NewStart, at.b}, depth+1)
		span.Start, span.NewStart = at.a+1, at.b+1
	}
	d.compare(span, depth+1)
}

func (d *differ) trim(span Edit) Edit {
	for span.Start < span.End && span.NewStart < span.NewEnd && d.a[span.Start] == d.b[span.NewStart] {
		span.Start++
		span.NewStart++
	}
	for span.Start < span.End && span.NewStart < span.NewEnd && d.a[span.End-1] == d.b[span.NewEnd-1] {
		span.End--
		span.NewEnd--
	}
	return span
}

func (d *differ) add(edit Edit) {
	if edit.Start == edit.End && edit.NewStart == edit.NewEnd {
		return
	}
	if n := len(d.edits); n > 0 && d.edits[n-1].End == edit.Start {
		d.edits[n-1].End, d.edits[n-1].NewEnd = edit.End, edit.NewEnd
		return
	}
	d.edits = append(d.edits, edit)
}

// uniqueLines pairs the lines that occur once on each side, in a's order.
func (d *differ) uniqueLines(span Edit) []anchor {
	type tally struct{ inA, inB, at int32 }
	seen := make(map[string]tally, span.End-span.Start)
	for _, line := range d.a[span.Start:span.End] {
		seen[line] = tally{inA: seen[line].inA + 1}
	}
	for j := span.NewStart; j < span.NewEnd; j++ {
		if t := seen[d.b[j]]; t.inA == 1 {
			seen[d.b[j]] = tally{1, t.inB + 1, int32(j)}
		}
	}
	var pairs []anchor
	for i := span.Start; i < span.End; i++ {
		if t := seen[d.a[i]]; t.inB == 1 {
			pairs = append(pairs, anchor{i, int(t.at)})
		}
	}
	return pairs
}

// longestRise returns the longest run of pairs that is also in b's order.
func longestRise(pairs []anchor) []anchor {
	var tails []int
	previous := make([]int, len(pairs))
	for i, pair := range pairs {
		n := sort.Search(len(tails), func(k int) bool { return pairs[tails[k]].b > pair.b })
		if n > 0 {
			previous[i] = tails[n-1]
		}
		if n == len(tails) {
			tails = append(tails, i)
		}
		tails[n] = i
	}
	if len(tails) == 0 {
		return nil
	}
	rise := make([]anchor, len(tails))
	for n, i := len(tails)-1, tails[len(tails)-1]; n >= 0; n, i = n-1, previous[i] {
		rise[n] = pairs[i]
	}
	return rise
}
