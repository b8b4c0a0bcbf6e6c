//go:build linux

package microvm

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/launch"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/kernel"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/monitor"
	"github.com/paddock-sandbox/paddock/internal/image"
)

// needsVersion also stands for the machine's devices, and the format of the bridge's table.
const needsVersion = 1

// needs is what a host must have to go on with a machine. The kernel and the agent are in its memory.
type needs struct {
	Version int `json:"version"`
	monitor.Machine
	LimitBytes  int64             `json:"limit_bytes"`
	Monitor     string            `json:"monitor"`
	Kernel      string            `json:"kernel"`
	CPUFeatures []string          `json:"cpu_features,omitempty"`
	Shares      int               `json:"shares"`
	HostFiles   []launch.HostFile `json:"host_files,omitempty"`
}

var cpuFeatures = sync.OnceValue(func() []string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	_, flags, _ := strings.Cut(regexp.MustCompile(`(?m)^flags\s*:.*`).FindString(string(info)), ":")
	return strings.Fields(flags)
})

func (p platform) needs(spec driver.Spec) needs {
	n := needs{
		Version: needsVersion, Machine: machineFor(spec.Limits, p.emulated), LimitBytes: spec.Limits.MemoryBytes,
		Monitor: p.version, Kernel: p.kernel.Name, Shares: len(spec.Shares),
	}
	if !p.emulated {
		n.CPUFeatures = cpuFeatures()
	}
	return n
}

func (n needs) write(dir string) error {
	data, err := json.Marshal(n)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, needsFile), data, 0o600)
}

func readNeeds(dir string) (n needs, err error) {
	data, err := os.ReadFile(filepath.Join(dir, needsFile))
	if err == nil {
		err = json.Unmarshal(data, &n)
	}
	if err == nil && n.Version != needsVersion {
		err = api.Errorf(api.Unsupported, "its machine was made by a newer Paddock (format %d)", n.Version).WithHint("Upgrade Paddock.")
	}
	return n, err
}

// checkSave returns the needs of spec's memory, if this host meets them.
func (p platform) checkSave(spec driver.Spec) (needs, error) {
	if spec.Verified != nil {
		if err := spec.Verified(); err != nil {
			return needs{}, err
		}
	}
	n, err := readNeeds(spec.Memory)
	if err != nil {
		return n, err
	}
	switch here := p.needs(spec); {
	case n.LimitBytes != here.LimitBytes || n.MemoryBytes != here.MemoryBytes:
		return n, fmt.Errorf("%w: a machine keeps the %d MiB that it began with", driver.ErrIncompatible, n.LimitBytes>>20)
	case n.Shares != here.Shares:
		return n, fmt.Errorf("%w: it had other shares", driver.ErrIncompatible)
	}
	return n, p.meets(n, spec.Image)
}

func (p platform) meets(n needs, img image.Image) error {
	_, noKernel := kernel.Named(Kernels(p.Dir), n.Kernel)
	var obstacle string
	switch lacking := slices.IndexFunc(n.CPUFeatures, func(f string) bool { return !slices.Contains(cpuFeatures(), f) }); {
	case n.Monitor != p.version:
		obstacle = fmt.Sprintf("%.50s saved it, and this host has %s", n.Monitor, p.version)
	case n.Emulated != p.emulated:
		obstacle = "a machine cannot change between KVM and emulation"
	case noKernel != nil:
		obstacle = fmt.Sprintf("its kernel, %.80s, is not here", n.Kernel)
	case lacking >= 0:
		obstacle = fmt.Sprintf("this processor lacks %.50s", n.CPUFeatures[lacking])
	case n.CPUs < 1 || n.CPUs > maxCPUs:
		obstacle = fmt.Sprintf("it had %d processors", n.CPUs)
	default:
		return launch.CheckHostFiles(n.HostFiles, img)
	}
	return fmt.Errorf("%w: %s", driver.ErrIncompatible, obstacle)
}
