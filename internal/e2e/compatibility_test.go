//go:build linux

package e2e

import (
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

// watcher waits for a change of the file `watched`: by inotify, or by polling as dev servers do.
const watcher = `
import ctypes, os, sys, time
if sys.argv[1] == "inotify":
    libc = ctypes.CDLL(None)
    events = libc.inotify_init()
    close_write, moved_to = 0x8, 0x80
    assert libc.inotify_add_watch(events, b".", close_write | moved_to) > 0
    print("watching", flush=True)
    while b"\0watched\0" not in os.read(events, 4096): pass
else:
    before = os.stat("watched")
    print("watching", flush=True)
    while os.stat("watched").st_mtime_ns == before.st_mtime_ns: time.sleep(0.02)
print(open("watched").read(), end="")`

func TestAWatcherLearnsOfTheHostsEdits(t *testing.T) {
	for _, c := range []struct{ tier, way, method string }{
		{api.GVisorTier, "sync", "inotify"}, {api.GVisorTier, "mount", "polling"},
		{api.ProcessTier, "sync", "inotify"}, {api.ProcessTier, "mount", "inotify"},
	} {
		t.Run(c.tier+"/"+c.way, func(t *testing.T) {
			e := NewOrdinary(t)
			e.Shell("echo old >watched; touch -d 2020-01-01 watched")
			flags := []string{"--workspace", ".", "--isolation", c.tier}
			if c.way == "mount" {
				flags = append(flags, "--mount")
			}
			id := e.Create(flags...)
			p := e.Command(execIn(id, "python3", "-c", watcher, c.method)...).Start()
			p.Expect("watching")
			e.Shell("echo new >../saved; mv ../saved watched")
			if c.way == "sync" {
				e.Must("sync", id)
			}
			p.Wait().WantStatus(0).WantStdout("watching\nnew\n")
		})
	}
}

func TestAFailedContainerEngineNamesTheTierThatRunsOne(t *testing.T) {
	e := NewOrdinary(t)
	e.WriteFile("docker", "#!/bin/sh\nexit $1\n")
	e.Shell("chmod +x docker")
	id := e.Create("--workspace", ".", "--isolation", api.GVisorTier)
	e.Run(execIn(id, "./docker", "3")...).WantStatus(3).WantInStderr("no container engine runs on the gvisor tier", "--isolation microvm")
	wantText(t, e.Run(execIn(id, "./docker", "0")...).Stderr+e.Run(execIn(id, "false")...).Stderr, "")
}

// Debian's launcher stops if it finds none of its settings in /etc.
func TestChromiumStartsOnTheHostImage(t *testing.T) {
	runScript(NewOrdinary(t), "chromium --version", "--no-workspace").WantInStdout("Chromium ")
}
