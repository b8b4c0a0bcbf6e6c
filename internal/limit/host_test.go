//go:build linux

package limit

import (
	"math"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/cgroup"
)

func TestPlanFillsDefaults(t *testing.T) {
	host := &Host{cpus: 4, memory: 6 * gib, dataDir: t.TempDir()}
	filled, enforcement, err := host.Plan(api.Limits{TimeoutMS: 5})
	if err != nil || filled.DiskBytes < minDisk || filled.DiskBytes > maxDefaultDisk {
		t.Fatal(filled, err)
	}
	if want := (api.Limits{CPUs: 4, MemoryBytes: 3 * gib, DiskBytes: filled.DiskBytes, Processes: 2048, TimeoutMS: 5}); filled != want {
		t.Errorf("got %+v, want %+v", filled, want)
	}
	if want := (api.Enforcement{CPUs: "affinity", Memory: "watchdog", Disk: "file server", Processes: "guest kernel"}); enforcement != want {
		t.Errorf("got %+v, want %+v", enforcement, want)
	}
}

func TestPlanRefusesWhatIsOutOfRange(t *testing.T) {
	host := &Host{cpus: 4, memory: 6 * gib}
	for _, asked := range []api.Limits{
		{CPUs: -1}, {CPUs: 0.01}, {CPUs: 5}, {CPUs: math.NaN()}, {CPUs: math.Inf(1)},
		{MemoryBytes: 512}, {MemoryBytes: -1}, {MemoryBytes: math.MinInt64}, {MemoryBytes: 7 * gib},
		{DiskBytes: 10}, {DiskBytes: -1}, {Processes: 1}, {Processes: -1}, {Processes: math.MaxInt},
		{TimeoutMS: -1}, {TimeoutMS: math.MaxInt64},
	} {
		if _, _, err := host.Plan(asked); !api.IsKind(err, api.Invalid) || api.AsError(err).Hint == "" {
			t.Errorf("%+v: %v", asked, err)
		}
	}
	edge := api.Limits{CPUs: 4, MemoryBytes: minMemory, DiskBytes: minDisk, Processes: minProcesses}
	if filled, _, err := host.Plan(edge); err != nil || filled != edge {
		t.Errorf("control: %+v, %v", filled, err)
	}
}

func TestPartOfACPUNeedsACgroup(t *testing.T) {
	// As systemd before 252 delegates.
	host := &Host{cpus: 4, memory: gib, parent: cgroup.Group{{V2: true, Controllers: []cgroup.Controller{cgroup.Memory, cgroup.Tasks}}}}
	if _, _, err := host.Plan(api.Limits{CPUs: 0.5}); !api.IsKind(err, api.Unsupported) {
		t.Errorf("without the controller: %v", err)
	}
	host.parent = append(host.parent, cgroup.Dir{Controllers: []cgroup.Controller{cgroup.CPU}})
	_, enforcement, err := host.Plan(api.Limits{CPUs: 0.5})
	if err != nil || enforcement.CPUs != "cgroup v1" || enforcement.Memory != "cgroup v2" {
		t.Errorf("with it: %+v, %v", enforcement, err)
	}
}
