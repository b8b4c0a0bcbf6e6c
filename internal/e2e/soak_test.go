//go:build linux

package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
)

const (
	// soakDiskVariable names the small file system, in the copy of the test that has one.
	soakDiskVariable = "PADDOCK_SOAK_DISK"
	// soakAnchor names the sandbox that keeps the copy of the project from being pruned.
	soakAnchor = "anchor"
	// soakPatience is when a call counts as hung. Many clients share few processors.
	soakPatience = 2 * patience
)

// soakPlan is the size of a soak. The seed settles each client's choices and the
// faults, but not how they interleave.
type soakPlan struct {
	ops, clients, restores, seed int
	ordinary                     bool
	// long is set if a size was asked for. Only then is there enough to judge memory by.
	long bool
}

func soakPlanOf(t *testing.T) soakPlan {
	plan := soakPlan{ops: 120, clients: 4, restores: 8, seed: 1, ordinary: os.Getenv("PADDOCK_SOAK_USER") == "ordinary"}
	for name, field := range map[string]*int{"OPS": &plan.ops, "CLIENTS": &plan.clients, "RESTORES": &plan.restores, "SEED": &plan.seed} {
		if text := os.Getenv("PADDOCK_SOAK_" + name); text != "" {
			n, err := strconv.Atoi(text)
			if err != nil || n < 1 {
				t.Fatalf("%s takes a number from 1 up, not %q", name, text)
			}
			*field, plan.long = n, plan.long || name == "OPS"
		}
	}
	return plan
}

// soak is one installation under many clients.
type soak struct {
	soakPlan
	t *testing.T
	e *Env
	// api is for the soak's own questions. It never vanishes.
	api       *client.Client
	workspace *api.Workspace
	// keepsMemory is false on a tier that cannot pause.
	keepsMemory bool
	// disk is a file system that may be filled, if there is one.
	disk  string
	done  atomic.Int64 // operations
	tally soakTally
}

// TestSoak accepts any error while faults are about. It insists that no acknowledged
// write is lost, that no call hangs, and that everything is given back at the end.
func TestSoak(t *testing.T) {
	plan, disk := soakPlanOf(t), os.Getenv(soakDiskVariable)
	if disk == "" && soakOnASmallDisk(t, plan) {
		return
	}
	s := newSoak(t, plan, disk)
	defer s.tally.report(t)
	clients := make([]*soakClient, plan.clients)
	for i := range clients {
		clients[i] = newSoakClient(s, i)
	}
	s.rehearse()
	base := s.baseline()
	faults := rand.New(rand.NewPCG(uint64(plan.seed), 0))
	// A new daemon would hide a leak, so the last one has a third of the work.
	s.storm(clients, plan.ops-plan.ops/3, faults, []soakFault{s.killDaemon, s.killSandboxProcess, s.fillDisk})
	s.storm(clients, plan.ops/3, faults, []soakFault{s.killSandboxProcess, s.fillDisk})
	for _, c := range clients {
		c.checkAndRemoveAll()
	}
	s.restoreOverAndOver()
	if !t.Failed() {
		s.awaitReturnTo(base)
	}
}

// smallDiskScript runs in a mount namespace of its own, which takes the mount with it.
const smallDiskScript = `
truncate -s "$1" "$PADDOCK_SOAK_DISK.img"; mkfs.ext4 -q -m 0 -b 4096 -J size=16 "$PADDOCK_SOAK_DISK.img"; mkdir "$PADDOCK_SOAK_DISK"
mount -o loop "$PADDOCK_SOAK_DISK.img" "$PADDOCK_SOAK_DISK" || exit 77
shift; exec "$@"
`

// soakOnASmallDisk runs this test again, on a file system of its own, if it can.
func soakOnASmallDisk(t *testing.T, plan soakPlan) (ran bool) {
	if os.Geteuid() != 0 {
		t.Log("only root can mount a small disk, so none is filled")
		return false
	}
	dir, err := publicTempDir("paddock-soak-")
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	size := fmt.Sprintf("%dM", 1024+64*plan.clients)
	cmd := exec.Command("unshare", "--mount", "sh", "-ec", smallDiskScript, "sh", size, os.Args[0], "-test.run=^TestSoak$", "-test.v")
	cmd.Env = append(os.Environ(), soakDiskVariable+"="+filepath.Join(dir, "disk"), "PADDOCK_TEST_BIN="+Binaries(t))
	cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
	if err := cmd.Run(); cmd.ProcessState.ExitCode() == 77 {
		t.Log("this machine has no loop device, so no disk is filled")
		return false
	} else if err != nil {
		t.Error(err)
	}
	return true
}

