//go:build linux

package e2e

import (
	"context"
	"encoding/json"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/lab"
	"github.com/paddock-sandbox/paddock/internal/paths"
	"github.com/paddock-sandbox/paddock/internal/unixsock"
)

// patience bounds every wait. It is for hangs, so it is long enough for a busy machine.
const patience = 4 * time.Minute

const systemPath = "/usr/local/go/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Env is one user with a home, a project and a Paddock installation of their own.
// When the test ends, its sandboxes and daemon are removed, and leftovers fail it.
type Env struct {
	Root        string // holds the three folders below, and anything else a test needs
	Home        string // $HOME, with a name and address for git
	PaddockHome string // $PADDOCK_HOME
	Project     string // where commands start; empty at first
	UID, GID    int
	// Environ is every command's environment. Tests may append to it.
	Environ []string

	t   testing.TB
	bin string
	lab *lab.Lab // set once the Env is sealed
	// labIsBorrowed is set if another Env closes it.
	labIsBorrowed bool
	// borrowed names the parts of the base image that go on to the next Env.
	borrowed []string
}

// EachUser runs test as root and as an ordinary user. Without root, it runs
// once, as the current user.
func EachUser(t *testing.T, test func(t *testing.T, e *Env)) {
	t.Helper()
	if os.Geteuid() == 0 {
		t.Run("root", func(t *testing.T) { test(t, New(t)) })
	}
	t.Run("user", func(t *testing.T) { test(t, NewOrdinary(t)) })
}

// New returns an Env for the current user.
func New(t testing.TB) *Env {
	t.Helper()
	return newEnv(t, os.Geteuid(), os.Getegid())
}

// NewOrdinary returns an Env for a user other than root. When the tests run as
// root, that user has no account and so no subordinate ids. A run that tests CRIU has root alone.
func NewOrdinary(t testing.TB) *Env {
	t.Helper()
	if os.Geteuid() != 0 || os.Getenv(CriuVariable) != "" {
		return New(t)
	}
	for {
		// Above the usual accounts, and below the first subordinate range.
		id := 70000 + rand.IntN(29000)
		if _, err := user.LookupId(strconv.Itoa(id)); err != nil {
			return newEnv(t, id, id)
		}
	}
}

func newEnv(t testing.TB, uid, gid int) *Env {
	t.Helper()
	e := &Env{t: t, bin: Binaries(t), UID: uid, GID: gid}
	root, err := publicTempDir("paddock-test-")
	e.must(err)
	e.Root = root
	e.Home = filepath.Join(root, "home")
	e.PaddockHome = filepath.Join(root, "state")
	e.Project = filepath.Join(root, "project")
	e.Environ = []string{
		"HOME=" + e.Home, "PADDOCK_HOME=" + e.PaddockHome, "PATH=" + e.bin + ":" + systemPath,
		"LANG=C.UTF-8", "TERM=xterm", "GORACE=atexit_sleep_ms=0",
		"PADDOCK_REGISTRY=none", // no test may reach a real one
		"PADDOCK_POOL_MEMORY=0", // tests count processes
	}
	t.Cleanup(e.cleanUp)
	e.must(os.Mkdir(e.Project, 0o755))
	e.must(os.Mkdir(e.PaddockHome, 0o700))
	e.WriteFile(filepath.Join(e.Home, ".gitconfig"),
		"[user]\n\tname = Test User\n\temail = test@example.invalid\n[init]\n\tdefaultBranch = main\n")
	e.Own(root)
	if tier := os.Getenv(tierVariable); tier != "" {
		e.UseTier(tier)
	}
	return e
}

// IsRoot reports whether commands run as root.
func (e *Env) IsRoot() bool { return e.UID == 0 }

// Path resolves a name against the project. An absolute one is kept.
func (e *Env) Path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(e.Project, name)
}

// WriteFile makes a file, and the folders above it, as the user would.
func (e *Env) WriteFile(name, content string) {
	e.t.Helper()
	path := e.Path(name)
	e.must(os.MkdirAll(filepath.Dir(path), 0o755))
	e.must(os.WriteFile(path, []byte(content), 0o644))
	for ; strings.HasPrefix(path, e.Root+"/"); path = filepath.Dir(path) {
		e.must(os.Lchown(path, e.UID, e.GID))
	}
}

// ReadFile returns a file's content.
func (e *Env) ReadFile(name string) string {
	e.t.Helper()
	data, err := os.ReadFile(e.Path(name))
	e.must(err)
	return string(data)
}

// Exists reports whether there is anything by that name.
func (e *Env) Exists(name string) bool {
	_, err := os.Lstat(e.Path(name))
	return err == nil
}

// Own gives the user a tree that the test made by itself.
func (e *Env) Own(name string) {
	e.t.Helper()
	e.must(filepath.WalkDir(e.Path(name), func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(path, e.UID, e.GID)
	}))
}

// Create runs `paddock create` with these flags, and returns the sandbox's id.
func (e *Env) Create(flags ...string) string {
	e.t.Helper()
	return strings.TrimSpace(e.Must(append([]string{"create"}, flags...)...))
}

// Sandboxes returns what `paddock ls` lists.
func (e *Env) Sandboxes() (sandboxes []api.Sandbox) {
	e.t.Helper()
	e.must(json.Unmarshal([]byte(e.Must("ls", "--json")), &sandboxes))
	return sandboxes
}

// Inspect returns what `paddock inspect` says.
func (e *Env) Inspect(ref string) (sandbox api.Sandbox) {
	e.t.Helper()
	e.must(json.Unmarshal([]byte(e.Must("inspect", "--json", ref)), &sandbox))
	return sandbox
}

// Client starts the user's daemon if need be, and returns a client for it.
// After the daemon has been killed, any command, or this method, starts the next.
func (e *Env) Client() *client.Client {
	e.t.Helper()
	e.Must("ls")
	c, err := client.New(client.WithHome(e.PaddockHome), client.WithDialer(e.dial))
	e.must(err)
	e.t.Cleanup(c.Close)
	return c
}

func (e *Env) dirs() paths.Dirs { return paths.Dirs{Data: e.PaddockHome, Config: e.PaddockHome} }

// dial connects as the user, for the daemon serves no one else.
func (e *Env) dial(ctx context.Context) (net.Conn, error) {
	var conn net.Conn
	failed := make(chan error)
	go func() {
		// The raw call changes this thread alone, and the thread ends with the goroutine.
		runtime.LockOSThread()
		const keep = ^uintptr(0)
		if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, keep, uintptr(e.UID), keep); errno != 0 {
			failed <- errno
			return
		}
		var err error
		conn, err = unixsock.Dial(ctx, "unix", e.dirs().Socket())
		// Go parks the main thread for ever instead of ending it, so change back.
		_, _, _ = unix.RawSyscall(unix.SYS_SETRESUID, keep, uintptr(os.Getuid()), keep)
		failed <- err
	}()
	if err := <-failed; err != nil {
		return nil, err
	}
	return conn, nil
}

// WaitFor waits until condition holds, and fails the test if it never does.
func WaitFor(t testing.TB, what string, condition func() bool) {
	t.Helper()
	if !eventually(patience, condition) {
		t.Fatalf("gave up waiting for %s", what)
	}
}

func eventually(limit time.Duration, condition func() bool) bool {
	for began := time.Now(); !condition(); time.Sleep(5*time.Millisecond + time.Since(began)/10) {
		if time.Since(began) > limit {
			return false
		}
	}
	return true
}

func (e *Env) must(err error) {
	e.t.Helper()
	if err != nil {
		e.t.Fatal(err)
	}
}
