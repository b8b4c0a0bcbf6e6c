package store

import (
	"context"
	"encoding/json"
	"fmt"
)

// Snapshot is a snapshot's row, which never changes.
type Snapshot struct {
	ID, Name string
	Details  json.RawMessage
}

// AddSnapshot adds a row.
func (s *Store) AddSnapshot(ctx context.Context, row Snapshot) error {
	_, err := s.db.ExecContext(ctx, `INSERT INTO snapshots (id, name, details) VALUES ($1, $2, $3)`, row.ID, row.Name, string(row.Details))
	if err != nil {
		return fmt.Errorf("recording snapshot %s: %w", row.Name, err)
	}
	return nil
}

// DeleteSnapshot removes a snapshot's row, if it has one.
func (s *Store) DeleteSnapshot(ctx context.Context, id string) error {
	_, err := s.db.ExecContext(ctx, `DELETE FROM snapshots WHERE id = $1`, id)
	return err
}

// Snapshots returns every row.
func (s *Store) Snapshots(ctx context.Context) ([]Snapshot, error) {
	rows, err := s.db.QueryContext(ctx, `SELECT id, name, details FROM snapshots`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []Snapshot
	for rows.Next() {
		var row Snapshot
		if err := rows.Scan(&row.ID, &row.Name, (*[]byte)(&row.Details)); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}
