//go:build linux

package e2e

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver/native/keeper"
)

// eachLaunch runs a test on both ways of starting a guest on the host's kernel: by itself, and under runc.
func eachLaunch(t *testing.T, test func(t *testing.T, e *Env)) {
	for tier, newEnv := range map[string]func(testing.TB) *Env{api.ProcessTier: NewOrdinary, api.ContainerTier: New} {
		t.Run(tier, func(t *testing.T) {
			e := newEnv(t)
			e.UseTier(tier)
			test(t, e)
		})
	}
}

// syscallProbe prints the error of each call. None has arguments with which it could do anything.
func syscallProbe() (script, refusals string) {
	script = "import ctypes, errno, os\nlibc = ctypes.CDLL(None, use_errno=True)\nnull = os.open('/dev/null', os.O_RDONLY)\n"
	for _, c := range []struct {
		name      string
		number    int
		arguments string
		errno     unix.Errno
	}{
		{"mount", unix.SYS_MOUNT, "1, 1, 1, 0, 0", unix.EPERM},
		{"new namespace", unix.SYS_UNSHARE, fmt.Sprint(unix.CLONE_NEWUSER | 1), unix.EPERM},
		{"clone3", unix.SYS_CLONE3, "0, 0", unix.ENOSYS},
		{"terminal input", unix.SYS_IOCTL, fmt.Sprint("null, ", unix.TIOCSTI, ", 0"), unix.EPERM},
		{"other sockets", unix.SYS_SOCKET, fmt.Sprint(unix.AF_PACKET, ", 15, 0"), unix.EAFNOSUPPORT},
		{"other namespaces", unix.SYS_SETNS, "-1, 0", unix.EPERM},
		{"fallocate", unix.SYS_FALLOCATE, "-1, 0, 0, 1", unix.EOPNOTSUPP},
	} {
		script += fmt.Sprintf("print(%q, libc.syscall(%d, %s), ctypes.get_errno())\n", c.name, c.number, c.arguments)
		refusals += fmt.Sprintf("%s -1 %d\n", c.name, int(c.errno))
	}
	return script, refusals
}

const (
	reachSocket = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])"
	// watchForStops says if its child is ever stopped, as a shell with job control would.
	watchForStops = `import os, time
child = os.fork()
if child == 0:
    while not os.path.exists("/tmp/done"): time.sleep(0.01)
    os._exit(0)
print("watching", flush=True)
print("status", os.waitpid(child, os.WUNTRACED | os.WCONTINUED)[1])`
)

func TestAGuestOnTheHostsKernelIsConfined(t *testing.T) {
	eachLaunch(t, func(t *testing.T, e *Env) {
		listen := func(name string) {
			listener, err := net.Listen("unix", e.Path(name))
			e.must(err)
			t.Cleanup(func() { listener.Close() })
			e.must(os.Chmod(e.Path(name), 0o777))
			e.HostCommand("/usr/bin/python3", "-c", reachSocket, e.Path(name)).Run().WantStatus(0)
		}
		listen("early.sock")
		e.Shell("mkfifo pipe")
		id := e.Create("--share", e.Project+":rw")
		// The command is root where there is one.
		inside := func(argv ...string) Result {
			if e.IsRoot() {
				argv = append([]string{"sudo"}, argv...)
			}
			return e.Run(execIn(id, argv...)...)
		}

		script, refusals := syscallProbe()
		inside("python3", "-c", script).WantStdout(refusals)
		for line := range strings.Lines(e.HostCommand("/usr/bin/python3", "-c", script).Run().WantStatus(0).Stdout) {
			if strings.Contains(refusals, line) {
				t.Errorf("with no sandbox too: %s", line)
			}
		}
		status := inside("cat", "/proc/self/status").WantInStdout("Seccomp:\t2")
		if e.IsRoot() {
			status.WantInStdout("CapBnd:\t00000000a00405fb")
			inside("cat", "/proc/self/uid_map").WantInStdout(" 1879048192 ")
		} else {
			status.WantInStdout("CapBnd:\t0000000000000000", "NoNewPrivs:\t1")
			inside("sh", "-c", attempt("cat /proc/1/environ", "touch /tmp/f", "chmod u+s /tmp/f")).WantStdout("touch /tmp/f\n")
			e.Run("exec", "--user", "root", id, "--", "true").WantStatus(125).WantInStderr("cannot switch users")
		}

		inside("python3", "-c", reachSocket, e.Path("early.sock")).WantStatus(1)
		inside("test", "-p", e.Path("pipe")).WantStatus(1)
		if listen("late.sock"); keeper.LandlockVersion() >= 9 {
			inside("python3", "-c", reachSocket, e.Path("late.sock")).WantStatus(1).WantInStderr("Permission denied")
		}

		watcher := e.Command(execIn(id, "python3", "-c", watchForStops)...).Start()
		watcher.Expect("watching")
		e.Must("snapshot", "--files-only", id, "frozen-meanwhile")
		inside("touch", "/tmp/done").WantStatus(0)
		watcher.Wait().WantStdout("watching\nstatus 0\n")
	})
}

