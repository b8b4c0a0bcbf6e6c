package operator

import (
	"context"
	"encoding/json"
)

const sharedName = "operator-keys"

// Cluster keeps a value the same on all its members.
type Cluster interface {
	Follow(prefix string, follower func(ctx context.Context, name string, value []byte) error)
	Change(ctx context.Context, name string, edit func(old []byte) ([]byte, error)) error
}

// Shared returns a cluster's keys, which are known from its next catching up.
func Shared(cluster Cluster) *Keys {
	k := &Keys{links: map[*context.CancelFunc]string{}}
	k.change = func(ctx context.Context, edit editor) error {
		return cluster.Change(ctx, sharedName, func(old []byte) ([]byte, error) {
			keys, err := decode(sharedName, old)
			if err == nil {
				keys, err = edit(keys)
			}
			if err != nil {
				return nil, err
			}
			return json.Marshal(file{formatVersion, keys})
		})
	}
	cluster.Follow(sharedName, func(_ context.Context, _ string, value []byte) error {
		keys, err := decode(sharedName, value)
		if err == nil {
			k.adopt(keys)
		}
		return err
	})
	return k
}
