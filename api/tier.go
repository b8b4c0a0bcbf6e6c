package api

import "slices"

// The isolation tiers.
const (
	ProcessTier   = "process"
	ContainerTier = "container"
	GVisorTier    = "gvisor"
	MicroVMTier   = "microvm"
)

// Tiers go from the weakest to the strongest.
var Tiers = []string{ProcessTier, ContainerTier, GVisorTier, MicroVMTier}

// The capabilities that a tier declares.
const (
	HasOwnKernel   = "own-kernel"
	CanKeepMemory  = "memory" // pause, and forks and snapshots with processes
	CanFreeze      = "freeze"
	CanUseImages   = "images" // others than host
	CanSwitchUsers = "users"
	CanSudo        = "sudo"
	CanShare       = "shares" // and --mount
	CanUseVolumes  = "volumes"
	// CanRefuseWrites means that a write fails at the disk limit. Otherwise the sandbox ends there.
	CanRefuseWrites = "disk-errors"
)

// Capabilities lists them all.
var Capabilities = []string{HasOwnKernel, CanKeepMemory, CanFreeze, CanUseImages, CanSwitchUsers, CanSudo, CanShare, CanUseVolumes, CanRefuseWrites}

// Tier is what an isolation tier can do on the daemon's machine.
type Tier struct {
	Name      string `json:"name"`
	Available bool   `json:"available"`
	// Problem and Fix say why it is not available, and what to do.
	Problem string `json:"problem,omitempty"`
	Fix     string `json:"fix,omitempty"`
	// Note qualifies one that is.
	Note         string       `json:"note,omitempty"`
	Capabilities []Capability `json:"capabilities,omitempty"`
}

// Capability is one thing that a tier can or cannot do.
type Capability struct {
	Name string `json:"name"`
	Has  bool   `json:"has"`
	Why  string `json:"why,omitempty"`
	Fix  string `json:"fix,omitempty"`
}

// Capability returns the named one. What is not declared is lacking.
func (t Tier) Capability(name string) Capability {
	if i := slices.IndexFunc(t.Capabilities, func(c Capability) bool { return c.Name == name }); i >= 0 {
		return t.Capabilities[i]
	}
	return Capability{Name: name}
}

// Has reports whether the tier declares the capability.
func (t Tier) Has(capability string) bool { return t.Capability(capability).Has }
