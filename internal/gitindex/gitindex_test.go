package gitindex_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/gitindex"
	"github.com/paddock-sandbox/paddock/internal/treetest"
)

func TestReadsWhatGitWrites(t *testing.T) {
	tree := treetest.Tree{"a": {}, "dir/file": {}, "dir/" + strings.Repeat("long", 50): {}, "later": {}, "z\xff": {}}
	for _, setting := range []string{"sha1 2", "sha1 4", "sha256 2", "sha256 4"} {
		dir := t.TempDir()
		tree.Write(t, dir)
		git := exec.Command("sh", "-ec", `set $0; git init -q --object-format=$1; git add -N later; git add a dir z*; [ $2 = 2 ] || git update-index --index-version $2`, setting)
		git.Dir = dir
		treetest.Must(t, git.Run())
		index, err := os.ReadFile(filepath.Join(dir, ".git/index"))
		treetest.Must(t, err)
		if got := gitindex.Paths(index, 1000); !slices.Equal(got, tree.Paths()) {
			t.Errorf("%s: got %q", setting, got)
		}
		if got := gitindex.Paths(index, 100); got != nil {
			t.Errorf("%s: over the limit, got %q", setting, got)
		}
		// Damage must not make it panic.
		for i := range index {
			gitindex.Paths(index[:i], 1000)
			gitindex.Paths(slices.Concat(index[:i], []byte{0xff}, index[i+1:]), 1000)
		}
	}
}
