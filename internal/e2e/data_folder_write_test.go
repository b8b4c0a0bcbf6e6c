//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/image/imagetest"
)

// TestWriteADataFolder adds this build's folder to those that later builds must open.
func TestWriteADataFolder(t *testing.T) {
	release := os.Getenv("PADDOCK_KEEP_RELEASE")
	if release == "" {
		t.Skip("`make data-folder RELEASE=NAME` runs this")
	}
	archive, _ := filepath.Abs(filepath.Join(keptFolders, release+".tar.gz"))
	e := newEnvAtKeptRoot(t)
	if e.Exists(archive) {
		t.Fatalf("%s exists, and a release's folder is never written again", archive)
	}
	hideThisMachine(e)
	e.WriteFile(e.PaddockHome+"/paddock.toml", "memory = \"256M\"\ndisk = \"64M\"\n")
	e.WriteFile(e.PaddockHome+"/daemon.toml", "rate-sandbox-hour = 1\n")
	s := e.Serve()
	writeKeptKeys(t, e, s)
	writeKeptProject(e)
	writeKeptSandboxes(e)
	WaitFor(t, "the base to be on the disk", func() bool {
		marks, _ := filepath.Glob(e.PaddockHome + "/bases/ready/*/unsynced")
		return len(marks) == 0
	})
	s.Signal(syscall.SIGTERM)
	s.Wait().WantStatus(0)

	e.HostCommand("tar", "--xattrs", "--xattrs-include=user.*", "--numeric-owner", "--sort=name", "--sparse", "-C", keptRoot, "-czf", archive,
		"--exclude=state/daemon.log", "--exclude=state/daemon.lock", "--exclude=state/reserve", "state", "project", "keys", "ready.paddock").Run().WantStatus(0)
	ours := regexp.MustCompile(`(/sys/fs/|` + regexp.QuoteMeta(e.Root) + `|` + regexp.QuoteMeta(e.bin) + `)[\w/.-]*`)
	if path := ours.FindString(e.Shell("gzip -dc " + archive)); path != "" {
		e.must(os.Remove(archive))
		t.Errorf("the folder holds a path of this machine: %s", path)
	}
}

// hideThisMachine keeps its cgroups, its boot and the roots that it trusts out of the records. It changes the test's own mounts alone.
func hideThisMachine(e *Env) {
	e.must(unix.Unmount("/sys/fs/cgroup", unix.MNT_DETACH))
	e.WriteFile(e.Root+"/boot", "00000000-0000-4000-8000-000000000000\n")
	e.must(unix.Mount(e.Root+"/boot", "/proc/sys/kernel/random/boot_id", "", unix.MS_BIND, ""))
	for _, roots := range []string{"/etc/ssl/certs", "/usr/local/share/ca-certificates"} {
		if e.Exists(roots) {
			e.must(unix.Mount("none", roots, "tmpfs", 0, ""))
		}
	}
}

func writeKeptKeys(t *testing.T, e *Env, s *Server) {
	t.Helper()
	keys := map[string]string{"env": s.Key, "team": s.NewKey("research"), "revoked": s.NewKey("research")}
	for name, key := range keys {
		e.WriteFile(keptRoot+"/keys/"+name, key+"\n")
	}
	e.Must("key", "revoke", keys["revoked"])
	e.Must("team", "set", "research", "--sandboxes", "3")
	if status, reply := s.Call("POST", "/volumes", `{"name": "teams-own"}`, "X-API-Key", keys["team"]); status != http.StatusCreated {
		t.Fatalf("got %d: %s", status, reply)
	}
	e.Shell("paddock key create --operator | paddock host add self " + s.URL)
	setSecret(e, firstValue, "KEY", "--host", "api.example.com", "--max-requests", "100").WantStatus(0)
}

func writeKeptProject(e *Env) {
	file, dir := imagetest.File, imagetest.Dir
	e.importImage("tiny", v1.Config{Env: []string{"PATH=" + keptTools}},
		imageLayer{dir("etc"), file("etc/greeting", "from the first layer\n"), file("etc/gone", "gone\n"), dir("opaque"), file("opaque/old", "old\n")},
		imageLayer{file("etc/greeting", "from the second layer\n")})
	e.Must("volume", "create", "cache", "--size", "1M")
	e.WriteFile("paddock.toml", fmt.Sprintf("image = \"tiny\"\nshare = [%q]\nvolume = [\"cache:/cache\"]\nlabel = [\"purpose=fixture\"]\n", keptTools))
	e.Shell("git init -q --template=; for name in applied edited deleted; do echo before >$name; done; git add .; git commit -qm first")
	e.Must("config", "approve")
}

func writeKeptSandboxes(e *Env) {
	e.Lab().HTTP("allowed.example.com", nil)
	e.Run("run", "--name", "removed", "--", "wget", "http://denied.example.com/").WantStatus(1)
	e.Must("rm", "removed")

	e.Create("--name", "box", "--workspace", ".", "--allow", "allowed.example.com", "--secret", "KEY", "-e", "WORD=kept")
	inBox(e, "echo after >applied; wget -qO- http://allowed.example.com/page")
	e.Must("apply", "--yes", "box")
	inBox(e, `echo after >edited; echo new >added; rm deleted; echo cached >/cache/entry
		cd ~; echo twin >one; ln one two; ln -s one link; truncate -s 1M sparse`)
	e.insideAsRoot("box", "rm -r /etc/gone /opaque; mkdir /opaque; touch /opaque/new /home/user/roots; chmod 4710 /home/user/roots").WantStatus(0)
	e.Must("snapshot", "--files-only", "box", "ready")
	e.Must("snapshot", "export", "ready", keptRoot+"/ready.paddock")
	inBox(e, "echo later >later")
	e.Must("schedule", "add", "--name", "yearly", "--tz", "Europe/Paris", "--missed", "skip", "box", "@yearly", "--", "echo", "fired")
	e.Must("schedule", "run", "yearly")
	e.Must("stop", "box")
}
