//go:build linux

package e2e

import (
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	keptFolders = "testdata/data-folders"
	// keptRoot is where each of them was written, since records hold absolute paths.
	keptRoot = "/srv"
	// keptTools stands in for an image's programs, which would be most of a folder's size.
	keptTools = keptRoot + "/tools"
)

// newEnvAtKeptRoot returns an Env that this test's own goroutine, and all that it starts, sees at keptRoot too.
func newEnvAtKeptRoot(t *testing.T) *Env {
	t.Helper()
	if os.Geteuid() != 0 || runtime.GOARCH != "amd64" {
		t.Skip("the kept folders are root's, on amd64")
	}
	e := New(t)
	runtime.LockOSThread() // never unlocked: the thread and its mounts end with the test
	e.must(unix.Unshare(unix.CLONE_NEWNS | unix.CLONE_NEWUTS))
	e.must(unix.Mount("", "/", "", unix.MS_SLAVE|unix.MS_REC, ""))
	e.must(errors.Join(unix.Sethostname([]byte("example")), unix.Mount(e.Root, keptRoot, "", unix.MS_BIND, "")))
	e.Project = keptRoot + "/project"
	e.Environ = append(e.Environ, "PADDOCK_HOME="+keptRoot+"/state", "PADDOCK_DEFAULT_ISOLATION=gvisor")
	e.Shell(fmt.Sprintf("mkdir %s; cd %[1]s; cp /bin/busybox .; ./busybox --install -s .", keptTools))
	return e
}

// bringUsageToYesterday keeps a folder's usage from growing too old to be kept.
func bringUsageToYesterday(e *Env) {
	db, err := sql.Open("sqlite", filepath.Join(e.PaddockHome, "paddock.db"))
	e.must(err)
	defer db.Close()
	var last int64
	e.must(db.QueryRow(`SELECT max(ended_at) FROM usage_spans`).Scan(&last))
	const day = 24 * time.Hour
	shift := time.Now().Truncate(day).Add(-day).Sub(time.Unix(0, last).Truncate(day))
	_, err = db.Exec(`UPDATE usage_spans SET began_at = began_at + ?1, ended_at = ended_at + ?1`, int64(shift))
	e.must(err)
}

// A folder here is never written again. If a change fails this test, the change needs a migration.
func TestDataFoldersOfEarlierReleasesOpen(t *testing.T) {
	archives, err := filepath.Glob(keptFolders + "/*.tar.gz")
	if len(archives) == 0 {
		t.Fatalf("there are none: %v", err)
	}
	for _, archive := range archives {
		archive, _ := filepath.Abs(archive)
		t.Run(filepath.Base(archive), func(t *testing.T) {
			e := newEnvAtKeptRoot(t)
			e.HostCommand("tar", "--xattrs", "--xattrs-include=user.*", "-C", keptRoot, "-xzf", archive).Run().WantStatus(0)
			bringUsageToYesterday(e)
			authority := e.ReadFile(e.PaddockHome + "/trust/ca.v1.pem")
			s := e.Serve()

			wantKeptRecords(t, e)
			e.Must("prune") // which must know all that follows to be in use
			wantKeptKeys(t, e, s)
			wantKeptSandbox(t, e)
			wantKeptSnapshots(t, e)
			wantKeptSecret(t, e)
			if e.ReadFile(e.PaddockHome+"/trust/ca.v1.pem") != authority {
				t.Error("the CA was made anew")
			}
		})
	}
}

func wantKeptRecords(t *testing.T, e *Env) {
	t.Helper()
	if box := e.Inspect("box"); box.State != api.Stopped || box.Limits.MemoryBytes != 256<<20 {
		t.Errorf("the sandbox is %+v", box)
	}
	e.Run("config", "show").WantStatus(0).WantInStdout("256M", keptTools)
	e.Run("net", "log", "box").WantStatus(0).WantInStdout("GET allowed.example.com:80/page")
	e.Run("net", "log", "--denied", "removed").WantStatus(0).WantInStdout("denied.example.com")
	e.Run("net", "explain", "box", "https://allowed.example.com/").WantStatus(0).WantInStdout("allowed.example.com").WantInStdout("allow\n")
	e.Run("schedule", "ls").WantStatus(0).WantInStdout("yearly", "Europe/Paris")
	e.Run("schedule", "logs", "yearly", "1").WantStatus(0).WantStdout("fired\n")
	e.Run("audit").WantStatus(0).WantInStdout("/volumes")

	var usage api.UsageReport
	e.Run("usage", "--json", "--since", "all", "removed").WantStatus(0).JSON(&usage)
	if len(usage.Rows) != 1 || usage.Rows[0].Labels["purpose"] != "fixture" || usage.Total.RunningSeconds == 0 || usage.Total.Charge == 0 || !usage.Priced {
		t.Errorf("the usage is %+v", usage)
	}
}

