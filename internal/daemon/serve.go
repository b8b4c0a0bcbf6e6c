//go:build linux

package daemon

import (
	"context"
	"net"
	"net/http"
	"os"

	"fmt"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/edge"
	"github.com/paddock-sandbox/paddock/internal/paths"
)

// front is what `paddock serve` adds to a daemon.
type front struct {
	listener net.Listener
	status   api.ServerStatus
}

// Serve is Run with a TCP port. It takes the place of a daemon that was started on demand.
func Serve(ctx context.Context, dirs paths.Dirs) error {
	settings, err := loadSettings(dirs)
	if err != nil {
		return err
	}
	serving, err := claimToServe(dirs.Data)
	if err != nil {
		return err
	}
	defer serving.Close()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", settings.Get(config.Listen))
	if err != nil {
		return err
	}
	defer listener.Close()
	f := &front{listener: listener, status: edge.Locate(settings, listener.Addr().String())}
	f.status.Serving = true
	lock, err := takeOver(ctx, dirs.Data)
	if err != nil {
		return err
	}
	defer lock.Close()
	return run(ctx, dirs, f)
}

func (f *front) serve(ctx context.Context, d *daemon, socket net.Listener, native http.Handler) error {
	routes := edge.New(f.status, d.teams)
	if err := d.mount(ctx, routes); err != nil {
		return err
	}
	go func() { _ = serve(ctx, f.listener, routes) }()
	fmt.Fprintf(os.Stdout, "Paddock is serving on %s\n", f.status.URL)
	return serve(ctx, socket, native)
}
