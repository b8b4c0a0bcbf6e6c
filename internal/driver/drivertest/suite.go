//go:build linux

// Package drivertest is the conformance suite that every driver passes, with real guests.
package drivertest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
)

// needs names the capability without which a test does not apply.
var needs = map[string]string{
	"UsersAndOwners":           api.CanSwitchUsers,
	"SharesAreLive":            api.CanShare,
	"FreezeOutlivesTheDaemon":  api.CanFreeze,
	"RestoreKeepsEverything":   api.CanKeepMemory,
	"PinSeparatesCopies":       api.CanKeepMemory,
	"FailedSaveKeepsTheGuest":  api.CanKeepMemory,
	"ChangedHostFileIsNoticed": api.CanKeepMemory,
}

// Run tests d. Agent is the path of paddock-guest.
func Run(t *testing.T, d driver.Driver, agent string) {
	tier := d.Probe(t.Context(), agent)
	if !tier.Available {
		t.Fatalf("the tier is not available: %s. %s", tier.Problem, tier.Fix)
	}
	for name, test := range map[string]func(*machine){
		"UsersAndOwners":           usersAndOwners,
		"BaseIsNeverWritten":       baseIsNeverWritten,
		"FilesBehaveAsOnLinux":     filesBehaveAsOnLinux,
		"DiskSurvivesAKill":        diskSurvivesAKill,
		"DiskLimit":                diskLimit,
		"DiskLimitOnEditedFiles":   diskLimitOnEditedFiles,
		"AgentCannotBeReplaced":    agentCannotBeReplaced,
		"SharesAreLive":            sharesAreLive,
		"LinkRefusesEgress":        linkRefusesEgress,
		"LinkReachesTheGuest":      linkReachesTheGuest,
		"AdoptKeepsProcesses":      adoptKeepsProcesses,
		"DestroyLeavesNothing":     destroyLeavesNothing,
		"FailedStartRunsNothing":   failedStartRunsNothing,
		"CPUTimeIsSeenFromTheHost": cpuTimeIsSeenFromTheHost,
		"FreezeOutlivesTheDaemon":  freezeOutlivesTheDaemon,
		"RestoreKeepsEverything":   restoreKeepsEverything,
		"PinSeparatesCopies":       pinSeparatesCopies,
		"FailedSaveKeepsTheGuest":  failedSaveKeepsTheGuest,
		"ChangedHostFileIsNoticed": changedHostFileIsNoticed,
		"MemoryIsSeenFromTheHost":  memoryIsSeenFromTheHost,
	} {
		t.Run(name, func(t *testing.T) {
			if capability := needs[name]; capability != "" && !tier.Has(capability) {
				t.Skipf("the driver declares that it lacks %s: %s", capability, tier.Capability(capability).Why)
			}
			m := newMachine(t, d, agent)
			m.tier = tier
			test(m)
		})
	}
}

func usersAndOwners(m *machine) {
	m.start()
	m.want("id -un; touch a ~/b /tmp/c; stat -c %U a ~/b /tmp/c /usr/bin", "user\nuser\nuser\nuser\nroot\n")
	m.want("touch /usr/bin/x || echo refused", "touch: cannot touch '/usr/bin/x': Permission denied\nrefused\n")
	m.wantAs("root", "touch /usr/bin/x; chown 7:8 a; chmod 4710 a; ln -s a l; chown -h 9:9 l; mkdir -m 0 d", "")
	m.destroy()
	m.start()
	m.want("stat -c '%u:%g %a' a l d /usr/bin/x; readlink l", "7:8 4710\n9:9 777\n0:0 0\n0:0 644\na\n")
	if !m.tier.Has(api.HasOwnKernel) { // the host's kernel needs the real mode, for as long as the guest runs
		m.destroy()
	}
	info, err := os.Stat(filepath.Join(m.spec.Layers[0], "workspace/a"))
	if m.must(err); info.Mode()&os.ModeSetuid != 0 {
		m.t.Error("a guest's file is set-user-id on the host")
	}
}

