//go:build linux

package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

func pruned(e *Env, flags ...string) (result api.PruneResult, counts string) {
	e.Run(append([]string{"prune", "--json"}, flags...)...).WantStatus(0).JSON(&result)
	var kinds []string
	for _, freed := range result.Freed {
		if freed.Kind != "network_logs" {
			kinds = append(kinds, fmt.Sprint(freed.Kind, " ", freed.Count))
		}
	}
	slices.Sort(kinds)
	return result, fmt.Sprint(kinds)
}

func TestPrune(t *testing.T) {
	e := NewOrdinary(t)
	e.WriteFile("kept/file", "kept\n")
	e.Create("--name", "box", "--workspace", "kept")
	inBox(e, "echo changed >>file")
	e.Must("snapshot", "box", "snap")
	e.Must("rm", "--force", "box")
	e.Create("--name", "box", "--image", "snap")
	e.Must("pause", "box")

	// What crashes and upgrades leave, beside a build that a snapshot of an older day needs.
	e.Must("daemon", "stop")
	leftovers := []string{"layers/lost/f", "builds/old/paddock-gvisor", "images/host/v1-old/f", "netlogs/removed/1.jsonl"}
	for _, name := range append(leftovers, "builds/needed/paddock-gvisor") {
		e.WriteFile(filepath.Join(e.PaddockHome, name), "left")
	}
	e.WriteFile(filepath.Join(e.PaddockHome, "snapshots/older/memory/needs.json"), `{"version":1,"build":"needed"}`)
	e.WriteFile("dropped/big", string(seededBytes(1<<20)))
	e.Must("rm", e.Create("--workspace", "dropped"))

	const all = "[bases 1 builds 1 host_images 1 layers 1]"
	planned, counts := pruned(e, "--dry-run")
	wantText(t, counts, all)
	e.Run("prune", "-n").WantInStdout("copies of projects", "logs of removed sandboxes").WantInStderr("would free 1.")
	freed, counts := pruned(e)
	if wantText(t, counts, all); freed.Bytes != planned.Bytes || freed.Bytes < 1<<20 {
		t.Errorf("freed %d bytes, after planning %d", freed.Bytes, planned.Bytes)
	}
	for _, name := range leftovers {
		if e.Exists(filepath.Join(e.PaddockHome, name)) {
			t.Errorf("%s is still there", name)
		}
	}
	e.ReadFile(filepath.Join(e.PaddockHome, "builds/needed/paddock-gvisor"))
	e.Run("prune").WantStatus(0).WantInStderr("nothing to free")
	wantText(t, inBox(e, "cat file"), "kept\nchanged\n")

	// Creates and forks lose nothing to prunes that run beside them all the time.
	e.Shell("cd dropped; git init -q; git add .; git commit -qm one")
	c := e.Client()
	work := e.HostCommand("/bin/sh", "-ec", `cd dropped; for i in 1 2 3 4; do
		echo $i >turn; paddock run --rm -- sh -ec "git fsck; grep $i turn"
		copy=$(paddock fork box); paddock exec $copy -- grep changed file; paddock rm --force $copy
	done`).Start()
	WaitFor(t, "the creates", func() bool {
		for range 20 {
			_, err := c.Prune(t.Context(), api.PruneRequest{})
			e.must(err)
		}
		return work.Ended()
	})
	work.Wait().WantStatus(0)
}
