//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

func TestAMicroVMNeedsAKernelAndIsNeverEmulatedUnasked(t *testing.T) {
	e := NewOrdinary(t)
	run := func() Result { return e.Run("run", "--isolation", "microvm", "--no-workspace", "--", "echo", "ran") }
	run().WantStatus(125).WantStdout("").WantInStderr("paddock microvm prepare")
	e.WriteFile("text.deb", "no package")
	e.Run("microvm", "prepare", "--deb", "text.deb").WantInStderr("not a whole Debian package", "linux-image-")
	e.Run("microvm", "prepare", "--deb", "missing.deb").WantInStderr("missing.deb", "no such file")
	kernels := filepath.Join(e.PaddockHome, api.MicroVMTier, "kernels")
	e.WriteFile(kernels+"/linux-old/vmlinuz", "")
	e.WriteFile(kernels+"/linux-new/vmlinuz", "")
	e.must(os.Symlink("linux-new", kernels+"/current"))
	if e.Must("prune"); e.Exists(kernels+"/linux-old") || !e.Exists(kernels+"/linux-new/vmlinuz") {
		t.Error("prune did not take the old kernel alone")
	}

	e.must(os.RemoveAll(filepath.Join(e.PaddockHome, api.MicroVMTier)))
	e.must(os.Symlink(MicroVMDir(t), filepath.Join(e.PaddockHome, api.MicroVMTier)))
	tier, err := e.Client().Tier(t.Context(), api.MicroVMTier)
	if e.must(err); tier.Note != "" {
		t.Fatalf("without being asked, it is %s", tier.Note)
	}
	if tier.Available {
		return // on KVM
	}
	run().WantStatus(125).WantStdout("").WantInStderr("KVM does not work", "microvm-emulation")
	e.Must("daemon", "stop")
	e.WriteFile(filepath.Join(e.PaddockHome, "daemon.toml"), "microvm-emulation = true\n")
	if tier, err = e.Client().Tier(t.Context(), api.MicroVMTier); err != nil || !tier.Available || !strings.Contains(tier.Note, "for testing") {
		t.Errorf("with emulation allowed: %+v, %v", tier, err)
	}
}

// monitorOf finds the process beside the bridge of a sandbox, by the log that both have in its folder.
func (e *Env) monitorOf(id string) (proc string) {
	e.t.Helper()
	logs, _ := filepath.Glob("/proc/[0-9]*/fd/2")
	for _, log := range logs {
		if target, _ := os.Readlink(log); target == filepath.Join(e.PaddockHome, "sandboxes", id, "run", "kernel.log") {
			return filepath.Dir(filepath.Dir(log))
		}
	}
	e.t.Fatalf("sandbox %s has no monitor", id)
	return ""
}

func (e *Env) procField(path, name string) string {
	_, rest, _ := strings.Cut("\n"+e.ReadFile(path), "\n"+name+":")
	return strings.Fields(rest)[0]
}

// jailFaults lists the ways in which a process is not confined as a monitor must be.
func (e *Env) jailFaults(proc string) (faults []string) {
	for name, want := range map[string]string{"Seccomp": "2", "NoNewPrivs": "1", "CapPrm": "0000000000000000"} {
		if e.procField(proc+"/status", name) != want {
			faults = append(faults, name)
		}
	}
	if e.procField(proc+"/status", "Uid") == "0" {
		faults = append(faults, "root")
	}
	for _, kind := range []string{"user", "mnt", "pid", "net", "ipc"} {
		theirs, err := os.Readlink(proc + "/ns/" + kind)
		if ours, _ := os.Readlink("/proc/self/ns/" + kind); err != nil || theirs == ours {
			faults = append(faults, kind)
		}
	}
	for _, path := range []string{e.PaddockHome, "/etc/passwd", "/proc"} {
		if e.Exists(proc + "/root" + path) {
			faults = append(faults, "files")
		}
	}
	return faults
}

