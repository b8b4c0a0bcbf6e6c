//go:build linux

package process

import (
	"path/filepath"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/driver/drivertest"
	"github.com/paddock-sandbox/paddock/internal/driver/native"
	"github.com/paddock-sandbox/paddock/internal/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }

func TestConformance(t *testing.T) {
	bin := e2e.Binaries(t)
	d := Driver{native.Driver{Helper: filepath.Join(bin, "paddock-native"), State: t.TempDir()}}
	drivertest.Run(t, d, filepath.Join(bin, "paddock-guest"))
}

func TestAsAnOrdinaryUser(t *testing.T) {
	drivertest.AsOrdinaryUser(t, e2e.Binaries(t))
}
