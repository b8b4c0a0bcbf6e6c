//go:build linux

package daemon

import (
	"context"
	"net/http"
	"path/filepath"
	"sync"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/edge"
	"github.com/paddock-sandbox/paddock/internal/metrics"
	"github.com/paddock-sandbox/paddock/internal/operator"
	"github.com/paddock-sandbox/paddock/internal/store"
	"github.com/paddock-sandbox/paddock/internal/team"
)

// openTeams readies what the operator manages through the socket, whether or not the daemon serves.
func (d *daemon) openTeams(ctx context.Context, record *store.Store) (err error) {
	d.audit = audit.New(filepath.Join(d.dirs.Data, "audit"))
	d.metrics = sync.OnceValue(func() *metrics.Metrics { return metrics.New(d.sandboxes.List) })
	if n := d.front.member(); n != nil {
		d.operators = operator.Shared(n)
	} else if d.operators, err = operator.Open(filepath.Join(d.dirs.Data, "operator-keys.json")); err != nil {
		return err
	}
	d.teams, err = team.Open(ctx, record, filepath.Join(d.dirs.Data, "env.seed"))
	return err
}

func (d *daemon) Teams() *team.Registry { return d.teams }

func (d *daemon) Operators() *operator.Keys { return d.operators }

func (d *daemon) Audit() *audit.Log { return d.audit }

func (d *daemon) Metrics() http.Handler { return d.metrics().Handler() }

func (d *daemon) ServerStatus() api.ServerStatus {
	if d.front != nil {
		return d.front.status
	}
	return edge.Locate(d.sandboxes.Settings, d.sandboxes.Settings.Get(config.Listen))
}
