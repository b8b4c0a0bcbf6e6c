//go:build linux

package microvm

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/driver/drivertest"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/qemu"
	"github.com/paddock-sandbox/paddock/internal/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }

func newDriver(t *testing.T) (d Driver, agent string) {
	bin := e2e.Binaries(t)
	return Driver{Monitor: qemu.QEMU{}, Helper: filepath.Join(bin, "paddock-vm"), Dir: e2e.MicroVMDir(t), MayEmulate: true}, filepath.Join(bin, "paddock-guest")
}

func TestConformance(t *testing.T) {
	d, agent := newDriver(t)
	drivertest.Run(t, d, agent)
}

// Emulation is slow, so root runs again only the parts in which the host's user makes a difference.
func TestConformanceAsAnOrdinaryUser(t *testing.T) {
	if os.Geteuid() != 0 {
		return // TestConformance has been one
	}
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		t.Fatal(err)
	}
	defer self.Close()
	cmd := exec.Command("/proc/self/fd/3", "-test.v", "-test.run=^TestConformance$/Owners|Shares|Adopt|Destroy|Freeze|HostFile")
	cmd.ExtraFiles, cmd.Dir = []*os.File{self}, "/"
	cmd.Env = []string{"PADDOCK_TEST_BIN=" + e2e.Binaries(t), e2e.MicroVMVariable + "=" + e2e.MicroVMDir(t), "PATH=/usr/bin:/bin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 61234, Gid: 61234}}
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: TestConformance/") {
		t.Fatalf("%v\n%s", err, out)
	}
}