func wantKeptKeys(t *testing.T, e *Env, s *Server) {
	t.Helper()
	key := func(name string) string { return strings.TrimSpace(e.ReadFile(keptRoot + "/keys/" + name)) }
	wantText(t, s.Key, key("env"))
	if status, reply := s.Call("GET", "/volumes", "", "X-API-Key", key("team")); status != http.StatusOK || !strings.Contains(reply, "teams-own") {
		t.Errorf("the team's key got %d: %s", status, reply)
	}
	if status, _ := s.Call("GET", "/volumes", "", "X-API-Key", key("revoked")); status != http.StatusUnauthorized {
		t.Errorf("a revoked key got %d", status)
	}
	var teams []api.Team
	e.Run("--host", "self", "team", "ls", "--json").WantStatus(0).JSON(&teams) // with the operator's key
	if len(teams) != 2 || teams[1].Name != "research" || teams[1].Quota.Sandboxes != 3 {
		t.Errorf("the teams are %+v", teams)
	}
}

// keptFiles shows all that a layer can hold, and keptFilesShown is what it prints.
const (
	keptFiles = `cat /etc/greeting /cache/entry edited; ls /etc/gone /opaque 2>/dev/null || true
		cd ~; stat -c '%n %u %a %s' one two roots sparse; readlink link`
	keptFilesShown = "from the second layer\ncached\nafter\n/opaque:\nnew\n" +
		"one 1000 644 5\ntwo 1000 644 5\nroots 0 4710 0\nsparse 1000 644 1048576\none\n"
	keptChanges = "added\ndeleted\nedited\n"
)

func wantKeptSandbox(t *testing.T, e *Env) {
	t.Helper()
	e.Run("diff", "--name-only", "box").WantStatus(0).WantStdout(keptChanges + "later\n")
	wantText(t, inBox(e, "echo $WORD; "+keptFiles), "kept\n"+keptFilesShown)
	e.Run("schedule", "run", "yearly").WantStatus(0)
	e.WriteFile("from-the-host", "newer\n")
	e.Must("sync", "box")
	wantText(t, inBox(e, "cat from-the-host"), "newer\n")
	e.Must("apply", "--yes", "box")
	wantText(t, e.Shell("git status --short; cat edited"), " M applied\n D deleted\n M edited\n?? added\n?? from-the-host\n?? later\nafter\n")
}

func wantKeptSnapshots(t *testing.T, e *Env) {
	t.Helper()
	e.Must("snapshot", "import", keptRoot+"/ready.paddock", "imported")
	imported := e.Create("--no-project-config", "--image", "imported", "--share", keptTools, "--volume", "cache:/cache")
	e.Run("create", "--no-project-config", "--image", "ready", "--share", keptTools).WantStatus(1).WantInStderr("another set of shares")
	e.Must("rollback", "box", "ready")
	for _, ref := range []string{imported, "box"} {
		e.inside(ref, keptFiles).WantStatus(0).WantStdout(keptFilesShown)
	}
	e.Run("diff", "--name-only", imported).WantStatus(0).WantStdout(keptChanges)
	// The project's file names the image, and needs its approval.
	e.Run("run", "--rm", "--", "cat", "/etc/gone", "/opaque/old").WantStatus(0).WantStdout("gone\nold\n")
}

func wantKeptSecret(t *testing.T, e *Env) {
	t.Helper()
	origin := e.Lab().HTTPS("api.example.com", http.HandlerFunc(echoKey))
	// The certificate goes unchecked, since this machine's clock may be behind the one that made the CA.
	e.Must("run", "--no-workspace", "--no-project-config", "--secret", "KEY", "--",
		"sh", "-c", `curl -fsS --insecure -H "Authorization: Bearer $KEY" https://api.example.com/`)
	wantAuthorization(t, origin, firstValue)
}
