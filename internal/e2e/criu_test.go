//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image/imagetest"
	"github.com/paddock-sandbox/paddock/internal/saved"
)

func withCriu(t *testing.T) *Env {
	if os.Getenv(CriuVariable) == "" {
		t.Skip("`make test-criu` runs this")
	}
	e := New(t)
	e.UseTier(api.ContainerTier)
	return e
}

func TestAContainerKeepsNoMemoryUnlessATrialOfCriuSucceeds(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("it takes root")
	}
	e := New(t)
	e.UseTier(api.ContainerTier)
	criu := e.Path("criu")
	e.Environ = append(e.Environ, "PADDOCK_CRIU="+criu)
	for version, why := range map[string]string{"3.17.1": "CRIU 3.17 is too old", "4.2": "a trial of CRIU failed"} {
		// It says yes to everything, and does nothing.
		e.Shell("printf '#!/bin/sh\\necho Version: " + version + "\\n' >criu; chmod +x criu")
		id := e.Create()
		e.Run("pause", id).WantStatus(1).WantInStderr(why, "daemon.toml")
		wantAnswers(e, id)
		e.Must("daemon", "stop")
	}
}

// confinementReport is all that bounds a command, less the numbers that the host gives out.
const confinementReport = `grep -E '^(Cap|Seccomp|NoNewPrivs|Uid|Gid|Groups)' /proc/self/status; cat /proc/self/{uid_map,gid_map}
grep -v 'file locks\|processes' /proc/self/limits; cut -d: -f2- /proc/self/cgroup; hostname
awk '{ print $5, $6, $4, $(NF-2) }' /proc/self/mountinfo | sort; stat -c '%n %t:%T' /dev/* /proc/keys; df --output=size /dev/shm
unshare -U true 2>&1; ls /proc/1/fd 2>&1 >/dev/null; sudo id -u`

func TestCriuRestoresTheSameConfinement(t *testing.T) {
	e := withCriu(t)
	e.WriteFile("file", "")
	id := e.Create("--workspace", ".", "--memory", "256M")
	report := func(id string) string {
		return e.Must("exec", id, "--", "bash", "-c", confinementReport) + e.Must("exec", "--user", "root", id, "--", "bash", "-c", confinementReport)
	}
	before := report(id)
	Result{Stdout: before, t: t}.WantInStdout("Seccomp:\t2", "/proc/sys ro,", "/dev/null 1:3", "Operation not permitted")
	e.Must("pause", id)
	e.Must("resume", id)
	for _, each := range []string{strings.TrimSpace(e.Must("fork", id)), id} {
		if after := report(each); after != before {
			t.Errorf("it was\n%s\nand is\n%s", before, after)
		}
	}
	if result := e.Run(append([]string{"exec", id, "--"}, allocate(600)...)...); result.Status == 0 || result.Stdout != "" {
		t.Errorf("600 MiB under a limit of 256: %s", result)
	}
}

// kernelState holds what lives in the kernel, and reports on it for each line of the pipe.
const kernelState = `
import ctypes, fcntl, os, signal, socket, subprocess, threading, time
libc = ctypes.CDLL(None); libc.shmat.restype = ctypes.c_void_p
segment = libc.shmat(libc.shmget(0, 4096, 0o600), None, 0); ctypes.memmove(segment, b"segment", 7)
open("/dev/shm/file", "w").write("shm")
server = socket.create_server(("127.0.0.1", 0)); near = socket.create_connection(server.getsockname()); far = server.accept()[0]
local = socket.socket(socket.AF_UNIX); local.bind("/tmp/socket"); local.listen()
lock = open("/tmp/lock", "w"); fcntl.flock(lock, fcntl.LOCK_EX)
stopped, running = subprocess.Popen(["sleep", "600"]), subprocess.Popen(["sleep", "600"]); stopped.send_signal(signal.SIGSTOP)
threading.Thread(target=time.sleep, args=(600,)).start()
is_stopped = lambda p: open(f"/proc/{p.pid}/stat").read().split()[2] == "T"
while not is_stopped(stopped): pass
os.mkfifo("/tmp/answer"); os.mkfifo("/tmp/ask"); asks = open(os.open("/tmp/ask", os.O_RDWR))
for _ in asks:
    near.send(b"tcp"); socket.socket(socket.AF_UNIX).connect("/tmp/socket"); local.accept()
    with open("/tmp/answer", "w") as out: print(ctypes.string_at(segment).decode(), open("/dev/shm/file").read(), far.recv(9).decode(),
        subprocess.call(["flock", "-n", "/tmp/lock", "true"]), is_stopped(stopped), is_stopped(running), os.urandom(12).hex(), file=out)`

