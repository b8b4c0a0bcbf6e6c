//go:build linux

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
)

// MicroVMVariable names a folder from MicroVMDir, for tests that run again as another user.
const MicroVMVariable = "PADDOCK_TEST_MICROVM"

// MicroVMDir returns a folder for the microvm driver that all tests share, so that
// the kernel is fetched once, and each size of machine boots once.
func MicroVMDir(t testing.TB) string {
	t.Helper()
	if dir := os.Getenv(MicroVMVariable); dir != "" {
		return dir
	}
	dir := fmt.Sprintf("%s/paddock-test-microvm-%d", os.TempDir(), os.Geteuid())
	lock, err := os.OpenFile(dir+".lock", os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(dir + "/cache"); err == nil {
		return dir
	}
	script := `"$0" prepare "$1" "" && mkdir -m 777 "$1/cache"`
	if out, err := exec.CommandContext(t.Context(), "sh", "-c", script, filepath.Join(Binaries(t), "paddock-vm"), dir).CombinedOutput(); err != nil {
		t.Fatalf("preparing the microVM's kernel: %v: %s", err, out)
	}
	return dir
}

// allowMicroVM gives the Env a prepared kernel, and emulation where KVM does not work.
func (e *Env) allowMicroVM() {
	e.t.Helper()
	if link := filepath.Join(e.PaddockHome, api.MicroVMTier); !e.Exists(link) {
		e.must(os.Symlink(MicroVMDir(e.t), link))
		e.Environ = append(e.Environ, "PADDOCK_MICROVM_EMULATION=true")
	}
}