func baseIsNeverWritten(m *machine) {
	base := m.spec.WorkspaceBase
	names := []string{"append", "rewrite", "gone", "dir/moved"}
	for _, name := range names {
		m.write(base, name, "old\n")
	}
	m.must(os.Link(filepath.Join(base, "append"), filepath.Join(base, "twin")))
	m.start()
	// Reading first leaves the guest's kernel with a descriptor of the base's file.
	m.want("cat append rewrite twin >/dev/null; echo new >>append; echo new >rewrite; rm gone; mv dir there; mkdir dir\n"+
		"cat append rewrite twin there/moved; ls . dir", "old\nnew\nnew\nold\nold\n.:\nappend\ndir\nrewrite\nthere\ntwin\n\ndir:\n")
	for _, name := range names {
		if data, _ := os.ReadFile(filepath.Join(base, name)); string(data) != "old\n" {
			m.t.Errorf("the base's %s is now %q", name, data)
		}
	}
}

func filesBehaveAsOnLinux(m *machine) {
	m.write(m.spec.WorkspaceBase, "old", "old\n")
	m.start()
	m.want("echo 1 >a; ln a b; rm a; echo 2 >>b; ln b c; chmod 600 c; cat c; stat -c '%h %a' b", "1\n2\n2 600\n")
	m.want("exec 3<old 4<>new; rm old new; echo x >&4; cat <&3; cat /dev/fd/4", "old\nx\n")
	m.want("mkfifo p; echo piped >p & cat p; rm p", "piped\n")
	m.want("cp /usr/bin/echo e; ./e ran; touch -d @86400 e; stat -c %Y e", "ran\n86400\n")
	m.want("mkdir many; cd many; seq -f %0250g 500 | xargs touch; ls | wc -l; cd ..; rm -r many", "500\n")
	m.want(`python3 - <<E
import mmap, socket
f = open("mapped", "w+b"); f.truncate(8192)
with mmap.mmap(f.fileno(), 0) as m: m[4096:4098] = b"hi"
print(open("mapped", "rb").read()[4096:4098])
s = socket.socket(socket.AF_UNIX); s.bind("sock"); s.listen()
socket.socket(socket.AF_UNIX).connect("sock")
E`, "b'hi'\n")
}

func diskSurvivesAKill(m *machine) {
	m.start()
	m.wantAs("root", "for f in /workspace/f /home/user/f /etc/f /tmp/f; do echo kept >$f; done", "")
	m.must(syscall.Kill(m.guest.PID(), syscall.SIGKILL))
	m.awaitEnd()
	if reason := m.guest.Reason(); !strings.Contains(reason, "SIGKILL") {
		m.t.Errorf("the reason is %q", reason)
	}
	m.destroy()
	m.start()
	m.want("cat /workspace/f /home/user/f /etc/f /tmp/f", strings.Repeat("kept\n", 4))
}

func diskLimit(m *machine) {
	if !m.tier.Has(api.CanRefuseWrites) {
		diskLimitEndsTheGuest(m)
		return
	}
	m.start()
	for _, dir := range []string{"/workspace", "/home/user", "/tmp", "/usr"} {
		m.refused("dd if=/dev/zero bs=1M count=70 >"+dir+"/big", "No space left")
		m.wantAs("root", "rm "+dir+"/big; dd if=/dev/zero bs=1M count=40 status=none >"+dir+"/fits; rm "+dir+"/fits", "")
	}
	m.refused("truncate -s 1G sparse", "No space left")
	m.refused("exec 3>held; rm held; dd if=/dev/zero bs=1M count=40 status=none >&3; dd if=/dev/zero bs=1M count=40 status=none >more", "No space left")
	m.want("rm -f more; dd if=/dev/zero bs=1M count=40 status=none >first", "")
	m.destroy()
	m.start()
	m.refused("dd if=/dev/zero bs=1M count=40 status=none >second", "No space left")
}

