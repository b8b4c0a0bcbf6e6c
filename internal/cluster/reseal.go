package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
)

// Reseal writes anew, with the first secret, all that was sealed with another. Each node does it as it
// starts, so once all have started with the same first secret, the others can be dropped.
func (m *Member) Reseal(ctx context.Context) error {
	if len(m.Secret.roots) == 1 {
		return nil
	}
	values, err := m.Store.SharedSince(ctx, 0)
	for i := 0; err == nil && i < len(values); i++ {
		name := values[i].Name
		if _, stale, _ := m.Secret.renewed(name, values[i].Value); stale {
			err = m.Store.ChangeShared(ctx, name, func(sealed []byte) ([]byte, bool, error) { return m.Secret.renewed(name, sealed) })
		}
	}
	if err != nil {
		return fmt.Errorf("changing the cluster's secret: %w", err)
	}
	rows, err := m.Store.Placements(ctx)
	for _, row := range rows {
		for _, packed := range []json.RawMessage{row.Details, row.Save} {
			var sealed []byte
			_ = json.Unmarshal(packed, &sealed) // a row may have no save
			if next, stale, _ := m.Secret.renewed(sandboxLabel(row.ID), sealed); stale && err == nil {
				repacked, _ := json.Marshal(next) // bytes always marshal
				err = m.Store.Repack(ctx, row.ID, packed, repacked)
			}
		}
	}
	if err != nil {
		return fmt.Errorf("changing the cluster's secret: %w", err)
	}
	slog.Info("all that the database holds is sealed with the first secret")
	return nil
}
