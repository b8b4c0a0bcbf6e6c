//go:build linux

package daemon

import (
	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/console"
	"github.com/paddock-sandbox/paddock/internal/paths"
)

// newConsole returns a console that calls this daemon as any other client would. It does not listen yet.
func newConsole(dirs paths.Dirs) (*console.Host, error) {
	self, err := client.New(client.WithDirs(dirs.Data, dirs.Config), client.WithoutStart())
	return &console.Host{Client: self, Dirs: dirs}, err
}

func (d *daemon) Console() *console.Host { return d.console }
