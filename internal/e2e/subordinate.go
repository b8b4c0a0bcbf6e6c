//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

// The main thread cannot end, so no test may take it for good.
func init() { runtime.LockOSThread() }

// GiveSubordinateIDs gives a user an account and subordinate ids, for the programs
// that this test's own goroutine starts from now on. The host's /etc stays as it is.
func GiveSubordinateIDs(t testing.TB, id int) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("only root can give a user subordinate ids")
	}
	runtime.LockOSThread() // never unlocked: the thread and its mounts end with the test
	err := unix.Unshare(unix.CLONE_NEWNS)
	if err == nil {
		err = unix.Mount("", "/", "", unix.MS_SLAVE|unix.MS_REC, "")
	}
	if err != nil {
		t.Fatal(err)
	}
	const ranges = "tester:3000000:65536\n"
	accounts := fmt.Sprintf("root:x:0:0::/:/bin/sh\ntester:x:%[1]d:%[1]d::/:/bin/sh\n", id)
	for name, content := range map[string]string{"passwd": accounts, "subuid": ranges, "subgid": ranges} {
		replacement := filepath.Join(t.TempDir(), name)
		if err := errors.Join(os.WriteFile(replacement, []byte(content), 0o644), unix.Mount(replacement, "/etc/"+name, "", unix.MS_BIND, "")); err != nil {
			t.Fatal(err)
		}
	}
}
