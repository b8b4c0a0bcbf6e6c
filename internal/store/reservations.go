package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

// Reserve records something that a team is about to make, and returns its other reservations.
// It writes before it reads, so of two callers at once, at least one sees the other.
func (s *Store) Reserve(ctx context.Context, id, team string, want api.Resources, term time.Duration) ([]api.Resources, error) {
	details, err := json.Marshal(want)
	if err != nil {
		return nil, err
	}
	if _, err := s.db.ExecContext(ctx, `INSERT INTO reservations (id, team, expires_at, details) VALUES ($1, $2, `+s.now+` + $3, $4)`,
		id, team, term.Milliseconds(), string(details)); err != nil {
		return nil, err
	}
	return gather(ctx, s.db, func(rows *sql.Rows, other *api.Resources) error {
		if err := rows.Scan(&details); err != nil {
			return err
		}
		return json.Unmarshal(details, other)
	}, `SELECT details FROM reservations WHERE team = $1 AND id <> $2 AND expires_at > `+s.now, team, id)
}

// Unreserve removes a reservation, and those of its team that have expired.
func (s *Store) Unreserve(ctx context.Context, id, team string) error {
	_, err := s.db.ExecContext(ctx, `DELETE FROM reservations WHERE team = $1 AND (id = $2 OR expires_at <= `+s.now+`)`, team, id)
	return err
}

// SandboxesHeld sums a team's sandboxes over a cluster. Lost ones do not count.
func (s *Store) SandboxesHeld(ctx context.Context, team string) (held api.Resources, err error) {
	err = s.db.QueryRowContext(ctx, `
		SELECT count(*), COALESCE(SUM(cpus), 0), CAST(COALESCE(SUM(memory_bytes), 0) AS BIGINT), CAST(COALESCE(SUM(disk_bytes), 0) AS BIGINT)
		FROM sandboxes WHERE team = $1 AND phase <> ''`, team).Scan(&held.Sandboxes, &held.CPUs, &held.MemoryBytes, &held.DiskBytes)
	return held, err
}

// Claim reserves an id for no team, unless it is reserved already.
func (s *Store) Claim(ctx context.Context, id string, term time.Duration) (bool, error) {
	return changes(ctx, s.db, `INSERT INTO reservations (id, team, expires_at, details) VALUES ($1, '', `+s.now+` + $2, '{}')
		ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at WHERE reservations.expires_at <= `+s.now, id, term.Milliseconds())
}