func TestAMountOnTheHostsKernelKeepsItsGuards(t *testing.T) {
	eachLaunch(t, func(t *testing.T, e *Env) {
		e.Shell(committedProject + projectSecrets + `echo KEY=CANARY >sub/.env; mkdir githooks; touch included.conf
			git config include.path ../included.conf; git config core.hooksPath githooks`)
		allowed := []string{"echo new >sub/b", "mv a sub/a", "ln sub/b c", "echo own >build/out", "git log >/dev/null"}
		runScript(e, countCanaries+"\n"+attempt(slices.Concat([]string{
			"git config core.fsmonitor x", "echo x >.git/hooks/pre-commit", "echo .. >.git/commondir", "mv .git other", "git add c",
			"echo x >included.conf", "rm included.conf", "echo x >githooks/pre-commit", "mv githooks old", "echo x >.env", "mv sub other",
		}, allowed)...), "--mount").WantStdout("0\n" + strings.Join(allowed, "\n") + "\n").WantInStderr(".git read-only")
		wantText(t, e.Shell("cat sub/a c build/out; stat -c %u c sub/b"), fmt.Sprintf("one\nnew\nCANARY\n%[1]d\n%[1]d\n", e.UID))
		if mounts := mountsNaming(e.Project); len(mounts) > 0 {
			t.Errorf("mounted on the host: %v", mounts)
		}

		e.Shell("rm included.conf")
		e.Run("run", "--mount", "--", "true").WantStatus(125).WantInStderr("included.conf", "make it yourself")
	})
}

func TestAGuestLeavesNoSetIDProgramInAShare(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		script := "touch f\n" + attempt("chmod 755 f", "chmod u+s f", "chmod g+s f", "python3 make.py")
		e.WriteFile("make.py", "import os\nos.open('made', os.O_CREAT, 0o2755)\n")
		e.Shell("git init -q")
		for _, tier := range []string{api.ProcessTier, api.ContainerTier} {
			runScript(e, script, "--mount", "--isolation", tier).WantStdout("chmod 755 f\n")
			wantText(t, e.Shell("find . -type f -perm /6000"), "")
			runScript(e, "cd /tmp; mkdir d; chmod g+s d", "--no-workspace", "--isolation", tier).WantStatus(0)
		}
	})
}

func TestAFolderThatCannotBeListedHidesNoGitDirectory(t *testing.T) {
	e := NewOrdinary(t)
	e.UseTier(api.ProcessTier)
	e.Shell("git init -q open; git init -q closed; git init -q blind; chmod 300 closed; chmod 600 blind")
	// The keeper's capabilities do not reach a file whose group has no id in the sandbox.
	const otherGroup = 54321
	for _, folder := range []string{"closed", "blind", "."} {
		e.must(os.Chown(e.Path(folder), e.UID, otherGroup))
	}
	run := func(script string) Result {
		return e.Run("run", "--no-workspace", "--share", e.Project+":rw", "--", "sh", "-c", "cd "+e.Project+"\n"+script)
	}
	run(attempt("touch open/f", "touch open/.git/f", "touch closed/.git/f", "chmod 700 blind")).WantStdout("touch open/f\n")
	e.must(os.Chmod(e.Project, 0o300))
	run("true").WantStatus(125).WantInStderr("cannot list")
	e.must(os.Chmod(e.Project, 0o700))
}

