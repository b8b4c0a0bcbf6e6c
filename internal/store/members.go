package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

// keepLost is how long a lost node's rows wait for its return.
const keepLost = 30 * 24 * time.Hour

// Join records a member of a cluster, or its return, with a lease from now.
func (s *Store) Join(ctx context.Context, m api.Member, lease time.Duration) error {
	_, err := s.writeMember(ctx, m, lease, `
		INSERT INTO members (id, role, name, address, state, lease_until, details) VALUES ($1, $2, $3, $4, $5, `+s.now+` + $6, $7)
		ON CONFLICT (id) DO UPDATE SET role = $2, name = $3, address = $4, state = $5, lease_until = excluded.lease_until, details = $7`)
	return err
}

// Renew is Join for a member in good standing. It reports false for one that was declared lost.
func (s *Store) Renew(ctx context.Context, m api.Member, lease time.Duration) (bool, error) {
	return s.writeMember(ctx, m, lease, `
		UPDATE members SET role = $2, name = $3, address = $4, state = $5, lease_until = `+s.now+` + $6, details = $7
		WHERE id = $1 AND state <> 'lost'`)
}

func (s *Store) writeMember(ctx context.Context, m api.Member, lease time.Duration, query string) (bool, error) {
	details, err := json.Marshal(m.Load)
	if err != nil {
		return false, err
	}
	return changes(ctx, s.db, query, m.ID, m.Role, m.Name, m.Address, m.State, lease.Milliseconds(), string(details))
}

// Leave removes a member that owns nothing. Any other stays until its lease ends.
func (s *Store) Leave(ctx context.Context, id string) error {
	_, err := s.db.ExecContext(ctx, `DELETE FROM members WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE node = $1)`, id)
	return err
}

// Members returns all members by name, and their loads if asked.
func (s *Store) Members(ctx context.Context, withLoads bool) ([]api.Member, error) {
	details := `'{}'`
	if withLoads {
		details = `details`
	}
	return gather(ctx, s.db, func(rows *sql.Rows, m *api.Member) error {
		var load []byte
		if err := rows.Scan(&m.ID, &m.Role, &m.Name, &m.Address, &m.State, &load); err != nil {
			return err
		}
		return json.Unmarshal(load, &m.Load)
	}, `SELECT id, role, name, address, state, `+details+` FROM members ORDER BY name, id`)
}

// DeclareLost marks the members whose leases have ended, and returns their ids. Of their
// sandboxes, those at rest in the bucket wait for a new owner, and the others are lost with them.
func (s *Store) DeclareLost(ctx context.Context) (lost []string, err error) {
	overdue := `state <> 'lost' AND lease_until < ` + s.now
	ids, err := gather(ctx, s.db, scanOne[string], `SELECT id FROM members WHERE `+overdue)
	for _, id := range ids {
		err = s.together(ctx, func(tx *sql.Tx) error {
			// This holds up the member's renewal, which so learns of all that follows.
			if marked, err := changes(ctx, tx, `UPDATE members SET state = 'lost' WHERE id = $1 AND `+overdue, id); !marked {
				return err
			}
			lost = append(lost, id)
			if _, err := tx.ExecContext(ctx, `UPDATE sandboxes SET node = '', epoch = epoch + 1 WHERE node = $1 AND save IS NOT NULL`, id); err != nil {
				return err
			}
			_, err := tx.ExecContext(ctx, `UPDATE sandboxes SET state = 'lost', phase = '' WHERE node = $1 AND state <> 'killed'`, id)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return lost, err
}

// ForgetLost removes the lost members that own nothing, or have been away for keepLost.
func (s *Store) ForgetLost(ctx context.Context) error {
	if _, err := s.db.ExecContext(ctx, `
		DELETE FROM sandboxes WHERE node IN (SELECT id FROM members WHERE state = 'lost' AND lease_until < `+s.now+` - $1)`,
		keepLost.Milliseconds()); err != nil {
		return err
	}
	_, err := s.db.ExecContext(ctx, `DELETE FROM members WHERE state = 'lost' AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE node = members.id)`)
	return err
}
