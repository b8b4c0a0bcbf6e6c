package cluster

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/store"
	"github.com/paddock-sandbox/paddock/internal/team"
)

// Follower is given the rest of a shared value's name, and the value, which is nil once
// withdrawn. It may be given one again, and must be quick.
type Follower = func(ctx context.Context, name string, value []byte) error

type sharedValues struct {
	// mu is held while followers run, so that they see changes in order.
	mu        sync.Mutex
	revision  int64
	followers map[string]Follower // by prefix
}

// Follow has follower told of the values whose names begin with prefix, from the next CatchUp on.
func (m *Member) Follow(prefix string, follower Follower) {
	s := &m.shared
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.followers == nil {
		s.followers = map[string]Follower{}
	}
	s.followers[prefix], s.revision = follower, 0
}

// FollowTeams keeps teams and keys as they are in the cluster.
func (m *Member) FollowTeams(teams *team.Registry) {
	m.Follow(store.SharedTeams, func(ctx context.Context, _ string, _ []byte) error { return m.Ask(ctx, teams.Reload) })
}

// CatchUp returns once the followers know of all that was changed before the call.
func (m *Member) CatchUp(ctx context.Context) error {
	s := &m.shared
	s.mu.Lock()
	since := s.revision
	s.mu.Unlock()
	changes, err := Get(ctx, m, func(ctx context.Context) ([]store.Shared, error) { return m.Store.SharedSince(ctx, since) })
	if len(changes) == 0 {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, change := range changes {
		if change.Revision <= s.revision || s.revision < since {
			continue // another caller was quicker, or a new follower needs all from the start
		}
		if err := m.tell(ctx, change); err != nil {
			return fmt.Errorf("following %s: %w", change.Name, err)
		}
		s.revision = change.Revision
	}
	return nil
}

func (m *Member) tell(ctx context.Context, change store.Shared) error {
	for prefix, follower := range m.shared.followers {
		if name, ok := strings.CutPrefix(change.Name, prefix); ok {
			value, err := m.Secret.open(change.Name, change.Value)
			if err != nil {
				return err
			}
			return follower(ctx, name, value)
		}
	}
	return nil
}

// Change replaces a shared value with what edit makes of it, and catches up. The
// whole cluster's changes wait meanwhile, so edit must be quick, and must ask nothing.
func (m *Member) Change(ctx context.Context, name string, edit func(old []byte) ([]byte, error)) error {
	var failure error // edit's own, which says nothing of the database
	err := m.Ask(ctx, func(ctx context.Context) error {
		return m.Store.ChangeShared(ctx, name, func(sealed []byte) ([]byte, bool, error) {
			var old, next []byte
			if old, failure = m.Secret.open(name, sealed); failure == nil {
				next, failure = edit(old)
			}
			return m.Secret.seal(name, next), failure == nil && !bytes.Equal(old, next), nil
		})
	})
	if failure != nil {
		return failure
	}
	if err != nil {
		return err
	}
	return m.CatchUp(ctx)
}
