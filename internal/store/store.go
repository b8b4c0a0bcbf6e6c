// Package store is the daemon's lasting record, in SQLite on one host and in PostgreSQL for a cluster.
package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"

	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // the database driver

	"github.com/paddock-sandbox/paddock/api"
)

//go:embed migrations/*.sql
var migrations embed.FS

// Store is safe for concurrent use. A write that has returned survives a power cut.
type Store struct {
	db *sql.DB
	// now is SQL for the database's time in Unix milliseconds: the one thing that the two spell differently.
	now   string
	hosts []string
}

// Open opens the database at path, and makes or migrates it as needed.
func Open(ctx context.Context, path string) (*Store, error) {
	address := url.URL{Scheme: "file", Path: path, RawQuery: url.Values{
		"_pragma": {"journal_mode(WAL)", "synchronous(FULL)", "busy_timeout(10000)", "foreign_keys(ON)"},
	}.Encode()}
	db, err := sql.Open("sqlite", address.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	if err := migrate(ctx, db, goose.DialectSQLite3); err != nil {
		return nil, errors.Join(fmt.Errorf("opening the database %s: %w", path, err), db.Close())
	}
	return &Store{db: db, now: `CAST(unixepoch('subsec') * 1000 AS BIGINT)`}, nil
}

func migrate(ctx context.Context, db *sql.DB, dialect goose.Dialect, options ...goose.ProviderOption) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect, db, files, append(options, goose.WithAllowOutofOrder(true))...)
	if err != nil {
		return err
	}
	current, known, err := provider.GetVersions(ctx)
	if isCollision(err) { // over the table of versions, which is made without the lock
		current, known, err = provider.GetVersions(ctx)
	}
	if err != nil {
		return err
	}
	if current > known {
		return api.Errorf(api.Unsupported, "it was written by a newer Paddock (format %d; this one knows %d)", current, known).
			WithHint("Upgrade Paddock, or set PADDOCK_HOME to another folder.")
	}
	_, err = provider.Up(ctx)
	return err
}

// Ping checks that the database answers.
func (s *Store) Ping(ctx context.Context) error {
	var teams int
	return s.db.QueryRowContext(ctx, `SELECT count(*) FROM teams`).Scan(&teams)
}

// Close closes the database.
func (s *Store) Close() error { return s.db.Close() }