func TestCriuKeepsWhatTheKernelHolds(t *testing.T) {
	e := withCriu(t)
	id := e.Create()
	e.Must("exec", "--detach", id, "--", "python3", "-c", kernelState)
	drawn := map[string]bool{}
	ask := func(id string) {
		t.Helper()
		got := e.Must("exec", id, "--", "timeout", "60", "sh", "-c", "until [ -p /tmp/ask ]; do sleep 0.02; done; echo >/tmp/ask; cat /tmp/answer")
		random, ok := strings.CutPrefix(got, "segment shm tcp 1 True False ")
		if !ok || drawn[random] {
			t.Errorf("after %d asks, it says %q", len(drawn), got)
		}
		drawn[random] = true
	}
	ask(id)
	for _, each := range append(strings.Fields(e.Must("fork", "-n", "2", id)+e.Must("fork", id)), id) {
		ask(each)
		e.Must("pause", each)
		ask(each)
	}
}

func TestCriuRefusesASaveAndLosesNothing(t *testing.T) {
	e := withCriu(t)
	id := e.Create("--memory", "256M")
	value := startRememberer(t, e, id)
	count := 1
	for what, script := range map[string]string{
		"a debugger":          `child = os.fork() or time.sleep(600); assert libc.ptrace(0x4206, child, 0, 0) == 0; atexit.register(os.kill, child, 9)`,
		"much shared memory":  `held = b"x" * (64 << 20); children = [os.fork() or time.sleep(600) for _ in range(10)]; atexit.register(lambda: [(os.kill(c, 9), os.wait()) for c in children])`,
		"a message queue":     `assert libc.mq_open(b"/queue", os.O_CREAT, 0o600, None) > 0`,
		"a watch on a file":   `assert libc.inotify_add_watch(libc.inotify_init(), b"/tmp", 2) > 0`,
		"no free descriptor":  `resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))`,
		"one free descriptor": `resource.setrlimit(resource.RLIMIT_NOFILE, (4, 4))`,
		"no free memory":      `resource.setrlimit(resource.RLIMIT_AS, (1 << 20, 1 << 20))`,
	} {
		awkward := e.Command("exec", "--user", "root", id, "--", "python3", "-uc",
			"import atexit, ctypes, os, resource, time\nlibc = ctypes.CDLL(None)\n"+script+"\nprint('ready'); print(input())").Start()
		awkward.Expect("ready")
		if result := e.Run("pause", id); result.Status != 1 || !strings.Contains(result.Stderr, "not paused, and goes on") {
			t.Errorf("with %s: %s", what, result)
		}
		count++
		wantRemembered(t, e, id, value, count)
		awkward.Send("alive\n")
		awkward.Wait().WantStatus(0).WantStdout("ready\nalive\n")
	}
	e.Must("pause", id)
	wantRemembered(t, e, id, value, count+1)
}

func TestCriuSavesAFrozenSandboxOnAStoredImageTwice(t *testing.T) {
	e := withCriu(t)
	e.WriteFile("small.tar", string(imagetest.Saved(t, imagetest.Image(t, v1.Config{}, imagetest.Busybox(t)))))
	e.Must("image", "import", "small.tar", "-t", "small")
	id := e.Create("--image", "small", "--idle", "30s")
	e.Must("exec", "--detach", id, "--", "sleep", "600")
	awaitState(t, e, id, api.Frozen)
	for _, each := range append(strings.Fields(e.Must("fork", id)+e.Must("fork", id)), id) {
		WaitFor(t, "the process to go on sleeping", func() bool {
			return strings.Contains(e.Run("exec", each, "--", "sh", "-c", "cat /proc/[0-9]*/stat").Stdout, "(sleep) S")
		})
	}
}

func TestCriuOutOfOrderKeepsTheSave(t *testing.T) {
	e := withCriu(t)
	id := e.Create()
	value := startRememberer(t, e, id)
	e.Must("pause", id)
	e.Must("daemon", "stop")
	working := e.Environ
	e.Environ = slices.Concat(working, []string{"PADDOCK_CRIU=/bin/false"})
	e.Run("resume", id).WantStatus(1).WantInStderr("did not pass its trial", "save is kept")
	e.Must("daemon", "stop")
	e.Environ = working
	wantRemembered(t, e, id, value, 2)
}

