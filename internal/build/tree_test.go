//go:build linux

package build

import (
	"testing"

	"github.com/paddock-sandbox/paddock/internal/layer"
	"github.com/paddock-sandbox/paddock/internal/treetest"
)

func TestANumberRunsInAnotherGroupThanItOwns(t *testing.T) {
	dir := t.TempDir()
	treetest.Tree{"etc/passwd": treetest.Text("ann:x:7:8::/:/bin/sh\n")}.Write(t, dir)
	files, err := openTree("the image", layer.Source{Path: dir, Plain: true})
	treetest.Must(t, err)
	defer files.Close()
	for spec, want := range map[string][2]owner{
		"ann": {{7, 8}, {7, 8}}, "7": {{7, 8}, {7, 7}}, "1001": {{1001, 0}, {1001, 1001}}, "1001:5": {{1001, 5}, {1001, 5}},
	} {
		runs, _ := files.findRunner(spec)
		if owns, _ := files.findOwner(spec); [2]owner{runs, owns} != want {
			t.Errorf("%s runs as %v and owns as %v, want %v", spec, runs, owns, want)
		}
	}
}
