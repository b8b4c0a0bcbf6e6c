//go:build linux

package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
)

// probed is the last good answer of one driver's Probe.
type probed struct {
	mu   sync.Mutex
	tier api.Tier
}

// Tier says what a tier can do on this machine. Unless fresh is set, it asks only once.
func (m *Manager) Tier(name string, fresh bool) (api.Tier, error) {
	tier := m.Drivers[name]
	if tier == nil {
		return api.Tier{}, api.Errorf(api.Unsupported, "this build has no isolation tier %q", name).
			WithHint("It has: %s.", strings.Join(slices.Sorted(maps.Keys(m.Drivers)), ", "))
	}
	if weakest := m.Settings.Get(config.MinIsolation); m.forbidsTier(name) {
		return api.Tier{
			Name: name, Problem: fmt.Sprintf("the operator allows nothing weaker than %s", weakest),
			Fix: fmt.Sprintf("Use --isolation %s, or change min-isolation in %s.", weakest, config.DaemonFileName),
		}, nil
	}
	entry, _ := m.probes.LoadOrStore(name, &probed{})
	last := entry.(*probed) //nolint:forcetypeassert // nothing else is stored
	last.mu.Lock()
	defer last.mu.Unlock()
	if fresh || !last.tier.Available {
		// The answer is for everyone, so one caller's leaving does not cut it short.
		last.tier = tier.Probe(context.WithoutCancel(m.open), m.AgentProgram)
		last.tier.Name = name
	}
	return last.tier, nil
}

func (m *Manager) forbidsTier(name string) bool {
	return m.Settings.Has(config.MinIsolation) && !config.TierAtLeast(name, m.Settings.Get(config.MinIsolation))
}

// DefaultTier is that of a request that names none.
func (m *Manager) DefaultTier() string {
	if m.Settings.Has(config.MinIsolation) {
		return m.TeamTier()
	}
	return m.Settings.Get(config.DefaultIsolation)
}

// TeamTier is DefaultTier for the holder of a key, for whom there is always a weakest tier.
func (m *Manager) TeamTier() string {
	return config.StrongerTier(m.Settings.Get(config.DefaultIsolation), m.Settings.Get(config.MinIsolation))
}

// buildTier runs a stranger's Dockerfile, so a weak default does not apply to it.
func (m *Manager) buildTier() string {
	return config.StrongerTier(api.GVisorTier, m.Settings.Get(config.MinIsolation))
}

func (m *Manager) availableTier(name string) (api.Tier, error) {
	tier, err := m.Tier(name, false)
	if err == nil && !tier.Available {
		err = api.Errorf(api.Unsupported, "the %s tier is not available: %s", name, tier.Problem).WithHint("%s", tier.Fix)
	}
	return tier, err
}

// checkTeamTier holds a team to the weakest tier, which it has even if min-isolation is not set.
func (m *Manager) checkTeamTier(rec record) error {
	weakest := m.Settings.Get(config.MinIsolation)
	if rec.Tenancy.Team == "" || config.TierAtLeast(rec.Isolation, weakest) {
		return nil
	}
	return api.Errorf(api.Denied, "a team's sandbox may be no weaker than %s here", weakest).
		WithHint("This one is on the %s tier. Make a new one, or have the operator lower min-isolation.", rec.Isolation)
}

const noMemoryWithMounts = "the host's kernel cannot keep the memory of a sandbox with a share or a volume"

// checkTier refuses a sandbox that needs what its tier lacks.
func (m *Manager) checkTier(rec record) error {
	tier, err := m.availableTier(rec.Isolation)
	if err != nil {
		return err
	}
	for _, need := range []struct {
		asked            bool
		capability, what string
	}{
		{len(rec.Image.Binds) == 0, api.CanUseImages, "run an image other than host"},
		{len(rec.Shares) > 0 || rec.Workspace != nil && !rec.hasCopy(), api.CanShare, "show a folder of the host"},
		{len(rec.Volumes) > 0, api.CanUseVolumes, "use volumes"},
		{rec.OnTimeout == api.OnTimeoutPause, api.CanKeepMemory, "keep memory, so its timeout cannot pause it"},
	} {
		if need.asked && !tier.Has(need.capability) {
			return lacking(tier, need.capability, need.what, "")
		}
	}
	if rec.OnTimeout == api.OnTimeoutPause && !tier.Has(api.HasOwnKernel) && len(rec.Shares)+len(rec.Volumes) > 0 {
		return api.Errorf(api.Unsupported, "%s, so its timeout cannot pause it", noMemoryWithMounts).WithHint("The gvisor tier can: --isolation gvisor.")
	}
	return nil
}

// noteClosedGit says, before a commit fails, that mounts alone cannot guard a git directory that is written to.
func (m *Manager) noteClosedGit(ctx context.Context, rec record) {
	hasGit := func(share api.Share) bool {
		_, err := os.Lstat(filepath.Join(string(share.Source), ".git"))
		return share.Writable && err == nil
	}
	if tier, _ := m.Tier(rec.Isolation, false); !tier.Has(api.HasOwnKernel) && slices.ContainsFunc(rec.Shares, hasGit) {
		notify(ctx, "the %s tier shows a live .git read-only: commit from outside, or use a copy or --isolation gvisor", tier.Name)
	}
}

// planLimits is limit.Host's Plan, on a sandbox's own tier.
func (m *Manager) planLimits(rec record) (api.Limits, api.Enforcement, error) {
	limits, kept, err := m.Limits.Plan(rec.Asked)
	if tier, _ := m.Tier(rec.Isolation, false); tier.Available { // checkTier refuses one that is not
		if !tier.Has(api.CanRefuseWrites) {
			kept.Disk = "watchdog"
		}
		if !tier.Has(api.HasOwnKernel) {
			kept.Processes = "RLIMIT_NPROC"
		}
	}
	return limits, kept, err
}

func lacking(tier api.Tier, capability, what, instead string) error {
	gap := tier.Capability(capability)
	if gap.Why != "" {
		what += ": " + gap.Why
	}
	fix := cmp.Or(gap.Fix, "The gvisor tier can: --isolation gvisor.")
	return api.Errorf(api.Unsupported, "the %s tier cannot %s", tier.Name, what).WithHint("%s", strings.TrimSpace(instead+" "+fix))
}
