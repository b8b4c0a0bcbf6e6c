//go:build linux

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/netlog"
)

const (
	// exitGrace is how long processes that have been told to end may take.
	exitGrace    = time.Minute
	logTailBytes = 6000
)

func (e *Env) cleanUp() {
	// Deferred, so that they run even when a step before them ends the test.
	defer e.closeLab()
	defer e.removeFiles()
	defer e.returnBase()
	defer e.checkLog()
	defer e.checkProcesses()
	if !e.Exists(e.dirs().Log()) {
		return // no daemon ever ran
	}
	for _, id := range e.removeSandboxes() {
		for _, path := range e.Traces(id) {
			e.t.Errorf("left behind by sandbox %s: %s", id, path)
		}
	}
	if stop := e.tidy("daemon", "stop"); stop.Status != 0 {
		e.t.Errorf("stopping the daemon:\n%s", stop)
	}
}

// tidy runs a command in a folder that the test cannot have removed.
func (e *Env) tidy(args ...string) Result {
	command := e.Command(args...)
	command.Dir = "/"
	return command.Run()
}

func (e *Env) removeSandboxes() (ids []string) {
	var sandboxes []api.Sandbox
	list := e.tidy("ls", "--json")
	if err := json.Unmarshal([]byte(list.Stdout), &sandboxes); err != nil {
		e.t.Errorf("listing the sandboxes to remove: %v\n%s", err, list)
	}
	for _, sandbox := range sandboxes {
		ids = append(ids, sandbox.ID)
	}
	if len(ids) > 0 {
		if removal := e.tidy(append([]string{"rm", "--force"}, ids...)...); removal.Status != 0 {
			e.t.Errorf("removing the sandboxes:\n%s", removal)
		}
	}
	return ids
}

// Traces lists the files, cgroups and mounts that are named after a sandbox.
func (e *Env) Traces(id string) (traces []string) {
	for _, root := range []string{e.PaddockHome, "/sys/fs/cgroup"} {
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if path == netlog.Dir(e.PaddockHome) {
				return fs.SkipDir // a log is meant to outlive its sandbox
			}
			if err == nil && strings.Contains(entry.Name(), id) {
				traces = append(traces, path)
			}
			return nil // what cannot be read, or vanishes, is not ours
		})
	}
	return append(traces, mountsNaming(id)...)
}

func mountsNaming(text string) (mounts []string) {
	table, _ := os.ReadFile("/proc/self/mountinfo")
	for line := range strings.Lines(string(table)) {
		if strings.Contains(line, text) {
			mounts = append(mounts, "mount "+strings.TrimSpace(line))
		}
	}
	return mounts
}

// Processes returns the command lines, by pid, of the host's processes that
// this Env started: those whose arguments or environment name its folder.
func (e *Env) Processes() map[int]string {
	found := map[int]string{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == os.Getpid() {
			continue
		}
		argv, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		environ, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
		if mark := []byte(e.Root + "/"); bytes.Contains(argv, mark) || bytes.Contains(environ, mark) {
			found[pid] = strings.ReplaceAll(string(argv), "\x00", " ")
		}
	}
	return found
}

func (e *Env) checkProcesses() {
	if eventually(exitGrace, func() bool { return len(e.Processes()) == 0 }) {
		return
	}
	for pid, argv := range e.Processes() {
		e.t.Errorf("left running: %d %.300s", pid, argv)
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}

func (e *Env) checkLog() {
	log, _ := os.ReadFile(e.dirs().Log())
	for _, mark := range []string{"WARNING: DATA RACE", "panic: ", "panic serving", "fatal error: "} {
		if at := bytes.Index(log, []byte(mark)); at >= 0 {
			e.t.Errorf("in the daemon's log:\n%s", log[at:min(len(log), at+logTailBytes)])
			return
		}
	}
	if e.t.Failed() && len(log) > 0 {
		e.t.Logf("the daemon's log ends:\n%s", log[max(0, len(log)-logTailBytes):])
	}
}

func (e *Env) removeFiles() {
	if mounts := mountsNaming(e.Root + "/"); len(mounts) > 0 {
		// Removing files through a mount could reach files that are not the test's.
		e.t.Errorf("left mounted:\n%s", strings.Join(mounts, "\n"))
		return
	}
	_ = filepath.WalkDir(e.Root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // a read-only folder would stop an ordinary user
		}
		return nil
	})
	if err := os.RemoveAll(e.Root); err != nil {
		e.t.Error(err)
	}
}