func TestAMicroVMIsJailedAndItsCopiesShareMemory(t *testing.T) {
	e := New(t)
	e.UseTier(api.MicroVMTier)
	parent := e.Create("--memory", "256M", "--idle", "none")
	in := func(id, script string) Result { return e.Run("exec", id, "--", "bash", "-c", script) }

	monitor := e.monitorOf(parent)
	if faults := e.jailFaults(monitor); len(faults) > 0 {
		t.Errorf("the monitor is not confined in: %v", faults)
	}
	if faults := e.jailFaults("/proc/self"); !slices.Contains(faults, "files") || !slices.Contains(faults, "net") {
		t.Errorf("this test passes for confined, but in: %v", faults)
	}
	if e.IsRoot() && !strings.Contains(e.ReadFile(monitor+"/cgroup"), parent) {
		t.Error("the monitor is in no cgroup of its sandbox")
	}
	// It shares this file with other sandboxes.
	for _, fd := range []string{"0", "4"} {
		if flags, _ := strconv.ParseInt(e.procField(monitor+"/fdinfo/"+fd, "flags"), 8, 64); int(flags)&(os.O_WRONLY|os.O_RDWR) != 0 {
			t.Errorf("the monitor can write to its memory's file, by descriptor %s", fd)
		}
	}

	// The writer is in the midst of a file operation at every save.
	const heldMiB = 120
	in(parent, fmt.Sprintf(`yes | dd of=/dev/shm/held bs=1M count=%d iflag=fullblock status=none
		setsid bash -c 'for ((i = 1; ; i++)); do echo $i; [ ! -e /dev/shm/stop ] || break; done >>/tmp/count; rm /dev/shm/stop' >/dev/null 2>&1 &
		until [ -s /tmp/count ]; do sleep .1; done`, heldMiB)).WantStatus(0)
	const finish = `touch /dev/shm/stop; while [ -e /dev/shm/stop ]; do sleep .1; done; seq $(wc -l </tmp/count) | cmp - /tmp/count; tail -c 2 /dev/shm/held`
	copies := strings.Fields(e.Must("fork", parent, "-n", "2"))
	seen := map[string]bool{}
	for _, id := range copies {
		seen[in(id, "od -N16 /dev/urandom").WantStatus(0).Stdout] = true
		in(id, finish).WantStatus(0).WantStdout("y\n")
		if kib, _ := strconv.Atoi(e.procField(e.monitorOf(id)+"/status", "RssAnon")); kib>>10 >= heldMiB {
			t.Errorf("a copy has %d MiB of its own, of a parent that holds %d", kib>>10, heldMiB)
		}
	}
	if len(seen) != len(copies) {
		t.Errorf("the copies drew the same random bytes: %v", seen)
	}

	const nap = 3 * time.Second
	e.Must("pause", parent)
	pausedAt := time.Now()
	in(copies[0], "dd if=/dev/zero of=/dev/null bs=400M count=1").WantStatus(137).WantInStderr("out of memory", "--memory")
	in(copies[0], "true").WantStatus(0)
	time.Sleep(time.Until(pausedAt.Add(nap))) // the clock must have something to catch up on
	before := time.Now()
	millis, _ := strconv.ParseInt(strings.TrimSpace(in(parent, "date +%s%3N").WantStatus(0).Stdout), 10, 64)
	if told := time.UnixMilli(millis); told.Before(before.Add(-nap/2)) || told.After(time.Now()) {
		t.Errorf("after a pause, the time was %v and not %v", told, before)
	}
	in(parent, finish).WantStatus(0).WantStdout("y\n")
}

// engineScript keeps Podman's images on a file system of their own, as docs/microvm.md advises.
const engineScript = `
truncate -s 64M /var/engine.img; mkfs.ext4 -q /var/engine.img
mkdir -p /var/lib/containers /etc/containers /tmp/image/bin; mount -o loop /var/engine.img /var/lib/containers
echo '{"default": [{"type": "insecureAcceptAnything"}]}' >/etc/containers/policy.json
cp /bin/busybox /tmp/image/bin; tar -cf /tmp/image.tar -C /tmp/image .
podman --storage-driver overlay import -q /tmp/image.tar local >/dev/null
podman --storage-driver overlay run --network none --memory 32m local /bin/busybox sh -c 'echo $$; busybox cat /sys/fs/cgroup/memory.max; busybox stat -fc %t /'
`

func TestAContainerEngineRunsInAMicroVM(t *testing.T) {
	e := NewOrdinary(t)
	e.UseTier(api.MicroVMTier)
	command := e.Command("run", "--no-workspace", "--rm", "--memory", "1G", "--user", "root", "--", "sh", "-ec", engineScript)
	command.Timeout = 2 * patience
	command.Run().WantStatus(0).WantStdout("1\n33554432\n794c7630\n") // the last is overlayfs
}
