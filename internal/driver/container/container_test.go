//go:build linux

package container

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver/drivertest"
	"github.com/paddock-sandbox/paddock/internal/driver/native"
	"github.com/paddock-sandbox/paddock/internal/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }

func TestConformance(t *testing.T) {
	bin := e2e.Binaries(t)
	d := &Driver{Driver: native.Driver{Helper: filepath.Join(bin, "paddock-native"), State: t.TempDir(), Criu: os.Getenv(e2e.CriuVariable)}}
	agent := filepath.Join(bin, "paddock-guest")
	if os.Geteuid() == 0 || os.Geteuid() == drivertest.OrdinaryID {
		if sudo := d.Probe(t.Context(), agent).Capability(api.CanSudo); !sudo.Has {
			t.Errorf("the tier has no sudo: %s", sudo.Why)
		}
	}
	if d.Criu != "" {
		if memory := d.Probe(t.Context(), agent).Capability(api.CanKeepMemory); !memory.Has {
			t.Fatalf("the tier keeps no memory: %s", memory.Why)
		}
	}
	drivertest.Run(t, d, agent)

	// Only the driver can remove what belongs to subordinate ids.
	err := os.RemoveAll(filepath.Join(d.State, "host"))
	unused, listErr := d.Unused()
	for _, dir := range unused {
		err = errors.Join(err, d.RemoveUnused(dir))
	}
	if left, _ := filepath.Glob(d.State + "/views/*"); errors.Join(err, listErr) != nil || len(left) > 0 {
		t.Errorf("removed %d views, and left %v: %v", len(unused), left, errors.Join(err, listErr))
	}
}

// A user without them gets the process tier's guest, whose suite has run.
func TestWithSubordinateIDs(t *testing.T) {
	e2e.GiveSubordinateIDs(t, drivertest.OrdinaryID)
	drivertest.AsOrdinaryUser(t, e2e.Binaries(t))
}
