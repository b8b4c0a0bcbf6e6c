//go:build linux

// Package daemon puts the daemon together, and is the one place that names every driver.
package daemon

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/bucket"
	"github.com/paddock-sandbox/paddock/internal/build"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/console"
	"github.com/paddock-sandbox/paddock/internal/limit"
	"github.com/paddock-sandbox/paddock/internal/meter"
	"github.com/paddock-sandbox/paddock/internal/metrics"
	"github.com/paddock-sandbox/paddock/internal/operator"
	"github.com/paddock-sandbox/paddock/internal/paths"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/schedule"
	"github.com/paddock-sandbox/paddock/internal/secret"
	"github.com/paddock-sandbox/paddock/internal/server"
	"github.com/paddock-sandbox/paddock/internal/store"
	"github.com/paddock-sandbox/paddock/internal/team"
	"github.com/paddock-sandbox/paddock/internal/version"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

// drainTimeout is how long calls in progress get at a stop. Streams are then cut,
// and their callers attach again through the next daemon.
const drainTimeout = time.Second

type daemon struct {
	dirs      paths.Dirs
	startedAt time.Time
	sandboxes *sandbox.Manager
	schedules *schedule.Scheduler
	console   *console.Host
	teams     *team.Registry
	operators *operator.Keys
	audit     *audit.Log
	metrics   func() *metrics.Metrics
	front     *front // nil in a daemon that was started on demand
	builder   *build.Builder
	stop      context.CancelFunc
}

func (d *daemon) Stop() { d.stop() }

func (d *daemon) Schedules() *schedule.Scheduler { return d.schedules }

func (d *daemon) Builder() *build.Builder { return d.builder }

func (d *daemon) Status() api.DaemonStatus {
	return api.DaemonStatus{
		PID: os.Getpid(), Version: version.Version, StartedAt: d.startedAt,
		DataDir: d.dirs.Data, Socket: d.dirs.Socket(), Sandboxes: len(d.sandboxes.List()),
		Memory: d.sandboxes.MemoryStatus(), Pool: d.sandboxes.PoolStatus(), Goroutines: runtime.NumGoroutine(), CPUs: runtime.NumCPU(),
		Bucket: d.sandboxes.Settings.Get(config.Bucket),
	}
}

// Run serves until ctx ends or a caller stops it. Sandboxes go on afterwards.
// If another daemon has the folder, it returns at once and without an error.
func Run(ctx context.Context, dirs paths.Dirs) error {
	if _, held := serverPID(dirs.Data); held {
		return nil
	}
	lock, err := claim(dirs.Data, daemonLock)
	if err != nil || lock == nil {
		return err
	}
	defer lock.Close()
	return run(ctx, dirs, nil)
}

func run(ctx context.Context, dirs paths.Dirs, front *front) error {
	keepReserve(dirs.Data)
	db, err := store.Open(ctx, filepath.Join(dirs.Data, "paddock.db"))
	if err != nil {
		return err
	}
	defer db.Close()
	config, err := managerConfig(dirs, db)
	if err != nil {
		return err
	}
	log.SetOutput(config.Secrets.Redacting(log.Writer()))
	if front != nil {
		structureLog(config.Settings)
	}
	if err := checkRole(dirs, config.Settings, front != nil); err != nil {
		return err
	}
	// A node keeps only its journal to itself. Teams, schedules and usage are the cluster's.
	record, member := db, front.member()
	if member != nil {
		record, config.Cluster, config.Clustered = member.Store, member, true
	}
	config.Meter = meter.New(record, meter.RatesOf(config.Settings))
	defer config.Meter.Close()
	sandboxes, err := sandbox.Open(ctx, config)
	if err != nil {
		return err
	}
	defer sandboxes.Close()
	listener, err := listen(dirs.Socket())
	if err != nil {
		return err
	}
	defer os.Remove(dirs.Socket())
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	d := &daemon{dirs: dirs, startedAt: time.Now().UTC(), sandboxes: sandboxes, front: front, stop: stop}
	if err := d.openTeams(ctx, record); err != nil {
		return err
	}
	config.Meter.Start(front != nil, meter.Teams{List: d.teams.Teams, Hold: sandboxes.HoldTeam})
	var scheduled schedule.Sandboxes = sandboxes
	if member != nil {
		scheduled = member.Attach(sandboxes, d.teams)
	}
	if d.schedules, err = schedule.Open(ctx, record, scheduled); err != nil {
		return err
	}
	defer d.schedules.Close()
	if d.builder, err = build.New(ctx, sandboxes); err != nil {
		return err
	}
	defer d.builder.Close()
	if d.console, err = newConsole(dirs); err != nil {
		return err
	}
	defer d.console.Close()
	slog.Info("daemon started", "version", version.Version, "pid", os.Getpid())
	if front != nil {
		return front.serve(ctx, d, listener, server.New(d, sandboxes))
	}
	return serve(ctx, listener, server.New(d, sandboxes))
}

func managerConfig(dirs paths.Dirs, db *store.Store) (sandbox.Config, error) {
	settings, err := loadSettings(dirs)
	if err != nil {
		return sandbox.Config{}, err
	}
	var errs []error
	helper := func(name string) string {
		path, err := paths.Helper(name)
		errs = append(errs, err)
		return path
	}
	bases, err := workspace.OpenBases(filepath.Join(dirs.Data, "bases"))
	config := sandbox.Config{
		Dirs: dirs, Settings: settings, Store: db, Bases: bases, Limits: limit.NewHost(dirs.Data), AgentProgram: helper("paddock-guest"),
		Drivers: drivers(dirs, settings, helper),
	}
	errs = append(errs, err)
	config.Bucket, err = bucket.FromSettings(settings)
	errs = append(errs, err)
	config.Secrets, err = secret.Open(filepath.Join(dirs.Data, "secrets"))
	return config, errors.Join(append(errs, err)...)
}

func serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	calls, cutCalls := context.WithCancel(context.WithoutCancel(ctx))
	defer cutCalls()
	srv := &http.Server{
		Handler: handler, ReadHeaderTimeout: time.Minute,
		BaseContext: func(net.Listener) context.Context { return calls },
	}
	failed := make(chan error, 1)
	go func() { failed <- srv.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	drain, cancel := context.WithTimeout(calls, drainTimeout)
	defer cancel()
	if srv.Shutdown(drain) != nil {
		return srv.Close()
	}
	return nil
}
