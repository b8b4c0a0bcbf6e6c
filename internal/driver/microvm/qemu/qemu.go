//go:build linux

// Package qemu is all that is particular to QEMU's microvm machine.
package qemu

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	sentrytime "gvisor.dev/gvisor/pkg/sentry/time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/bridge/contract"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/monitor"
	"github.com/paddock-sandbox/paddock/internal/guest/machine/bootwire"
)

const (
	program = "/usr/bin/qemu-system-x86_64"
	// emulatedCPU has what programs for x86-64-v2 need, and a timer that can rest. More would emulate slowly.
	emulatedCPU = "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+aes,+pclmulqdq,+arat"
)

// QEMU implements monitor.Monitor.
type QEMU struct{}

var _ monitor.Monitor = QEMU{}

var versions sync.Map // by the program's time

// Version implements monitor.Monitor. The microvm machine has no versions of its own to keep saves alike.
func (QEMU) Version(ctx context.Context) (string, error) {
	const install = "Install QEMU 7.2 or later. On Debian: sudo apt-get install --no-install-recommends qemu-system-x86"
	info, err := os.Stat(program)
	if err != nil {
		return "", api.Errorf(api.Unsupported, "%s is missing", program).WithHint(install)
	}
	if version, ok := versions.Load(info.ModTime()); ok {
		return fmt.Sprint(version), nil
	}
	out, err := exec.CommandContext(ctx, program, "--version").Output()
	if err != nil {
		return "", api.Errorf(api.Unsupported, "%s does not run: %w", program, err).WithHint(install)
	}
	var major, minor int
	_, _ = fmt.Sscanf(regexp.MustCompile(`\d+\.\d+`).FindString(string(out)), "%d.%d", &major, &minor)
	version := fmt.Sprintf("QEMU %d.%d", major, minor)
	if major*100+minor < 702 {
		return "", api.Errorf(api.Unsupported, "%s is too old", version).WithHint(install)
	}
	versions.Store(info.ModTime(), version)
	return version, nil
}

// Program implements monitor.Monitor. Beyond a bare PC's timers and a console, the
// machine has two devices: the serial ports and the network.
func (QEMU) Program(machine monitor.Machine, boot bool) monitor.Program {
	accelerator, cpu := "kvm", "host,-vmx,-svm"
	if machine.Emulated {
		accelerator, cpu = "tcg,tb-size=64", emulatedCPU
	}
	args := []string{
		program, "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none",
		"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
		"-machine", "microvm,memory-backend=ram,pcie=off,usb=off,mem-merge=off,dump-guest-core=off", "-accel", accelerator, "-cpu", cpu,
		"-smp", strconv.Itoa(machine.CPUs), "-m", fmt.Sprintf("%dB", machine.MemoryBytes),
		"-object", fmt.Sprintf("memory-backend-file,id=ram,mem-path=/memory,share=off,size=%d", machine.MemoryBytes),
		"-chardev", fmt.Sprintf("socket,id=control,fd=%d,server=on,wait=off", monitor.ControlFD), "-mon", "chardev=control,mode=control",
		"-add-fd", fmt.Sprintf("fd=%d,set=0", monitor.ConsoleFD), "-chardev", "file,id=console,path=/dev/fdset/0,append=on", "-serial", "chardev:console",
		"-global", "virtio-mmio.force-legacy=off", "-device", "virtio-serial-device,max_ports=3",
		"-netdev", fmt.Sprintf("stream,id=link,server=off,addr.type=fd,addr.str=%d", monitor.FramesFD),
		"-device", "virtio-net-device,netdev=link,mac=" + net.HardwareAddr(contract.GuestMAC[:]).String(),
	}
	for _, port := range [][2]int{{bootwire.FilesPort, monitor.FilesFD}, {bootwire.InitPort, monitor.InitFD}} {
		args = append(args, "-chardev", fmt.Sprintf("socket,id=port%d,fd=%d", port[0], port[1]),
			"-device", fmt.Sprintf("virtserialport,chardev=port%d,nr=%[1]d", port[0]))
	}
	if boot {
		args = append(args, "-kernel", monitor.KernelPath, "-initrd", monitor.InitrdPath, "-append", kernelArgs(machine))
	} else {
		// The state of devices alone comes without a migration's first and last parts.
		args = append(args, "-global", "migration.send-configuration=off", "-machine", "suppress-vmdesc=on", "-incoming", fmt.Sprintf("fd:%d", monitor.DevicesFD))
	}
	return monitor.Program{Args: args, OpensMemory: true}
}

func kernelArgs(machine monitor.Machine) string {
	args := []string{
		"console=ttyS0 loglevel=1 reboot=t panic=-1",                              // a panic says why, and ends the machine
		"swiotlb=noforce cryptomgr.notests nowatchdog audit=0 apparmor=0 pci=off", // of no use here
		"sysctl.vm.overcommit_memory=1",                                           // as on the other tiers, only memory that is used meets the limit
	}
	if machine.Emulated {
		// The kernel's own measurement of its clock can hang when the host is busy.
		args = append(args, fmt.Sprintf("tsc_early_khz=%d tsc=reliable no_timer_check mitigations=off init_on_alloc=0", cycleRate()))
	}
	return strings.Join(args, " ")
}

// cycleRate is that of the host's cycle counter, in kHz, which an emulated machine reads as its own.
func cycleRate() int64 {
	// The two clocks are read again until no pause has come between them.
	sample := func() (time.Time, int64) {
		for tolerance := 5 * time.Microsecond; ; tolerance += time.Microsecond {
			if before, cycles := time.Now(), sentrytime.Rdtsc(); time.Since(before) < tolerance {
				return before, int64(cycles)
			}
		}
	}
	began, first := sample()
	time.Sleep(50 * time.Millisecond)
	ended, last := sample()
	return (last - first) * 1000 / ended.Sub(began).Microseconds()
}
