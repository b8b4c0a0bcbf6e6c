//go:build linux

package e2e

import (
	"os"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

// tierVariable, in the tests' own environment, moves every test to another tier.
const tierVariable = "PADDOCK_TEST_TIER"

// CriuVariable, in the tests' own environment, names a CRIU that must work. `make test-criu` sets it.
const CriuVariable = "PADDOCK_TEST_CRIU"

// AllowTier does what a tier needs before it can be asked for. Call it before the first command.
func (e *Env) AllowTier(tier string) {
	e.t.Helper()
	if tier == api.MicroVMTier {
		e.allowMicroVM()
	}
	if criu := os.Getenv(CriuVariable); tier == api.ContainerTier && criu != "" {
		e.Environ = append(e.Environ, "PADDOCK_CRIU="+criu)
	}
}

// UseTier is AllowTier, and makes tier that of every sandbox that names none, those of keys included.
func (e *Env) UseTier(tier string) {
	e.t.Helper()
	e.AllowTier(tier)
	e.Environ = append(e.Environ, "PADDOCK_DEFAULT_ISOLATION="+tier, "PADDOCK_MIN_ISOLATION=process")
}

// EachTier is EachUser on every tier. An emulated machine is slow, so it has the ordinary user alone.
func EachTier(t *testing.T, test func(t *testing.T, e *Env)) {
	t.Helper()
	for _, tier := range api.Tiers {
		onTier := func(t *testing.T, e *Env) {
			e.UseTier(tier)
			test(t, e)
		}
		t.Run(tier, func(t *testing.T) {
			if tier == api.MicroVMTier {
				onTier(t, NewOrdinary(t))
			} else {
				EachUser(t, onTier)
			}
		})
	}
}
