package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

// Key is a key's row.
type Key struct {
	api.Key
	SHA256 string
}

// PutTeam records a team, or its new limits.
func (s *Store) PutTeam(ctx context.Context, team api.Team) error {
	limits, err := json.Marshal(team.TeamLimits)
	if err != nil {
		return err
	}
	return s.changeTeams(ctx, `
		INSERT INTO teams (name, created_at, limits) VALUES ($1, $2, $3) ON CONFLICT (name) DO UPDATE SET limits = $3`,
		team.Name, team.CreatedAt.UnixNano(), string(limits))
}

// Teams returns every team.
func (s *Store) Teams(ctx context.Context) (all []api.Team, _ error) {
	rows, err := s.db.QueryContext(ctx, `SELECT name, created_at, limits FROM teams`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var team api.Team
		var createdAt int64
		var limits []byte
		if err := rows.Scan(&team.Name, &createdAt, &limits); err != nil {
			return nil, err
		}
		if err := json.Unmarshal(limits, &team.TeamLimits); err != nil {
			return nil, err
		}
		team.CreatedAt = time.Unix(0, createdAt).UTC()
		all = append(all, team)
	}
	return all, rows.Err()
}

// PutKey records a key, or its revocation. The key's value is left out.
func (s *Store) PutKey(ctx context.Context, row Key) error {
	row.Value = ""
	details, err := json.Marshal(row.Key)
	if err != nil {
		return err
	}
	return s.changeTeams(ctx, `
		INSERT INTO team_keys (id, team, sha256, details) VALUES ($1, $2, $3, $4) ON CONFLICT (id) DO UPDATE SET details = $4`,
		row.ID, row.Team, row.SHA256, string(details))
}

// Keys returns every key, the revoked ones too.
func (s *Store) Keys(ctx context.Context) (all []Key, _ error) {
	rows, err := s.db.QueryContext(ctx, `SELECT sha256, details FROM team_keys`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var row Key
		var details []byte
		if err := rows.Scan(&row.SHA256, &details); err != nil {
			return nil, err
		}
		if err := json.Unmarshal(details, &row.Key); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}
