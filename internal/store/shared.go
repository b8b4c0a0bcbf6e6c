package store

import (
	"context"
	"database/sql"
)

// SharedTeams names a shared value that is empty, and changes with any team or key.
const SharedTeams = "teams"

// Shared is a small value of which each member of a cluster keeps a copy.
type Shared struct {
	Name     string
	Revision int64
	Value    []byte // nil once it is withdrawn
}

// SharedSince returns the values that have changed after a revision, in the order in which they did.
func (s *Store) SharedSince(ctx context.Context, revision int64) ([]Shared, error) {
	return gather(ctx, s.db, func(rows *sql.Rows, v *Shared) error { return rows.Scan(&v.Name, &v.Revision, &v.Value) },
		`SELECT name, revision, value FROM shared WHERE revision > $1 ORDER BY revision`, revision)
}

// ChangeShared replaces a value with what edit makes of it. All other changes wait
// meanwhile, so edit must be quick and must not use the store.
func (s *Store) ChangeShared(ctx context.Context, name string, edit func(old []byte) (next []byte, changed bool, err error)) error {
	return s.together(ctx, func(tx *sql.Tx) error { return changeShared(ctx, tx, name, edit) })
}

func changeShared(ctx context.Context, tx *sql.Tx, name string, edit func([]byte) ([]byte, bool, error)) error {
	// The counter's lock makes revisions commit in order, so that a reader can miss none.
	var revision int64
	if err := tx.QueryRowContext(ctx, `UPDATE shared_revision SET latest = latest + 1 RETURNING latest`).Scan(&revision); err != nil {
		return err
	}
	old, err := gather(ctx, tx, scanOne[[]byte], `SELECT value FROM shared WHERE name = $1`, name)
	if err != nil {
		return err
	}
	next, changed, err := edit(append(old, nil)[0])
	if err != nil || !changed {
		return err
	}
	_, err = tx.ExecContext(ctx, `
		INSERT INTO shared (name, revision, value) VALUES ($1, $2, $3) ON CONFLICT (name) DO UPDATE SET revision = $2, value = $3`,
		name, revision, next)
	return err
}

// changeTeams runs a statement on teams or keys, and tells a cluster's members.
func (s *Store) changeTeams(ctx context.Context, query string, args ...any) error {
	return s.together(ctx, func(tx *sql.Tx) error {
		if err := changeShared(ctx, tx, SharedTeams, func([]byte) ([]byte, bool, error) { return nil, true, nil }); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, query, args...)
		return err
	})
}
