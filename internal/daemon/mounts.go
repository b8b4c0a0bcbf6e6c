//go:build linux

package daemon

import (
	"context"
	"net/http"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/daytona"
	"github.com/paddock-sandbox/paddock/internal/e2b"
	"github.com/paddock-sandbox/paddock/internal/e2b/envd"
	"github.com/paddock-sandbox/paddock/internal/e2b/interpreter"
	"github.com/paddock-sandbox/paddock/internal/edge"
	"github.com/paddock-sandbox/paddock/internal/mcp/hosted"
	"github.com/paddock-sandbox/paddock/internal/vercel"
)

// mount puts on the TCP port all that `paddock serve` offers. ctx ends when the daemon stops.
func (d *daemon) mount(ctx context.Context, front *edge.Server) (*e2b.Server, error) {
	envd.Mount(ctx, front, d.sandboxes)
	interpreter.Mount(front, d.sandboxes, d.ports())
	parts := e2b.Config{Sandboxes: d.sandboxes, Teams: d.teams, Builder: d.builder, Status: front.Status}
	if n := d.front.member(); n != nil {
		parts.Cluster = n
	}
	control, err := e2b.New(ctx, parts)
	if err != nil {
		return nil, err
	}
	control.Mount(front)
	hosted.Mount(ctx, front, control)
	daytona.Mount(front, control)
	vercel.Mount(front, control)
	front.Handle("/", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		edge.Fail(w, api.Errorf(api.NotFound, "there is no route %s %s", r.Method, r.URL.EscapedPath()))
	}))
	return control, nil
}
