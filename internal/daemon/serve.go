//go:build linux

package daemon

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"syscall"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/cluster/node"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/e2b"
	"github.com/paddock-sandbox/paddock/internal/edge"
	"github.com/paddock-sandbox/paddock/internal/paths"
)

// front is what `paddock serve` adds to a daemon.
type front struct {
	public      *edge.Listener
	metrics     *edge.Listener    // nil unless asked for
	certificate *edge.Certificate // nil without TLS
	status      api.ServerStatus
	node        *node.Node // nil unless the daemon is one of a cluster's
}

// Serve is Run with a TCP port. It takes the place of a daemon that was started
// on demand, but only once its own settings have proved good.
func Serve(ctx context.Context, dirs paths.Dirs) error {
	settings, err := loadSettings(dirs)
	if err != nil {
		return err
	}
	if err := cmp.Or(checkCeiling(settings), checkRole(dirs, settings, true)); err != nil {
		return err
	}
	serving, err := claimToServe(dirs.Data)
	if err != nil {
		return err
	}
	defer serving.Close()
	f := &front{}
	defer f.close()
	if settings.Get(config.Role) == api.RoleNode {
		if f.node, err = node.New(settings, dirs.Data); err != nil {
			return err
		}
	}
	if err := f.listen(ctx, settings); err != nil {
		return err
	}
	lock, err := takeOver(ctx, dirs.Data)
	if err != nil {
		return err
	}
	defer lock.Close()
	switch settings.Get(config.Role) {
	case api.RoleNode:
		return f.serveNode(ctx, dirs)
	case api.RoleReplica:
		return f.serveReplica(ctx, dirs, settings)
	}
	return run(ctx, dirs, f)
}

func checkCeiling(settings config.Settings) error {
	if settings.Get(config.DefaultEgress) == config.EgressPublic && settings.Get(config.MaxEgress) == config.EgressClosed {
		return api.Errorf(api.Invalid, "default-egress is public, but max-egress is closed").WithHint("Leave one of them out.")
	}
	return nil
}

func (f *front) listen(ctx context.Context, settings config.Settings) (err error) {
	if settings.Has(config.TLSCert) != settings.Has(config.TLSKey) {
		return api.Errorf(api.Invalid, "HTTPS needs both a certificate and its key").WithHint("Give --tls-cert and --tls-key together.")
	}
	var secure *tls.Config
	if f.node != nil {
		secure = f.node.TLS
	} else if settings.Has(config.TLSCert) {
		if f.certificate, err = edge.LoadCertificate(settings.Get(config.TLSCert), settings.Get(config.TLSKey)); err != nil {
			return err
		}
		secure = f.certificate.TLS()
	}
	if f.public, err = listenOn(ctx, settings, config.Listen, secure); err != nil {
		return err
	}
	f.status = edge.Locate(settings, f.public.Addr().String())
	f.status.Serving = true
	if settings.Has(config.MetricsListen) {
		f.metrics, err = listenOn(ctx, settings, config.MetricsListen, nil)
	}
	return err
}

func listenOn(ctx context.Context, settings config.Settings, key *config.Key, secure *tls.Config) (*edge.Listener, error) {
	listener, err := edge.Listen(ctx, settings.Get(key), secure, edge.DefaultBounds)
	switch {
	case errors.Is(err, syscall.EACCES):
		return nil, api.Errorf(api.Denied, "%w", err).WithHint("Ports below 1024 need root. Choose another with --%s.", key.Name)
	case err != nil:
		return nil, api.Errorf(api.Conflict, "%w", err).WithHint("Choose another address with --%s.", key.Name)
	}
	return listener, nil
}

func (f *front) close() {
	for _, listener := range []*edge.Listener{f.public, f.metrics} {
		if listener != nil {
			listener.Close()
		}
	}
}

// serve keeps the Unix socket open until the port has drained.
func (f *front) serve(ctx context.Context, d *daemon, socket net.Listener, native http.Handler) error {
	routes := edge.New(f.status, d.teams, d.audit, d.ports())
	routes.Observe = d.metrics().CountRequests(f.public.Connections)
	mounted, unmount := context.WithCancel(context.WithoutCancel(ctx))
	defer unmount()
	control, err := d.mount(mounted, routes)
	if err != nil {
		return err
	}
	if f.node == nil {
		d.operators.Mount(routes, native)
		f.open(routes, d.Metrics(), d.sandboxes.Store.Ping)
		f.announce(d.sandboxes.Settings, d.sandboxes.Images.Has(api.BaseImage))
	} else {
		defer f.node.Stop()
		if err := f.node.Start(ctx, d.schedules, control); err != nil {
			return unlessStopped(ctx, err)
		}
		f.open(f.node.Gate(routes, native), d.Metrics(), d.sandboxes.Store.Ping)
		native = f.node.Operator(native)
		slog.Info("Paddock is serving", "role", api.RoleNode, "name", f.node.Name, "egress", describeEgress(d.sandboxes.Settings))
	}
	control.Prepare(d.sandboxes.Settings.All(config.Prepare))
	_, _ = systemd.SdNotify(false, systemd.SdNotifyReady) // does nothing unless systemd asked

	local := make(chan error, 1)
	go func() { local <- serve(mounted, socket, native) }()
	select {
	case err = <-local:
		return err
	case err = <-f.public.Failed():
	case <-ctx.Done():
	}
	_, _ = systemd.SdNotify(false, systemd.SdNotifyStopping)
	if f.node != nil {
		f.node.Drain()
	} else {
		slog.Info("stopping; sandboxes go on")
	}
	f.public.Drain(ctx)
	unmount()
	return errors.Join(err, <-local)
}

// ports serves the sandboxes of teams. The operator's own have no URLs.
func (d *daemon) ports() *edge.Ports {
	return &edge.Ports{
		Rules: func(id string) (edge.PortRules, error) {
			a, err := e2b.Lookup(d.sandboxes, id)
			return edge.PortRules{TrafficToken: a.TrafficToken, AccessToken: a.Token, MaskHost: a.MaskHost, HTTPSPorts: a.HTTPSPorts}, err
		},
		Dial: func(ctx context.Context, id string, port int) (net.Conn, error) {
			return d.sandboxes.Dial(ctx, id, port)
		},
	}
}
