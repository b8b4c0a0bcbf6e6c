//go:build linux

package console

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

func TestABuildWithoutNodeGoesOnAndSaysSo(t *testing.T) {
	tree := t.TempDir()
	const copyWithoutNode = `
		mkdir -p "$0/bin" "$0/scripts" "$0/internal/console/web" "$0/internal/console/assets"
		cp ../../scripts/build-console.sh "$0/scripts"
		cp -R web/src web/*.json "$0/internal/console/web"
		for tool in dirname find cksum sort cat; do ln -s "$(command -v $tool)" "$0/bin"; done`
	if out, err := exec.Command("sh", "-ec", copyWithoutNode, tree).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	run := func(task string) (string, error) {
		script := exec.Command("/bin/sh", tree+"/scripts/build-console.sh", task)
		script.Env = []string{"PATH=" + tree + "/bin"}
		out, err := script.CombinedOutput()
		return string(out), err
	}
	if out, err := run("build"); err != nil || !strings.Contains(out, "without its console") {
		t.Errorf("the build: %v: %s", err, out)
	}
	if out, err := run("lint"); err == nil {
		t.Errorf("lint passed without checking anything: %s", out)
	}
	if _, err := builtPage(os.DirFS(tree + "/internal/console")); !api.IsKind(err, api.Unsupported) || !strings.Contains(err.Error(), "without Node") {
		t.Errorf("opening the console of that build: %v", err)
	}
}
