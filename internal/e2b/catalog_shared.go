//go:build linux

package e2b

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/secret"
)

const sharedHoldingsPrefix = "holdings/"

// sharedHoldings are a team's holdings as a cluster keeps them, sealed. Each node's
// file and vault are a copy, which serves it while the database is away.
type sharedHoldings struct {
	Holdings json.RawMessage   `json:"holdings"`
	Values   map[string]string `json:"values,omitempty"` // of the secrets, by name
}

// join has the catalog's changes made in the cluster, and come back from there.
func (c *catalog) join(ctx context.Context, cluster Cluster, vault *secret.Store) {
	c.changeShared = func(team string, edit func(*holdings) error) error {
		return cluster.Change(ctx, sharedHoldingsPrefix+team, func(old []byte) ([]byte, error) { return editShared(old, edit) })
	}
	cluster.Follow(sharedHoldingsPrefix, func(_ context.Context, team string, value []byte) error { return c.follow(team, value, vault) })
}

// FollowVolumes has a member that keeps no catalog told the ids of a team's volumes, whenever they may have changed.
func FollowVolumes(follow func(prefix string, follower func(context.Context, string, []byte) error), tell func(team string, ids []string)) {
	follow(sharedHoldingsPrefix, func(_ context.Context, team string, value []byte) error {
		_, h, err := readShared(value)
		var ids []string
		for _, v := range h.Volumes {
			ids = append(ids, v.ID)
		}
		tell(team, ids)
		return err
	})
}

func readShared(value []byte) (shared sharedHoldings, h *holdings, err error) {
	h = &holdings{Version: catalogVersion}
	if value != nil {
		err = errors.Join(json.Unmarshal(value, &shared), json.Unmarshal(shared.Holdings, h))
	}
	if err == nil && h.Version != catalogVersion {
		err = api.Errorf(api.Unsupported, "the team's templates and secrets were written by a newer Paddock")
	}
	return shared, h, err
}

func editShared(old []byte, edit func(*holdings) error) ([]byte, error) {
	shared, before, err := readShared(old)
	if err != nil {
		return nil, err
	}
	h, data, err := edited(before, edit)
	if h == nil {
		return old, err
	}
	next := sharedHoldings{data, map[string]string{}}
	for _, info := range h.Secrets {
		if next.Values[info.Name] = info.newValue; info.newValue == "" {
			next.Values[info.Name] = shared.Values[info.Name]
		}
	}
	value, err := json.Marshal(next)
	if len(value) > 2*maxCatalogBytes && len(value) > len(old) {
		return nil, errTooMuch
	}
	return value, err
}

// follow writes the file last, so that a vault that is behind it is never taken to be current.
func (c *catalog) follow(team string, value []byte, vault *secret.Store) error {
	shared, next, err := readShared(value)
	if err != nil {
		return err
	}
	before := c.of(team)
	for _, info := range before.Secrets {
		if _, gone := next.secret(info.Name); gone != nil {
			err = errors.Join(err, vault.RemoveForTeam(team, info.Name))
		}
	}
	for _, info := range next.Secrets {
		if had, _ := before.secret(info.ID); had == nil || had.Version != info.Version {
			err = errors.Join(err, vault.SetForTeam(team, info.Name, shared.Values[info.Name]))
		}
	}
	if err != nil || digest(before) == digest(next) {
		return err
	}
	return c.keep(team, next, shared.Holdings)
}