func diskLimitEndsTheGuest(m *machine) {
	for _, opening := range []string{"exec 3>/workspace/big", "exec 3>/tmp/big", "exec 3>held; rm held"} {
		m.start()
		m.want("rm -f /workspace/big /tmp/big; head -c 40M /dev/zero >fits; rm fits", "")
		if output, _, err := m.try("", opening+"; head -c 80M /dev/zero >&3; sleep 180"); err == nil {
			m.t.Fatalf("%s: the command came to its own end: %s", opening, output)
		}
		if m.awaitEnd(); !strings.Contains(m.guest.Reason(), "disk limit") {
			m.t.Errorf("the reason is %q", m.guest.Reason())
		}
		m.destroy()
	}
}

func diskLimitOnEditedFiles(m *machine) {
	m.write(m.spec.WorkspaceBase, "log", "old\n")
	m.start()
	output, status, err := m.try("", "cat log; for i in $(seq 100); do dd if=/dev/zero bs=5M count=1 status=none >>log; sleep 0.05; done")
	if err == nil && status == 0 {
		m.t.Fatalf("500 MiB were written under a limit of 64: %s", output)
	}
	if !strings.Contains(output, "No space left") {
		m.awaitEnd()
		if reason := m.guest.Reason(); !strings.Contains(reason, "disk limit") {
			m.t.Errorf("the reason is %q", reason)
		}
	}
}

func agentCannotBeReplaced(m *machine) {
	m.start()
	m.refused("rm -f "+driver.AgentPath, "Read-only")
	m.refused("mv "+filepath.Dir(driver.AgentPath)+" /elsewhere", "busy")
	m.refused("mv /workspace /elsewhere", "busy")
	m.wantAs("root", "mv /home /elsewhere", "")
}

func sharesAreLive(m *machine) {
	writable, readable := m.t.TempDir(), m.t.TempDir()
	m.write(readable, "file", "one\n")
	m.write(writable, "secret", "hidden\n")
	m.spec.Shares = []api.Share{
		{Source: api.Text(writable), Target: "/mnt/rw", Writable: true, Hidden: []api.Text{"secret"}},
		{Source: api.Text(readable), Target: "/mnt/ro"},
		{Source: api.Text(filepath.Join(readable, "file")), Target: "/mnt/file"},
	}
	m.start()
	m.want("cat /mnt/ro/file /mnt/file; echo out >/mnt/rw/new", "one\none\n")
	m.write(readable, "file", "two\n")
	m.want("cat /mnt/ro/file /mnt/file", "two\ntwo\n")
	if data, _ := os.ReadFile(filepath.Join(writable, "new")); string(data) != "out\n" {
		m.t.Errorf("the host has %q", data)
	}
	if m.tier.Has(api.HasOwnKernel) {
		m.want("ls /mnt/rw", "new\n")
		m.refused("cat /mnt/rw/secret", "No such file")
	} else { // a mount can only cover it
		m.want("cat /mnt/rw/secret", "")
		m.refused("echo x >/mnt/rw/secret", "Read-only")
	}
	m.refused("mount -o remount,rw /mnt/ro || true; echo x >/mnt/ro/file", "Read-only")
}

// linkRefusesEgress aims at the link's own gateway, which exists only in this process.
func linkRefusesEgress(m *machine) {
	m.start()
	m.refused(fmt.Sprintf("exec 3<>/dev/tcp/%s/443", driver.GatewayAddr), "refused")
	m.refused(fmt.Sprintf("exec 3<>/dev/udp/%s/443; echo x >&3; read -u 3", driver.GatewayAddr), "refused")
	m.refused("exec 3<>/dev/tcp/paddock-test.invalid/443", "paddock-test.invalid")
}

