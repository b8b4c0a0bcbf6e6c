// Package cluster is what nodes and replicas have in common: the secret, the
// database, the lease, and the values that all of them keep a copy of.
//
// Members agree through PostgreSQL alone. A lease decides only where new sandboxes
// go and which are called lost. Who may run a sandbox is decided in package store, without clocks.
package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"log/slog"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/store"
	"github.com/paddock-sandbox/paddock/internal/version"
)

const (
	// Tick is how often a member renews its lease, and looks at the cluster.
	Tick       = time.Second
	leastLease = 3 * Tick
	// queryTimeout is when a silent database counts as away.
	queryTimeout = 5 * time.Second
	// SharedJoin names a value that changes whenever a member joins.
	SharedJoin = "join"
	// sharedCheck names a value whose only use is to fail with the wrong secret.
	sharedCheck = "check"
)

// ErrOutage is the error of all that needs the database while it is away.
var ErrOutage = api.Errorf(api.Unavailable, "the cluster's database is not answering; running sandboxes go on").WithHint("Try again.")

// Member is this process's part in a cluster.
type Member struct {
	ID, Name, Role string
	Secret         Secret
	TLS            *tls.Config
	// Store is the cluster's. Calls that a request waits for go through Ask.
	Store *store.Store

	address  string
	lease    time.Duration
	settings config.Settings
	up       atomic.Bool
	// upSince is when the present run of renewals began. Only Renew and Judge use it.
	upSince time.Time
	shared  sharedValues
}

// New checks the settings. It does not connect yet.
func New(settings config.Settings, id string) (*Member, error) {
	for _, key := range []*config.Key{config.Database, config.ClusterSecret, config.URL} {
		if !settings.Has(key) {
			return nil, api.Errorf(api.Invalid, "a member of a cluster needs the setting %s", key.Name).
				WithHint("Give --%s, or %s. See docs/kubernetes.md.", key.Name, key.Variable())
		}
	}
	host, _ := os.Hostname()
	m := &Member{ID: id, Name: cmp.Or(settings.Get(config.MemberName), host), Role: settings.Get(config.Role), settings: settings}
	if m.lease, _ = time.ParseDuration(settings.Get(config.MemberLease)); m.lease < leastLease {
		return nil, api.Errorf(api.Invalid, "member-lease must be at least %s", leastLease)
	}
	var err error
	if m.Secret, err = ReadSecret(settings.Get(config.ClusterSecret)); err != nil {
		return nil, err
	}
	m.TLS, err = m.Secret.TLS(id)
	return m, err
}

// Connect waits for the database. Listening is the address that the member has bound.
func (m *Member) Connect(ctx context.Context, listening net.Addr) (err error) {
	host, port, _ := net.SplitHostPort(listening.String())
	m.address = cmp.Or(m.settings.Get(config.Advertise), host)
	if net.ParseIP(m.address).IsUnspecified() && m.Role == api.RoleNode {
		return api.Errorf(api.Invalid, "a node that listens on every address must say which one to use").WithHint("Give --advertise.")
	}
	if _, _, noPort := net.SplitHostPort(m.address); noPort != nil {
		m.address = net.JoinHostPort(m.address, port)
	}
	for waited := 0; ; waited++ {
		if m.Store, err = store.OpenPostgres(ctx, m.settings.Get(config.Database)); !store.IsOutage(err) {
			break
		}
		if waited%30 == 0 {
			slog.Warn("waiting for the database", "error", err)
		}
		if !Sleep(ctx, Tick) {
			return ctx.Err()
		}
	}
	if err != nil {
		return err
	}
	m.up.Store(true)
	return m.Change(ctx, sharedCheck, func([]byte) ([]byte, error) { return []byte(sharedCheck), nil })
}

// Close lets go of the database.
func (m *Member) Close() {
	if m.Store != nil {
		_ = m.Store.Close()
	}
}

// Sleep reports false if ctx ends first.
func Sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}

// Ask runs queries. From the first sign of an outage until the next renewal, it
// fails at once with ErrOutage, so that nothing queues for a database that is away.
func (m *Member) Ask(ctx context.Context, queries func(context.Context) error) error {
	if !m.up.Load() {
		return ErrOutage
	}
	return m.try(ctx, queries)
}

// Get is Ask for one query.
func Get[T any](ctx context.Context, m *Member, query func(context.Context) (T, error)) (result T, err error) {
	err = m.Ask(ctx, func(ctx context.Context) (err error) {
		result, err = query(ctx)
		return err
	})
	return result, err
}

// try goes on if its caller leaves, which would cost a connection, and leave a write in doubt.
func (m *Member) try(ctx context.Context, queries func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), queryTimeout)
	defer cancel()
	err := queries(ctx)
	if !store.IsOutage(err) {
		return err
	}
	if m.up.Swap(false) {
		slog.Warn("the database is not answering; running sandboxes go on", "error", err)
	}
	return ErrOutage
}

// Renew extends the lease. It reports whether the member has been out of touch, or is new.
func (m *Member) Renew(ctx context.Context, state api.MemberState, load api.MemberLoad) (returned bool, err error) {
	load.Version = version.Version
	self := api.Member{ID: m.ID, Role: m.Role, Name: m.Name, Address: m.address, State: state, Load: load}
	err = m.try(ctx, func(ctx context.Context) error {
		known, err := m.Store.Renew(ctx, self, m.lease)
		if returned = !known; err == nil && returned {
			err = m.Store.Join(ctx, self, m.lease)
		}
		return err
	})
	if err != nil {
		return false, err
	}
	joined := returned || m.upSince.IsZero()
	if returned = !m.up.Swap(true) || joined; joined {
		_ = m.Change(ctx, SharedJoin, func([]byte) ([]byte, error) { return []byte(rand.Text()), nil }) // or else they find out later
	}
	if returned {
		slog.Info("in touch with the cluster", "role", m.Role, "name", m.Name, "id", m.ID)
		m.upSince = time.Now()
	}
	return returned, nil
}

// Judge declares the members lost whose leases have ended. After an outage of the
// database all have, so it first gives the others a whole lease to come back.
func (m *Member) Judge(ctx context.Context) error {
	if time.Since(m.upSince) < m.lease {
		return nil
	}
	return m.Ask(ctx, func(ctx context.Context) error {
		lost, err := m.Store.DeclareLost(ctx)
		if len(lost) == 0 {
			return err
		}
		slog.Warn("members are lost", "ids", lost)
		return m.Store.ForgetLost(ctx)
	})
}

// Leave takes the member off the list, unless it owns sandboxes.
func (m *Member) Leave(ctx context.Context) {
	_ = m.Ask(ctx, func(ctx context.Context) error { return m.Store.Leave(ctx, m.ID) }) // or else its lease ends
}

// Members lists the cluster's members, with their loads.
func (m *Member) Members(ctx context.Context) ([]api.Member, error) {
	return Get(ctx, m, func(ctx context.Context) ([]api.Member, error) { return m.Store.Members(ctx, true) })
}

// Placement returns a sandbox's row, or nil.
func (m *Member) Placement(ctx context.Context, id string) (*store.Placement, error) {
	return Get(ctx, m, func(ctx context.Context) (*store.Placement, error) { return m.Store.Placement(ctx, id) })
}
