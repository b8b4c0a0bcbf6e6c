//go:build linux

package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/snapfile"
)

// wantNothingImported looks at the disk too, where a failed import could leave its parts.
func wantNothingImported(t *testing.T, e *Env) {
	t.Helper()
	e.Run("snapshot", "ls", "--json").WantStdout("[]\n")
	for _, dir := range []string{"snapshots", "layers", "bases/ready", "bases/scratch", "bases/holds"} {
		if left, _ := os.ReadDir(filepath.Join(e.PaddockHome, dir)); len(left) > 0 {
			t.Errorf("left in %s: %v", dir, left)
		}
	}
}

func TestSnapshotGoesToAnotherUser(t *testing.T) {
	from, to := New(t), NewOrdinary(t)
	from.Shell("git init -q; mkdir dir; echo 1 >dir/old; echo 1 >gone; echo 1 >applied; git add .; git commit -qm one")
	from.Create("--name", "box", "--workspace", ".", "-e", "WORD=kept")
	inBox(from, "echo 2 >applied")
	from.Must("apply", "--yes", "box")
	inBox(from, `rm -r gone dir; mkdir dir; echo new >dir/new
		cd ~; echo twin >a; ln a b; sudo touch roots; sudo chmod 4710 roots; truncate -s 1G sparse`)
	startEchoServers(t, from, "box")
	from.Must("snapshot", "box", "ready")
	file := filepath.Join(from.Root, "ready.paddock")
	from.Must("snapshot", "export", "ready", file)
	from.Run("snapshot", "export", "ready", file).WantStatus(1).WantInStderr("--force")
	from.Run("snapshot", "export", "nothing", "x").WantStatus(1).WantInStderr("no snapshot")
	whole := from.ReadFile(file)

	for name, c := range map[string][2]string{
		"cut":     {whole[:len(whole)-1], "cut short"},
		"half":    {whole[:len(whole)/2], "cut short"},
		"flipped": {whole[:len(whole)/2] + string([]byte{^whole[len(whole)/2]}) + whole[len(whole)/2+1:], "damaged"},
		"other":   {string(seededBytes(4 << 20)), "not a snapshot file"},
	} {
		to.WriteFile("../"+name, c[0])
		to.Run("snapshot", "import", "../"+name).WantStatus(1).WantInStderr(c[1])
	}
	to.WriteFile("../ready", whole)
	to.Run("snapshot", "import", "--max-size", "1MiB", "../ready").WantStatus(1).WantInStderr("unpacks to more than 1.0 MiB")
	wantNothingImported(t, to)

	to.Run("snapshot", "import", "../ready").WantStatus(0).WantStdout("ready\n")
	to.Run("snapshot", "import", "../ready").WantStatus(1).WantInStderr("already")
	crashDaemon(t, to)
	to.Create("--name", "box", "--image", "ready")
	conn, err := to.Client().Dial(t.Context(), "box", 7001)
	to.must(err)
	defer conn.Close()
	wantEcho(t, conn)
	const look = `echo $WORD; git status --short; ls dir; cd ~; stat -c '%n %U %a %h %s' a b roots sparse`
	wantText(t, inBox(to, look), inBox(from, look))
	wantText(t, to.Must("diff", "box"), from.Must("diff", "box"))

	// The exporter's folder does not come along. The importer names one.
	to.Run("apply", "--yes", "box").WantStatus(1).WantInStderr("belongs to no folder")
	to.Run("sync", "box").WantStatus(1).WantInStderr("belongs to no folder")
	to.Shell(`mkdir dir; echo 1 >dir/old; echo 1 >gone; echo 2 >applied
		paddock snapshot export --files-only ready - | paddock snapshot import --workspace . - mine
		paddock apply --yes $(paddock create --image mine); [ ! -e gone ]; [ "$(ls dir)" = new ]`)
}

// forgeSnapshot writes a well-formed file with no layers, and the given memory files.
func forgeSnapshot(t *testing.T, e *Env, changes map[string]any, memory ...string) {
	head := map[string]any{"name": "forged", "isolation": "gvisor", "image": "host"}
	for key, value := range changes {
		head[key] = value
	}
	var file bytes.Buffer
	w, err := snapfile.NewWriter(t.Context(), &file)
	e.must(err)
	e.must(w.Value(head))
	for _, content := range memory {
		e.WriteFile("part", content)
		e.must(w.File(e.Path("part")))
	}
	e.must(w.Finish())
	e.WriteFile("forged", file.String())
}

func TestAForgedSnapshotBringsNothingWithIt(t *testing.T) {
	e := NewOrdinary(t)
	for _, changes := range []map[string]any{
		{"memory_files": []string{"../../../escaped"}},
		{"name": "../up"},
		{"name": "host"},
		{"layers": 1 << 30},
		{"image": "registry.invalid/stranger:latest"},
		{"image": "other", "image_digest": "sha256:" + strings.Repeat("0", 64)},
		{"workspace": map[string]any{"workdir": "../etc"}},
	} {
		forgeSnapshot(t, e, changes)
		if result := e.Run("snapshot", "import", "forged"); result.Status != 1 {
			t.Errorf("%v: %s", changes, result)
		}
	}
	wantNothingImported(t, e)

	share := []api.Share{{Source: api.Text(e.Home), Target: "/loot"}}
	forgeSnapshot(t, e, map[string]any{
		"shares": share, "record": map[string]any{"shares": share}, "network": map[string]any{"allow": []string{"*.invalid"}},
		"limits":       api.Limits{DiskBytes: 1 << 50},
		"memory_files": []string{"kernel.img", "pages-index.img", "pages.img", "needs.json", "paddock-gvisor"},
	}, "x", "x", "x", `{"version":1,"build":"../snapshots"}`, "#!/bin/sh")
	e.Run("snapshot", "import", "forged").WantStatus(0).WantInStderr("files but not its processes", "another build", "limits above")
	id := e.Create("--image", "forged")
	if got := e.Must("inspect", "--json", id); strings.Contains(got, "loot") || strings.Contains(got, ".invalid") || e.Inspect(id).Limits.DiskBytes == 1<<50 {
		t.Errorf("it has %s", got)
	}
	e.Shell(`[ -z "$(find $PADDOCK_HOME/snapshots -type f)" ]`)
}

func TestASnapshotFileNeedsItsImageAndLeavesItsShares(t *testing.T) {
	from, to := New(t), NewOrdinary(t)
	from.importImage("app", v1.Config{}, appLayers(t)...)
	from.WriteFile("shared/private", "private")
	from.Create("--name", "box", "--image", "app", "--share", "shared")
	from.inside("box", "echo kept >/tmp/note").WantStatus(0)
	from.Must("snapshot", "box", "ready")
	to.WriteFile("ready", from.Run("snapshot", "export", "ready", "-").WantStatus(0).WantInStderr("shares").Stdout)
	to.Run("snapshot", "import", "ready").WantStatus(1).WantInStderr(`needs the image "app`)
	wantNothingImported(t, to)

	to.importImage("app", v1.Config{}, appLayers(t)...)
	to.Run("snapshot", "import", "ready").WantStatus(0).WantInStderr("shares and volumes stayed behind")
	id := to.Create("--image", "ready")
	to.inside(id, "cat /tmp/note").WantStdout("kept\n")
	if shares := to.Inspect(id).Shares; len(shares) > 0 {
		t.Errorf("it has %v", shares)
	}
}
