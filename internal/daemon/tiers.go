//go:build linux

package daemon

import (
	"path/filepath"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/container"
	"github.com/paddock-sandbox/paddock/internal/driver/gvisor"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/qemu"
	"github.com/paddock-sandbox/paddock/internal/driver/native"
	"github.com/paddock-sandbox/paddock/internal/driver/process"
	"github.com/paddock-sandbox/paddock/internal/paths"
)

// drivers names every tier. Helper finds one of Paddock's programs.
func drivers(dirs paths.Dirs, settings config.Settings, helper func(name string) string) map[string]driver.Driver {
	onHostKernel := native.Driver{Helper: helper("paddock-native"), State: filepath.Join(dirs.Data, "native")}
	withCriu := onHostKernel
	withCriu.Criu = settings.Get(config.Criu)
	return map[string]driver.Driver{
		api.ProcessTier:   process.Driver{Driver: onHostKernel},
		api.ContainerTier: &container.Driver{Driver: withCriu},
		api.GVisorTier:    gvisor.Driver{Kernel: helper("paddock-gvisor"), FileServer: helper("paddock-disk"), Builds: filepath.Join(dirs.Data, "builds")},
		api.MicroVMTier: microvm.Driver{
			Monitor: qemu.QEMU{}, Helper: helper("paddock-vm"), Dir: filepath.Join(dirs.Data, api.MicroVMTier), MayEmulate: settings.Bool(config.MicroVMEmulation),
		},
	}
}
