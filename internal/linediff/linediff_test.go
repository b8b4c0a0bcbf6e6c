package linediff_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/internal/linediff"
	"github.com/paddock-sandbox/paddock/internal/treetest"
)

func checkEdits(t treetest.TB, a, b []string) []linediff.Edit {
	edits := linediff.Diff(a, b)
	var got []string
	done := 0
	for i, edit := range edits {
		if i > 0 && edit.Start <= done {
			t.Fatalf("edits %v touch", edits[i-1:i+1])
		}
		got, done = append(append(got, a[done:edit.Start]...), b[edit.NewStart:edit.NewEnd]...), edit.End
	}
	if !slices.Equal(append(got, a[done:]...), b) {
		t.Fatalf("the edits do not lead from one text to the other")
	}
	return edits
}

func TestEditsLeadFromOneTextToTheOther(t *testing.T) {
	lines := rapid.SliceOf(rapid.StringMatching(`[a-h]`))
	treetest.Check(t, 2000, func(t *rapid.T) { checkEdits(t, lines.Draw(t, "a"), lines.Draw(t, "b")) })
}

func TestManyScatteredEditsStaySmall(t *testing.T) {
	var a []string
	for n := range 50_000 {
		a = append(a, fmt.Sprintln(n), "}\n")
	}
	b := slices.Clone(a)
	for n := 0; n < len(b); n += 20 {
		b[n] = "edited\n"
	}
	if edits := checkEdits(t, a, b); len(edits) != 5000 {
		t.Fatalf("%d edits, want 5000", len(edits))
	}
}

// An unbounded search would take hours on these.
func TestTextsWithNoAnchorsFinish(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, size := range []int{300, 1000, 5000, 300_000} {
		var a, b []string
		for range size {
			a, b = append(a, fmt.Sprint(random.IntN(3))), append(b, fmt.Sprint(random.IntN(3)))
		}
		checkEdits(t, a, b)
	}
}