func TestCriuRestoresOnlyWhatWasSavedHere(t *testing.T) {
	e := withCriu(t)
	id := e.Create()
	value := startRememberer(t, e, id)
	e.Must("exec", id, "--", "sh", "-c", "echo kept >~/file")
	memory := filepath.Join(e.PaddockHome, "sandboxes", id, "memory")
	// A save that comes from elsewhere is given right checksums.
	pauseAndChange := func(script string) {
		e.Must("pause", id)
		e.Shell("cd " + memory + "; rm " + saved.ManifestName + "; " + script)
		e.must(saved.Seal(memory))
	}
	pauseAndChange("true")
	wantRemembered(t, e, id, value, 2)
	pauseAndChange("head -c 512 /dev/zero >>images.tar")
	e.Run("exec", id, "--", "cat", "/home/user/file").WantStdout("kept\n").WantInStderr("not its processes", "only what was saved here")
}

func TestCriuArchivesWakeWithMemoryOnlyAtHome(t *testing.T) {
	home := withCriu(t)
	away := neighbour(t, home)
	away.UseTier(api.ContainerTier)
	bucket := startBucket(t, home)
	bucket.give(home)
	bucket.give(away)
	id := home.Create("--name", "box")
	value := startRememberer(t, home, id)
	home.Must("archive", id)
	away.Run("resume", "box").WantStatus(1).WantInStderr("only on the host that saved it", "--files-only")
	wantRemembered(t, home, id, value, 2)

	guestShell(home, id, "mkfifo /tmp/pipe; exec 3<>/tmp/pipe; sleep 600 >/dev/null 2>&1 &").WantStatus(0)
	home.Must("archive", id)
	home.Run("exec", id, "--", "true").WantStatus(0).WantInStderr("not its processes", "/tmp/pipe")
}

func TestCriuSnapshotsCannotLeaveALowerCPULimit(t *testing.T) {
	e := withCriu(t)
	e.Must("snapshot", e.Create(), "saved")
	guestShell(e, e.Create("--image", "saved", "--cpus", "1"), "taskset 3 true").WantStatus(1).WantInStderr("not permitted")
	guestShell(e, e.Create("--share", e.Project), "taskset 3 true").WantStatus(0) // which is never saved
}

func TestCriuLeavesASandboxWithAShareItsLandlock(t *testing.T) {
	e := withCriu(t)
	const landlock = "import ctypes; print(ctypes.CDLL(None).syscall(444, 0, 0, 1) > 0)"
	e.Run("exec", e.Create(), "--", "python3", "-c", landlock).WantStdout("False\n")
	shared := e.Create("--share", e.Project)
	e.Run("exec", shared, "--", "python3", "-c", landlock).WantStdout("True\n")
	e.Run("pause", shared).WantStatus(1).WantInStderr("share or a volume", "paddock stop")
	e.Run("create", "--share", e.Project, "--on-timeout", "pause").WantStatus(1).WantInStderr("share or a volume")
}

func TestCriuForksHaveTheFilesOfTheirMemory(t *testing.T) {
	e := withCriu(t)
	id := e.Create()
	// A copy whose file is ahead of its memory repeats a number, or does not start.
	e.Must("exec", "--detach", id, "--", "bash", "-c", "for ((i = 1; i < 3000000; i++)); do echo $i >>/tmp/count; [ ! -e /tmp/end ] || break; done; touch /tmp/ended")
	guestShell(e, id, "until [ -s /tmp/count ]; do sleep 0.02; done").WantStatus(0)
	const check = "touch /tmp/end; until [ -e /tmp/ended ]; do sleep 0.02; done; awk '$1 != NR { print; exit }' /tmp/count"
	for range 3 {
		guestShell(e, strings.TrimSpace(e.Must("fork", id)), check).WantStatus(0).WantStdout("")
	}
	guestShell(e, id, check).WantStatus(0).WantStdout("")
}

func TestCriuForkLeavesTheParentsJobsInTheForeground(t *testing.T) {
	e := withCriu(t)
	id := e.Create()
	shell := e.Command("exec", id, "--", "bash", "--norc").StartPTY()
	shell.Send("sh -c 'echo began-$((1+1)); while read line; do echo got-$line; done'\n")
	shell.Expect("began-2")
	for _, line := range []string{"one", "two", "three"} {
		e.Must("rm", strings.TrimSpace(e.Must("fork", id)))
		shell.Send(line + "\n")
		shell.Expect("got-" + line)
	}
	e.Must("rm", id)
	shell.Wait()
}
