//go:build linux

package drivertest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const ordinaryID = 61235

// AsOrdinaryUser has root run the tests that match pattern again, as a user with no
// account and no subordinate ids. Bin is the folder of Paddock's programs.
func AsOrdinaryUser(t *testing.T, bin, pattern string) { rerun(t, bin, pattern, nil) }

// AsUserWithSubordinateIDs is AsOrdinaryUser for a user who has them, in a private view of /etc.
func AsUserWithSubordinateIDs(t *testing.T, bin, pattern string) {
	const ranges = "tester:3000000:65536\n"
	rerun(t, bin, pattern, map[string]string{
		"/etc/passwd": fmt.Sprintf("root:x:0:0::/:/bin/sh\ntester:x:%[1]d:%[1]d::/:/bin/sh\n", ordinaryID),
		"/etc/subuid": ranges, "/etc/subgid": ranges,
	})
}

func rerun(t *testing.T, bin, pattern string, files map[string]string) {
	if os.Geteuid() != 0 {
		t.Skip("only root can become another user; the tests have run as this one")
	}
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		t.Fatal(err)
	}
	defer self.Close()
	cmd := exec.Command("/proc/self/fd/3", "-test.run="+pattern, "-test.v")
	cmd.ExtraFiles, cmd.Dir = []*os.File{self}, "/"
	cmd.Env = []string{"PADDOCK_TEST_BIN=" + bin, "PATH=/usr/bin:/bin", fmt.Sprint(SubordinateIDsVariable, "=", files != nil)}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: ordinaryID, Gid: ordinaryID}}
	var out []byte
	done, scratch := make(chan error), t.TempDir()
	go func() {
		runtime.LockOSThread() // never unlocked: the thread and its mounts end with the goroutine
		err := replaceFiles(scratch, files)
		if err == nil {
			out, err = cmd.CombinedOutput()
		}
		done <- err
	}()
	if err := <-done; err != nil || !strings.Contains(string(out), "--- PASS: ") {
		t.Fatalf("%v\n%s", err, out)
	}
}

// SubordinateIDsVariable tells a test that is run again whether its user has them: "true" or "false".
const SubordinateIDsVariable = "PADDOCK_TEST_SUBORDINATE_IDS"

// Keeping the main thread for the main goroutine means that rerun never gets it.
func init() { runtime.LockOSThread() }

func replaceFiles(scratch string, files map[string]string) error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return err
	}
	if err := unix.Mount("", "/", "", unix.MS_PRIVATE|unix.MS_REC, ""); err != nil {
		return err
	}
	for name, content := range files {
		replacement := filepath.Join(scratch, filepath.Base(name))
		if err := errors.Join(os.WriteFile(replacement, []byte(content), 0o644), unix.Mount(replacement, name, "", unix.MS_BIND, "")); err != nil {
			return err
		}
	}
	return nil
}
