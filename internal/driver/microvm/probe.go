//go:build linux

package microvm

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/kernel"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/monitor"
)

const (
	// kvmDeadline is many times what a boot takes. On some nested hosts /dev/kvm opens, and a kernel hangs.
	kvmDeadline      = 10 * time.Second
	emulatedDeadline = 2 * time.Minute
	probeMemory      = 256 << 20

	emulationNote = "emulated, for testing: not a security boundary"
	emulationFix  = "For testing alone, `microvm-emulation = true` in daemon.toml emulates the machine."
)

// platform is what all machines of this host are made of.
type platform struct {
	Driver
	kernel  kernel.Kernel
	version string // the monitor's
	agent   string
	// key changes with any of these, and with each boot of the host.
	key      string
	emulated bool
}

// Probe implements driver.Driver.
func (d Driver) Probe(ctx context.Context, agent string) api.Tier {
	p, err := d.platform(ctx, agent)
	if err == nil && p.emulated {
		err = p.probe(ctx, true)
	}
	if err != nil {
		failure := api.AsError(err)
		return driver.Unavailable(failure.Message, failure.Hint)
	}
	tier := api.Tier{Available: true}
	if p.emulated {
		tier.Note = emulationNote
	}
	for _, name := range api.Capabilities {
		tier.Capabilities = append(tier.Capabilities, driver.Has(name))
	}
	return tier
}

func checkArchitecture() error {
	if runtime.GOARCH != "amd64" {
		return api.Errorf(api.Unsupported, "microVMs run on x86-64 alone, and this machine is %s", runtime.GOARCH).WithHint("Use --isolation gvisor.")
	}
	return nil
}

func (d Driver) platform(ctx context.Context, agent string) (p platform, err error) {
	if err := checkArchitecture(); err != nil {
		return p, err
	}
	p = platform{Driver: d, agent: agent}
	if p.version, err = d.Monitor.Version(ctx); err != nil {
		return p, err
	}
	if p.kernel, err = kernel.Current(Kernels(d.Dir)); err != nil {
		return p, err
	}
	layout := fmt.Sprint(d.Monitor.Program(monitor.Machine{}, true), d.Monitor.Program(monitor.Machine{Emulated: true}, false))
	if p.key, err = digestOf(p.version+p.kernel.Name+layout, agent, d.Helper, "/proc/sys/kernel/random/boot_id"); err != nil {
		return p, err
	}
	if err = p.probeKVM(ctx); err != nil && d.MayEmulate {
		p.emulated, err = true, nil
	}
	return p, err
}

// digestOf reads only the start of each file, where Go's linker puts a hash of a whole program.
func digestOf(text string, paths ...string) (string, error) {
	const headSize = 8192
	hash := sha256.New()
	hash.Write([]byte(text))
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			return "", err
		}
		_, err = io.Copy(hash, io.LimitReader(file, headSize))
		if err = errors.Join(err, file.Close()); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:8]), nil
}

func (p platform) probeKVM(ctx context.Context) error {
	device, err := os.OpenFile(monitor.KVM, os.O_RDWR, 0)
	if err == nil {
		device.Close()
		if err = p.probe(ctx, false); err == nil {
			return nil
		}
	}
	fix := "If the host was only busy, `paddock microvm prepare` tries again. A virtual host needs nested virtualization."
	switch {
	case errors.Is(err, os.ErrPermission):
		fix = "Join the group that may use it (sudo usermod -aG kvm $USER), log in again, and run `paddock daemon stop`."
	case errors.Is(err, os.ErrNotExist):
		fix = "Switch on virtualization in the firmware, or nested virtualization for a virtual host."
	}
	return api.Errorf(api.Unsupported, "KVM does not work: %w", err).WithHint("%s %s", fix, emulationFix)
}

// probe boots a machine. Since a hang of KVM costs its deadline, that verdict is kept too.
func (p platform) probe(ctx context.Context, emulated bool) error {
	path := filepath.Join(Cache(p.Dir), fmt.Sprintf("%s-%s.verdict", p.key, accelerator(emulated)))
	err := once(ctx, path, func(verdict *os.File) error {
		deadline := kvmDeadline
		if emulated {
			deadline = emulatedDeadline
		}
		limited, cancel := context.WithTimeoutCause(ctx, deadline, fmt.Errorf("a kernel did not boot within %s", deadline))
		defer cancel()
		err := p.boot(limited, monitor.Machine{MemoryBytes: probeMemory, CPUs: 1, Emulated: emulated}, nil)
		if err != nil && !emulated && ctx.Err() == nil {
			_, err = verdict.WriteString(cmp.Or(context.Cause(limited), err).Error())
		}
		return err
	})
	if err != nil {
		return err
	}
	problem, err := os.ReadFile(path)
	if len(problem) > 0 {
		return errors.New(string(problem))
	}
	return err
}

func accelerator(emulated bool) string {
	if emulated {
		return "emulated"
	}
	return "kvm"
}
