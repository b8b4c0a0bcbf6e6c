package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

// Sandbox is a sandbox's row. What no query needs is in Details.
type Sandbox struct {
	ID, Name  string
	State     api.State
	CreatedAt time.Time
	Details   json.RawMessage
}

// PutSandbox adds a sandbox or replaces its row.
func (s *Store) PutSandbox(ctx context.Context, row Sandbox) error {
	_, err := s.db.ExecContext(ctx, `
		INSERT INTO sandboxes (id, name, state, created_at, details) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (id) DO UPDATE SET name = $2, state = $3, created_at = $4, details = $5`,
		row.ID, sql.NullString{String: row.Name, Valid: row.Name != ""}, row.State, row.CreatedAt.UnixNano(), string(row.Details))
	if err != nil {
		return fmt.Errorf("recording sandbox %s: %w", row.ID, err)
	}
	return nil
}

// DeleteSandbox removes a sandbox's row, if it has one.
func (s *Store) DeleteSandbox(ctx context.Context, id string) error {
	_, err := s.db.ExecContext(ctx, `DELETE FROM sandboxes WHERE id = $1`, id)
	return err
}

// Sandboxes returns every row.
func (s *Store) Sandboxes(ctx context.Context) ([]Sandbox, error) {
	rows, err := s.db.QueryContext(ctx, `SELECT id, COALESCE(name, ''), state, created_at, details FROM sandboxes`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []Sandbox
	for rows.Next() {
		var row Sandbox
		var createdAt int64
		if err := rows.Scan(&row.ID, &row.Name, &row.State, &createdAt, (*[]byte)(&row.Details)); err != nil {
			return nil, err
		}
		row.CreatedAt = time.Unix(0, createdAt).UTC()
		all = append(all, row)
	}
	return all, rows.Err()
}
