//go:build linux

package drivertest

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// OrdinaryID is the user and group of AsOrdinaryUser. It has no account.
const OrdinaryID = 61235

// AsOrdinaryUser has root run TestConformance again as another user. Bin is the folder of Paddock's programs.
func AsOrdinaryUser(t *testing.T, bin string) {
	if os.Geteuid() != 0 {
		t.Skip("TestConformance has run as an ordinary user")
	}
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		t.Fatal(err)
	}
	defer self.Close()
	cmd := exec.Command("/proc/self/fd/3", "-test.run=^TestConformance$", "-test.v")
	cmd.ExtraFiles, cmd.Dir = []*os.File{self}, "/"
	cmd.Env = []string{"PADDOCK_TEST_BIN=" + bin, "PATH=/usr/bin:/bin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: OrdinaryID, Gid: OrdinaryID}}
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: TestConformance/") {
		t.Fatalf("%v\n%s", err, out)
	}
}
