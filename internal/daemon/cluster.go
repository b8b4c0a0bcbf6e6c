//go:build linux

package daemon

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"runtime"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/cluster"
	"github.com/paddock-sandbox/paddock/internal/cluster/node"
	"github.com/paddock-sandbox/paddock/internal/cluster/replica"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/edge"
	"github.com/paddock-sandbox/paddock/internal/metrics"
	"github.com/paddock-sandbox/paddock/internal/paths"
	"github.com/paddock-sandbox/paddock/internal/saved"
	"github.com/paddock-sandbox/paddock/internal/version"
)

// member is nil unless the daemon is a node. It is safe on nil.
func (f *front) member() *node.Node {
	if f == nil {
		return nil
	}
	return f.node
}

// Members lists the cluster that the daemon is a node of.
func (d *daemon) Members(ctx context.Context) ([]api.Member, error) {
	if n := d.front.member(); n != nil {
		return n.Members(ctx)
	}
	return nil, api.Errorf(api.Unsupported, "this Paddock is not part of a cluster").WithHint("docs/kubernetes.md says how to make one.")
}

// checkRole fails for a daemon that would run alone where a member belongs.
func checkRole(dirs paths.Dirs, settings config.Settings, serving bool) error {
	switch role := settings.Get(config.Role); {
	case role != "" && !serving:
		return api.Errorf(api.Unavailable, "this %s of a cluster is not running", role).WithHint("Start it with `paddock serve`.")
	case role == "" && settings.Has(config.Database):
		return api.Errorf(api.Invalid, "only a member of a cluster uses a database").WithHint("Give --role node or --role replica too.")
	case role != api.RoleNode:
		return node.CheckAlone(dirs.Data)
	}
	return nil
}

// serveNode is Serve for a node, once it has the folder.
func (f *front) serveNode(ctx context.Context, dirs paths.Dirs) error {
	defer f.node.Close()
	if err := f.node.Connect(ctx, f.public.Addr()); err != nil {
		return unlessStopped(ctx, err)
	}
	return run(ctx, dirs, f)
}

func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// serveReplica is Serve for a replica, which has no sandboxes, and keeps nothing in its folder but its socket.
func (f *front) serveReplica(ctx context.Context, dirs paths.Dirs, settings config.Settings) error {
	structureLog(settings)
	member, err := cluster.New(settings, saved.NewID())
	if err != nil {
		return err
	}
	defer member.Close()
	if err := member.Connect(ctx, f.public.Addr()); err != nil {
		return unlessStopped(ctx, err)
	}
	socket, err := listen(dirs.Socket())
	if err != nil {
		return err
	}
	defer os.Remove(dirs.Socket())
	routing, endRouting := context.WithCancel(context.WithoutCancel(ctx))
	defer endRouting()
	r, left, err := replica.Start(routing, member)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	measures := metrics.New(func() []api.Sandbox { return nil })
	routes := edge.New(f.status, r.Teams, nil, nil) // the node that serves a call records it
	routes.Observe = measures.CountRequests(f.public.Connections)
	status := api.DaemonStatus{PID: os.Getpid(), Version: version.Version, StartedAt: time.Now().UTC(), DataDir: dirs.Data, Socket: dirs.Socket()}
	native := r.Operator(replica.Process{Server: f.status, Stop: stop, Status: func() api.DaemonStatus {
		now := status
		now.Goroutines = runtime.NumGoroutine()
		return now
	}})
	// It stays ready in an outage, since it still reaches the sandboxes that run.
	f.open(r.Mount(routes, native), measures.Handler(), func(context.Context) error { return nil })
	slog.Info("Paddock is serving", "role", api.RoleReplica, "url", f.status.URL, "domain", f.status.Domain)

	local := make(chan error, 1)
	go func() { local <- serve(routing, socket, native) }()
	select {
	case err = <-f.public.Failed():
	case <-ctx.Done():
	}
	f.public.Drain(ctx)
	endRouting()
	<-left
	return errors.Join(err, <-local)
}

// open lets requests through on both ports.
func (f *front) open(routes, scrape http.Handler, ready func(context.Context) error) {
	f.public.Open(routes, ready)
	if f.metrics != nil {
		scrapes := http.NewServeMux()
		scrapes.Handle("GET /metrics", scrape)
		f.metrics.Open(scrapes, ready)
	}
}
