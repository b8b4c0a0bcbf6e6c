package store

import (
	"context"
	"time"
)

// Uptime is one unbroken time in which a daemon was up.
type Uptime struct {
	Host        string
	Began, Seen time.Time
	Serving     bool
	// Closed is set if it ended in order.
	Closed bool
}

// PutUptime records an uptime, or that it has gone on.
func (s *Store) PutUptime(ctx context.Context, u Uptime) error {
	number := map[bool]int64{true: 1}
	_, err := s.db.ExecContext(ctx, `
		INSERT INTO uptimes (host, began_at, seen_at, serving, closed) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (host, began_at) DO UPDATE SET seen_at = $3, closed = $5`,
		u.Host, u.Began.UnixNano(), u.Seen.UnixNano(), number[u.Serving], number[u.Closed])
	return err
}

// Uptimes returns every uptime, oldest first.
func (s *Store) Uptimes(ctx context.Context) (all []Uptime, _ error) {
	rows, err := s.db.QueryContext(ctx, `SELECT host, began_at, seen_at, serving, closed FROM uptimes ORDER BY began_at`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var host string
		var began, seen, serving, closed int64
		if err := rows.Scan(&host, &began, &seen, &serving, &closed); err != nil {
			return nil, err
		}
		all = append(all, Uptime{host, time.Unix(0, began).UTC(), time.Unix(0, seen).UTC(), serving == 1, closed == 1})
	}
	return all, rows.Err()
}
