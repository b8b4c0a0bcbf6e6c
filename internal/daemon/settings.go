//go:build linux

package daemon

import (
	"os"

	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/paths"
)

// loadSettings reads daemon.toml and the PADDOCK_ variables, once, at the start.
// The keys are in internal/config/daemon.go.
func loadSettings(dirs paths.Dirs) (config.Settings, error) {
	return config.LoadDaemon(dirs.Config, os.Getenv)
}
