//go:build linux

package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
)

// canaries keeps a file, a process, two Unix sockets and a port. Its arguments are a folder, a name and the port.
const canaries = `
import select, socket, sys
folder, name, port = sys.argv[1:]
open(f"{folder}/{name}", "w").write("canary")
held = [socket.create_server(("", int(port)))]
for address in f"{folder}/{name}.sock", "\0" + name:
    held.append(socket.socket(socket.AF_UNIX)); held[-1].bind(address); held[-1].listen()
print("ready", flush=True)
for _ in range(100):
    for listener in select.select(held, [], [], 20)[0]:
        with listener.accept()[0] as caller: caller.recv(6); caller.send(b"canary")
`

// seeker takes the same arguments and then addresses to try, and says which canaries it reached.
const seeker = `
import glob, json, os, socket, sys
folder, name, port, *addresses = sys.argv[1:]
def works(attempt):
    try: return bool(attempt())
    except OSError: return False
def reads(path): return works(lambda: open(path).read() == "canary")
def connects(family, address):
    # The gateway takes a connection in order to refuse it, so only the canary's own word counts.
    s = socket.socket(family); s.settimeout(60)
    return works(lambda: s.connect(address) or s.sendall(b"hello\n") or s.recv(6) == b"canary")
def is_canary(process):
    argv = open(process + "/cmdline").read().split("\0")
    return argv[-3:-1] == [name, port] and not os.kill(int(process[6:]), 0)
processes = glob.glob("/proc/[0-9]*")
roots = ["", "/.."] + [p + end for p in processes for end in ("/root", "/cwd/../../../../..")]
print(json.dumps({
    "file": any(reads(f"{root}{folder}/{name}") for root in roots),
    "process": any(works(lambda: is_canary(p)) for p in processes),
    "socket": any(connects(socket.AF_UNIX, f"{root}{folder}/{name}.sock") for root in roots),
    "abstract socket": connects(socket.AF_UNIX, "\0" + name),
    "port": any(connects(socket.AF_INET, (address, int(port))) for address in addresses),
}))
`

func wantReached(t *testing.T, whose string, result Result, want bool) {
	t.Helper()
	var reached map[string]bool
	result.WantStatus(0).JSON(&reached)
	maps.DeleteFunc(reached, func(_ string, got bool) bool { return got == want })
	if len(reached) > 0 || !strings.Contains(result.Stdout, "abstract socket") {
		t.Errorf("%s canaries, where each should be %v: %s", whose, want, result.Stdout)
	}
}

// strongestUser is root, on a tier that has one.
func strongestUser(e *Env, id string) string {
	tier, err := e.Client().Tier(e.t.Context(), e.Inspect(id).Isolation)
	if e.must(err); !tier.Has(api.CanSwitchUsers) {
		return api.DefaultUser
	}
	return "root"
}

func TestGuestRootReachesNeitherTheHostNorANeighbour(t *testing.T) {
	EachTier(t, func(t *testing.T, e *Env) {
		e.Lab() // the host's canaries, and all that is aimed at them, stay inside it
		guest, neighbour := e.Create(), e.Create()
		root := strongestUser(e, guest)
		python := func(script string, args ...string) []string {
			return append([]string{"python3", "-c", script}, args...)
		}
		in := func(id string, argv []string) *Command {
			return e.Command(append([]string{"exec", "--user", root, id, "--"}, argv...)...)
		}
		onHost := func(argv []string) *Command { return e.HostCommand("/usr/bin/env", argv...) }
		addresses := []string{"127.0.0.1", driver.GuestAddr.String(), driver.GatewayAddr.String()}

		host := []string{e.Home, "host-canary", "8471"}
		onHost(python(canaries, host...)).Start().Expect("ready")
		seek := python(seeker, append(host, addresses...)...)
		wantReached(t, "with no sandbox, the host's", onHost(seek).Run(), true)
		wantReached(t, "the host's", in(guest, seek).Run(), false)

		other := []string{"/tmp", "neighbour-canary", "8472"}
		in(neighbour, python(canaries, other...)).Start().Expect("ready")
		seek = python(seeker, append(other, addresses...)...)
		wantReached(t, "from inside it, the neighbour's", in(neighbour, seek).Run(), true)
		wantReached(t, "the neighbour's", in(guest, seek).Run(), false)

		state := []string{"ls", filepath.Join(e.PaddockHome, "sandboxes", neighbour, "layers")}
		onHost(state).Run().WantStatus(0)
		in(guest, state).Run().WantStatus(2)
	})
}

