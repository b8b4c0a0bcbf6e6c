package cluster

import (
	"context"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/store"
)

// nameTerm frees a name whose claimant has died. It allows for a long set-up.
const nameTerm = 15 * time.Minute

// Named returns the id of the sandbox that has a name's mark, or nothing.
func (m *Member) Named(ctx context.Context, mark string) (id string, _ error) {
	rows, err := Get(ctx, m, func(ctx context.Context) ([]store.Placement, error) { return m.Store.Marked(ctx, mark) })
	if len(rows) == 0 {
		return "", err
	}
	return rows[0].ID, err
}

// ClaimName keeps a free name for a sandbox that is being made. Call release once that has its row, or has failed.
func (m *Member) ClaimName(ctx context.Context, mark, name string) (release func(), _ error) {
	taken := api.Errorf(api.Conflict, "there is already a sandbox named %.200q", name).WithHint("Choose another name, or remove that sandbox.")
	claimed, err := Get(ctx, m, func(ctx context.Context) (bool, error) { return m.Store.Claim(ctx, mark, nameTerm) })
	if err != nil {
		return nil, err
	} else if !claimed {
		return nil, taken
	}
	release = func() {
		_ = m.Ask(ctx, func(ctx context.Context) error { return m.Store.Unreserve(ctx, mark, "") }) // or else it expires
	}
	id, err := m.Named(ctx, mark)
	if err == nil && id == "" {
		return release, nil
	}
	if release(); err != nil {
		return nil, err
	}
	return nil, taken
}
