package store

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	// postgresConnections is each member's share of the server's max_connections.
	postgresConnections = 4
	connectTimeout      = 5 * time.Second
	postgresNow         = `CAST(EXTRACT(EPOCH FROM statement_timestamp()) * 1000 AS BIGINT)`
)

// OpenPostgres is Open for a PostgreSQL URL. Many processes may call it at once.
func OpenPostgres(ctx context.Context, url string) (*Store, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		// The parser's message could repeat the password.
		return nil, api.Errorf(api.Invalid, "the database's URL, or a file that it names, cannot be read").
			WithHint("Its form is postgres://USER:PASSWORD@HOST/DATABASE?sslmode=verify-full.")
	}
	probing := net.KeepAliveConfig{Enable: true, Idle: connectTimeout, Interval: connectTimeout, Count: 3}
	config.DialFunc = (&net.Dialer{KeepAliveConfig: probing, Control: boundSilence}).DialContext
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	// A member that is cut off in a transaction must not keep its locks.
	config.RuntimeParams["idle_in_transaction_session_timeout"] = "10s"
	s := &Store{db: stdlib.OpenDB(*config), now: postgresNow, hosts: []string{config.Host}}
	for _, other := range config.Fallbacks {
		s.hosts = append(s.hosts, other.Host)
	}
	s.db.SetMaxOpenConns(postgresConnections)
	s.db.SetMaxIdleConns(postgresConnections)
	alone, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 300))
	if err == nil {
		err = migrate(ctx, s.db, goose.DialectPostgres, goose.WithSessionLocker(alone))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("opening the database %s on %s: %w", config.Database, config.Host, err), s.Close())
	}
	return s, nil
}

// Hosts names the database's servers, if it has any.
func (s *Store) Hosts() []string { return slices.Compact(slices.Clone(s.hosts)) }

// IsOutage tells a server that is away from one that has answered and refused.
func IsOutage(err error) bool {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		const connection, resources, shutdown, readOnly = "08", "53", "57", "25006"
		return refusal.Code == readOnly || slices.Contains([]string{connection, resources, shutdown}, refusal.Code[:min(2, len(refusal.Code))])
	}
	_, ours := errors.AsType[*api.Error](err)
	return err != nil && !ours
}

// isCollision reports whether another session made the same thing at the same moment.
func isCollision(err error) bool {
	const uniqueViolation, duplicateTable, duplicateObject = "23505", "42P07", "42710"
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.Contains([]string{uniqueViolation, duplicateTable, duplicateObject}, refusal.Code)
}