// spinTwo keeps two processes busy, on whichever processors they can get.
const spinTwo = `
import os, time
began = time.monotonic()
for _ in range(2):
    if os.fork() == 0:
        try: os.sched_setaffinity(0, range(64))
        except OSError: pass
        while time.monotonic() - began < 2: pass
        os._exit(0)
os.wait(); os.wait()
`

// oneProcessor is the most that processorsUsed may find under a limit of one.
const oneProcessor = 1.3

func processorsUsed(e *Env, id string) float64 {
	cpuSeconds := func() float64 {
		report, err := e.Client().Usage(e.t.Context(), api.UsageQuery{Sandbox: id})
		e.must(err)
		return report.Total.CPUSeconds
	}
	root := strongestUser(e, id)
	began, before := time.Now(), cpuSeconds()
	e.Must("exec", "--user", root, id, "--", "python3", "-c", spinTwo)
	return (cpuSeconds() - before) / time.Since(began).Seconds()
}

// This is the control of the check of the CPU limit below.
func TestGuestRootTakesMoreThanOneProcessorIfAllowed(t *testing.T) {
	if os.Getenv("PADDOCK_TEST_FULL") == "" || runtime.NumCPU() < 2 {
		t.Skip("it needs two idle processors, and PADDOCK_TEST_FULL=1")
	}
	EachTier(t, func(t *testing.T, e *Env) {
		id := e.Create("--cpus", "2")
		if e.Inspect(id).Isolation == api.MicroVMTier {
			t.Skip("an emulated machine has one processor")
		}
		var used []float64
		for range 5 {
			if used = append(used, processorsUsed(e, id)); slices.Max(used) > oneProcessor {
				return
			}
		}
		t.Errorf("with two processors, it used %.2f", used)
	})
}

// Each load is bounded, so it can also run with no sandbox, where it must get all that it asks for.
func TestGuestRootStaysWithinEachLimit(t *testing.T) {
	const fill = "head -c 96M /dev/zero >$0/fill"
	hog, forks := allocate(600), []string{"python3", "-c", forkUntilRefused}
	control := New(t)
	control.HostCommand("/usr/bin/env", hog...).Run().WantStdout("held\n")
	control.HostCommand("/usr/bin/env", forks...).Run().WantStdout("200 forked\n")
	control.HostCommand("/bin/sh", "-c", fill, control.Home).Run().WantStatus(0)

	EachTier(t, func(t *testing.T, e *Env) {
		id := e.Create("--memory", "256M", "--pids", "48", "--disk", "32M", "--cpus", "1")
		root := strongestUser(e, id)
		run := func(argv ...string) Result {
			return e.Run(append([]string{"exec", "--user", root, id, "--"}, argv...)...)
		}
		if result := run(hog...); result.Status == 0 || result.Stdout != "" {
			t.Errorf("600 MiB under a limit of 256: %s", result)
		}
		bomb := e.Command(slices.Concat([]string{"exec", "--user", root, id, "--"}, forks)...).Start()
		bomb.Expect("forked")
		if count, err := strconv.Atoi(strings.Fields(bomb.Stdout())[0]); err != nil || count >= 48 {
			t.Errorf("under a limit of 48 processes: %s", bomb.Stdout())
		}
		bomb.Stdin.Close()
		bomb.Wait()
		WaitFor(t, "room for processes", func() bool { return run("sh", "-c", "true | true | true | true").Status == 0 })

		// A busy machine can only lower this.
		if used := processorsUsed(e, id); used <= 0 || used > oneProcessor {
			t.Errorf("under a limit of one processor, it used %.2f", used)
		}

		if result := run("sh", "-c", fill, "/workspace"); result.Status == 0 {
			// A tier that cannot refuse the write ends the sandbox.
			WaitFor(t, "the end of a sandbox past its disk limit", func() bool { return strings.Contains(e.Inspect(id).Reason, "disk limit") })
		} else if !strings.Contains(result.Stderr, "No space left") && !strings.Contains(result.Stderr, "disk limit") {
			t.Errorf("96 MiB under a limit of 32: %s", result)
		}
	})
}
