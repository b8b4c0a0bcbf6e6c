//go:build linux

package gvisor

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/driver/drivertest"
	"github.com/paddock-sandbox/paddock/internal/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }

func TestConformance(t *testing.T) {
	bin := e2e.Binaries(t)
	d := Driver{Kernel: filepath.Join(bin, "paddock-gvisor"), FileServer: filepath.Join(bin, "paddock-disk"), Builds: t.TempDir()}
	drivertest.Run(t, d, filepath.Join(bin, "paddock-guest"))
}

// Root runs the suite again as a user with no account, and so no subordinate ids.
func TestConformanceAsAnOrdinaryUser(t *testing.T) {
	if os.Geteuid() != 0 {
		TestConformance(t)
		return
	}
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		t.Fatal(err)
	}
	defer self.Close()
	cmd := exec.Command("/proc/self/fd/3", "-test.run=^TestConformance$", "-test.v")
	cmd.ExtraFiles, cmd.Dir = []*os.File{self}, "/"
	cmd.Env = []string{"PADDOCK_TEST_BIN=" + e2e.Binaries(t), "PATH=/usr/bin:/bin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 61234, Gid: 61234}}
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: TestConformance/") {
		t.Fatalf("%v\n%s", err, out)
	}
}
