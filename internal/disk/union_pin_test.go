//go:build linux

package disk

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// Hard links are left out: below the top layer, each name is a file of its own.
func TestPinnedLayersNeverChange(t *testing.T) {
	defer unix.Umask(unix.Umask(0o022))
	for seed := range uint64(40) {
		r := rand.New(rand.NewPCG(seed, 2))
		own, base, model := t.TempDir(), t.TempDir(), t.TempDir()
		for _, dir := range []string{base, model} {
			writeFiles(t, dir, "a/a/a", "a/b", "b/c/a", "c")
		}
		top := filepath.Join(own, "top")
		must(t, os.Mkdir(top, 0o700))
		root, quota := openUnion(t, top, base, 1<<30)
		w := &walker{root: root}
		var history, pinned []string
		var atPin [][]string
		for step := range 100 {
			what, got, want := randomStep(r, w, model, false)
			history = append(history, fmt.Sprint(what, ": ", got))
			if (got == nil) != (want == nil) {
				t.Fatalf("seed %d: a plain folder says %v:\n%s", seed, want, strings.Join(history, "\n"))
			}
			if r.IntN(20) == 0 {
				w.releaseAll()
			}
			if step%25 == 20 {
				history = append(history, "pin")
				must(t, Pin(root, fmt.Sprint(step)))
				pinned, atPin = slices.Insert(pinned, 0, filepath.Join(own, fmt.Sprint(step))), slices.Insert(atPin, 0, describeFolder(t, model))
			}
			checkDistinctInodes(t, w)
		}
		check := func(got, want []string) {
			if !slices.Equal(got, want) {
				t.Fatalf("seed %d:\n%s\ngot  %q\nwant %q", seed, strings.Join(history, "\n"), got, want)
			}
		}
		check(describeNode(t, root, ""), describeFolder(t, model))
		w.releaseAll()
		root.Release()
		for i := range pinned {
			child, _ := openStack(t, append([]string{t.TempDir()}, pinned[i:]...), base, 1<<30)
			check(describeNode(t, child, ""), atPin[i])
			child.Release()
		}
		reopened, measured := openStack(t, append([]string{top}, pinned...), base, 1<<30)
		reopened.Release()
		if quota.used != measured.used {
			t.Fatalf("seed %d: counted %d bytes, and the layer holds %d:\n%s", seed, quota.used, measured.used, strings.Join(history, "\n"))
		}
	}
}

// A guest's kernel takes two files with one number for the same file.
func checkDistinctInodes(t *testing.T, w *walker) {
	byIno := map[uint64]Node{}
	for _, node := range w.held {
		stat, err := node.Stat()
		must(t, err)
		if other, ok := byIno[stat.Ino]; ok && other != node && !stat.IsDir() {
			t.Fatalf("two files have the number %d", stat.Ino)
		}
		byIno[stat.Ino] = node
	}
}