func TestSharedMemoryCountsWithoutACgroup(t *testing.T) {
	e := NewOrdinary(t)
	e.UseTier(api.ProcessTier)
	const hog = `import os, sys, time
file = os.memfd_create("hog")
for _ in range(int(sys.argv[1])): os.write(file, bytes(1 << 20))
time.sleep(int(sys.argv[2]))`
	id := e.Create("--memory", "64M")
	e.Run(execIn(id, "python3", "-c", hog, "32", "0")...).WantStatus(0)
	e.Run(execIn(id, "python3", "-c", hog, "128", "60")...).WantStatus(125).WantInStderr("out of memory")
}

func TestAContainerInstallsPackagesAndKeepsItsOwners(t *testing.T) {
	const (
		install = `mkdir -p /tmp/p/DEBIAN /tmp/p/usr/bin; cd /tmp; cp /usr/bin/id p/usr/bin/whose; chmod 4755 p/usr/bin/whose
			printf 'Package: whose\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n' >p/DEBIAN/control
			printf '#!/bin/sh\nuseradd -u 321 service; install -d -o service -m 700 /srv/data\n' >p/DEBIAN/postinst; chmod +x p/DEBIAN/postinst
			dpkg-deb --root-owner-group -b p whose.deb; sudo apt-get install -y ./whose.deb
			cd /workspace; sudo sh -c 'umask 77; mkdir private /v/private; echo root >private/f; touch /v/private/f; ln -s f private/l'`
		check  = "whose -u; stat -c '%U %a' /srv/data private /etc/shadow; sudo stat -c '%U %F' private/l; sudo cat private/l"
		owners = "0\nservice 700\nroot 700\nroot 640\nroot symbolic link\nroot\n"
	)
	EachUser(t, func(t *testing.T, e *Env) {
		if !e.IsRoot() {
			GiveSubordinateIDs(t, e.UID)
		}
		e.UseBase()
		e.UseTier(api.ContainerTier)
		e.Shell(committedProject)
		e.Must("volume", "create", "data")
		id := e.Create("--image", "base", "--workspace", ".", "--volume", "data:/v")
		e.Run(execIn(id, "sh", "-ec", install)...).WantStatus(0)
		fork := strings.TrimSpace(e.Must("fork", "--files-only", id))
		if live := e.Run("diff", id); e.IsRoot() {
			live.WantStatus(0).WantInStdout("private/f", "+root", "new file mode 120000")
		} else {
			live.WantStatus(1).WantInStderr("Stop it")
		}
		e.Must("stop", id)
		e.Run("diff", id).WantStatus(0).WantInStdout("private/f", "+root", "new file mode 120000")
		for _, ref := range []string{id, fork} {
			e.Run(execIn(ref, "sh", "-ec", check)...).WantStatus(0).WantStdout(owners)
		}
		e.Must("rm", "--force", id, fork)
		e.Must("volume", "rm", "data")
		e.Run("prune").WantStatus(0).WantInStdout("copies of layers")
		runScript(e, "sudo touch /usr/local/bin/new; test -e /usr/local/bin/new", "--no-workspace")
	})
}

func TestTheHostImageShowsWhatIsMountedBelowIt(t *testing.T) {
	e := NewOrdinary(t)
	GiveSubordinateIDs(t, e.UID) // for its private mounts
	e.must(unix.Mount("tmpfs", "/usr/local/sbin", "tmpfs", 0, "mode=755"))
	e.must(os.WriteFile("/usr/local/sbin/mounted", []byte("#!/bin/sh\necho below\n"), 0o755))
	runScript(e, "mounted; python3 -c 'print(1)'", "--no-workspace", "--isolation", api.ProcessTier).WantStdout("below\n1\n")
}