func linkReachesTheGuest(m *machine) {
	m.start()
	m.want(`python3 - <<E
import os, socket
s = socket.create_server(("", 8000))
if os.fork() == 0:
    os.close(1); os.close(2)
    s.accept()[0].sendall(b"x" * 20_000_000)
E`, "")
	conn, err := m.link.Dial(m.t.Context(), 8000)
	m.must(err)
	defer conn.Close()
	if n, err := io.Copy(io.Discard, conn); n != 20_000_000 {
		m.t.Errorf("read %d bytes: %v", n, err)
	}
}

func adoptKeepsProcesses(m *machine) {
	m.start()
	m.want("setsid sleep 600 >/dev/null 2>&1 & echo $! >pid", "")
	pid := m.guest.PID()
	for range 2 {
		m.letGo()
		var err error
		m.guest, err = m.driver.Adopt(m.t.Context(), m.spec.RunDir)
		m.must(err)
		m.connect()
		m.want("kill -0 $(cat pid)", "")
	}
	if m.guest.PID() != pid {
		m.t.Errorf("the kernel was %d and is %d", pid, m.guest.PID())
	}
	m.guest.Kill()
	m.awaitEnd()
	m.must(m.driver.Destroy(m.t.Context(), m.spec.RunDir))
	if _, err := m.driver.Adopt(m.t.Context(), m.spec.RunDir); !errors.Is(err, driver.ErrGone) {
		m.t.Errorf("adopting a dead guest: %v", err)
	}
}

// recordProcesses returns a function that counts the driver's processes that still run.
func (m *machine) recordProcesses(verdict error) func() int {
	var pids []int
	m.spec.Confine = func(pid int) error {
		pids = append(pids, pid)
		return verdict
	}
	return func() (alive int) {
		if len(pids) == 0 {
			m.t.Error("no process was confined")
		}
		for _, pid := range pids {
			if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); err == nil && !strings.Contains(string(stat), ") Z ") {
				alive++
			}
		}
		return alive
	}
}

func destroyLeavesNothing(m *machine) {
	alive := m.recordProcesses(nil)
	m.start()
	m.want("setsid sleep 600 >/dev/null 2>&1 &", "")
	m.letGo()
	if alive() == 0 {
		m.t.Error("nothing runs before Destroy")
	}
	for range 2 {
		m.must(m.driver.Destroy(m.t.Context(), m.spec.RunDir))
	}
	if n := alive(); n != 0 {
		m.t.Errorf("%d processes are left", n)
	}
	if mounts, _ := os.ReadFile("/proc/self/mountinfo"); strings.Contains(string(mounts), m.spec.RunDir) {
		m.t.Error("a mount is left")
	}
}

func failedStartRunsNothing(m *machine) {
	noLimits := errors.New("no limits")
	cancelled, cancel := context.WithCancel(m.t.Context())
	cancel()
	for _, c := range []struct {
		ctx     context.Context
		confine error
		layer   string
		want    string
	}{
		{m.t.Context(), noLimits, m.spec.Layers[0], "no limits"},
		{cancelled, nil, m.spec.Layers[0], "canceled"},
		{m.t.Context(), nil, m.spec.Layers[0] + "-missing", "-missing"},
	} {
		alive := m.recordProcesses(c.confine)
		m.spec.Layers = []string{c.layer}
		if err := m.tryStart(c.ctx); err == nil || !strings.Contains(err.Error(), c.want) {
			m.t.Errorf("got %v, want %q", err, c.want)
		}
		if n := alive(); n != 0 {
			m.t.Errorf("%s: %d processes are left", c.want, n)
		}
		m.destroy()
	}
}

func memoryIsSeenFromTheHost(m *machine) {
	m.start()
	before, err := m.guest.MemoryUsed()
	m.must(err)
	m.want("head -c 50M /dev/zero >/dev/shm/f", "")
	after, err := m.guest.MemoryUsed()
	if m.must(err); after-before < 45<<20 {
		m.t.Errorf("50 MiB took the use from %d to %d", before, after)
	}
}