func newSoak(t *testing.T, plan soakPlan, disk string) *soak {
	s := &soak{soakPlan: plan, t: t, disk: disk}
	if Binaries(t); disk != "" {
		t.Setenv("TMPDIR", disk)
	}
	if plan.ordinary {
		s.e = NewOrdinary(t)
	} else {
		s.e = New(t)
	}
	s.e.Environ = append(s.e.Environ, "PADDOCK_POOL_MEMORY=128M", "PADDOCK_POOL_IDLE=1s", "PADDOCK_MEMORY_CAP=4G", "PADDOCK_MEMORY_WAIT=20s")
	for name, lines := range newSoakFiles() {
		s.e.WriteFile(name, lines[0])
	}
	anchor := s.e.Create("--name", soakAnchor, "--workspace", ".")
	s.e.Must("stop", anchor)
	s.api, s.workspace = s.e.Client(), s.e.Inspect(anchor).Workspace
	tier, err := s.api.Tier(t.Context(), s.e.Inspect(anchor).Isolation)
	s.e.must(err)
	s.keepsMemory = tier.Has(api.CanKeepMemory)
	t.Logf("%+v", plan)
	return s
}

// rehearse shows that each operation works without faults, and that a lost write is noticed.
func (s *soak) rehearse() {
	c := newSoakClient(s, s.clients)
	for _, op := range soakOps {
		if err := c.call(op.name, soakNever, op.do); err != nil {
			s.t.Fatalf("%s, with no fault: %v", op.name, err)
		}
	}
	box := c.boxes[0]
	s.e.Must("exec", box.id, "--", "truncate", "-s", "1", soakProjectFile)
	if found, err := readSoakFiles(s.t.Context(), s.api, box.id); err != nil || len(box.files.lost(found, nil)) != 1 {
		s.t.Fatalf("a lost write goes unnoticed: %v", err)
	}
	delete(box.files, soakProjectFile)
	c.checkAndRemoveAll()
}

// storm has the clients make so many operations, with a fault after every few.
func (s *soak) storm(clients []*soakClient, ops int, random *rand.Rand, faults []soakFault) {
	began, end := time.Now(), s.done.Load()+int64(ops)
	var left atomic.Int64
	left.Store(int64(ops))
	var working sync.WaitGroup
	defer working.Wait()
	defer left.Store(0)
	for _, c := range clients {
		working.Go(func() {
			for left.Add(-1) >= 0 && !s.t.Failed() {
				c.step()
				s.done.Add(1)
			}
		})
	}
	// Each client's call ends or is reported within soakPatience, so this wait ends too.
	await := func(ops int) (more bool) {
		for mark := min(s.done.Load()+int64(ops), end); s.done.Load() < mark && !s.t.Failed(); {
			time.Sleep(5 * time.Millisecond)
		}
		return s.done.Load() < end && !s.t.Failed()
	}
	for turn := 0; await(s.clients + random.IntN(4*s.clients)); turn++ {
		faults[turn%len(faults)](random, func() { await(s.clients + random.IntN(s.clients)) })
	}
	s.t.Logf("%d operations in %s", s.done.Load(), time.Since(began).Round(time.Second))
}

// restoreOverAndOver pauses and wakes a few sandboxes, each of which counts in its memory.
func (s *soak) restoreOverAndOver() {
	const chains = 2
	if !s.keepsMemory || s.t.Failed() {
		return
	}
	began := time.Now()
	var working sync.WaitGroup
	for chain := range chains {
		c := newSoakClient(s, s.clients+1+chain)
		working.Go(func() {
			if err := c.restoreChain((s.restores + chain) / chains); err != nil {
				s.t.Errorf("restoring, with no fault: %v", err)
			}
			c.checkAndRemoveAll()
		})
	}
	working.Wait()
	s.t.Logf("%d restores in %s", s.restores, time.Since(began).Round(time.Second))
}
