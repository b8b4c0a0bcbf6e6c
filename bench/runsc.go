//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
)

// runsc is the peer: the gVisor that Paddock is built from, with nothing around it. Its root is a
// small EROFS image, so it has no gofer; nor has it a network or a cgroup.
type runsc struct {
	*lab
	home    string
	started atomic.Int64
}

func (l *lab) newRunsc() (*runsc, error) {
	r := &runsc{lab: l, home: filepath.Join(l.dir, "bare")}
	if _, err := os.Stat(l.programs.runsc); err != nil {
		return nil, fmt.Errorf("`make bench` builds the peer: %w", err)
	}
	busybox, err := exec.LookPath("busybox")
	if err != nil {
		return nil, fmt.Errorf("install busybox-static: %w", err)
	}
	const script = `mkdir -p "$0" && cd "$0"
		mkdir -p state tree/bin tree/proc tree/dev tree/sys tree/tmp true/root sleep/root
		cp "$1" tree/bin/busybox
		ln -s busybox tree/bin/true
		ln -s busybox tree/bin/sleep
		mkfs.erofs -E noinline_data root.erofs tree`
	if err := l.do("sh", "-ec", script, r.home, busybox); err != nil {
		return nil, err
	}
	// runsc leaves a mount in its state folder.
	l.undo = append(l.undo, func() error {
		_ = syscall.Unmount(filepath.Join(r.home, "state", "null-netns"), syscall.MNT_DETACH)
		return nil
	})
	return r, errors.Join(r.writeBundle("true"), r.writeBundle("sleep", "1000000"))
}

func (r *runsc) writeBundle(program string, args ...string) error {
	type object = map[string]any
	spec, err := json.Marshal(object{
		"ociVersion": "1.0.0",
		"process":    object{"args": append([]string{"/bin/" + program}, args...), "cwd": "/", "user": object{"uid": 0, "gid": 0}},
		"root":       object{"path": "root"},
		"annotations": object{
			"dev.gvisor.spec.rootfs.type":    "erofs",
			"dev.gvisor.spec.rootfs.source":  filepath.Join(r.home, "root.erofs"),
			"dev.gvisor.spec.rootfs.overlay": "memory",
		},
	})
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(r.home, program, "config.json"), spec, 0o644)
}

// call gives runsc a file for its output: a detached sandbox would hold a pipe open.
func (r *runsc) call(args ...string) error {
	log, err := os.Create(filepath.Join(r.home, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	flags := []string{"--root", filepath.Join(r.home, "state"), "--network=none", "--ignore-cgroups"}
	cmd := r.command(r.programs.runsc, append(flags, args...)...)
	cmd.Stdout, cmd.Stderr = log, log
	if os.Geteuid() != 0 && (args[0] == "run" || args[0] == "restore") {
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
		}
	}
	if err := cmd.Run(); err != nil {
		said, _ := os.ReadFile(log.Name())
		return fmt.Errorf("runsc %s: %w: %s", args[0], err, said)
	}
	return nil
}

func (r *runsc) nextID() string {
	return fmt.Sprintf("bare%04d", r.started.Add(1))
}

// runTrue boots, runs `true` and exits.
func (r *runsc) runTrue() error {
	return r.call("run", "--bundle", filepath.Join(r.home, "true"), r.nextID())
}

// startIdle starts a sandbox that sleeps until the lab is cleared.
func (r *runsc) startIdle() (string, error) {
	id := r.nextID()
	r.undo = append(r.undo, func() error { return r.call("delete", "--force", id) })
	return id, r.call("run", "--detach", "--bundle", filepath.Join(r.home, "sleep"), id)
}
