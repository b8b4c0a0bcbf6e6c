package console

import (
	"reflect"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

func TestAPatchIsSplitByChange(t *testing.T) {
	file, link := &api.FileVersion{Type: api.RegularFile}, &api.FileVersion{Type: api.SymbolicLink}
	changes := []api.Change{api.NewChange("a", file, link), api.NewChange("b", nil, file), api.NewChange("c", nil, file), api.NewChange("d", nil, file)}
	const whole = "diff --git a/a b/a\ndeleted file mode 100644\n--- a/a\n+++ /dev/null\n@@ -1 +0,0 @@\n--- old\n" +
		"diff --git a/a b/a\nnew file mode 120000\n--- /dev/null\n+++ b/a\n@@ -0,0 +1 @@\n+/etc\n" +
		"diff --git a/b b/b\nBinary files /dev/null and b/b differ\n" +
		"diff --git a/c b/c\n@@ -0,0 +1,2 @@\n+diff --git a/x b/x\n+\u202eevil\x1b\n"
	long := "diff --git a/d b/d\n@@ -0,0 +1,3 @@\n+short\n+" + strings.Repeat("x", maxDiffBytesPerFile) + "\n+last\n"

	got, err := splitPatch(strings.NewReader(whole+long), changes)
	want := []fileDiff{
		{Lines: []string{"@@ -1 +0,0 @@", "--- old", "@@ -0,0 +1 @@", "+/etc"}},
		{Lines: []string{}},
		{Lines: []string{"@@ -0,0 +1,2 @@", "+diff --git a/x b/x", `+\u202eevil\x1b`}},
		{Lines: []string{"@@ -0,0 +1,3 @@", "+short"}, Omitted: 2},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := splitPatch(strings.NewReader(whole), changes); err == nil {
		t.Error("a patch that lacks a file passed for a whole one")
	}
}
