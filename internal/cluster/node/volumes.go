//go:build linux

package node

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/cluster"
	"github.com/paddock-sandbox/paddock/internal/e2b"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/saved"
	"github.com/paddock-sandbox/paddock/internal/store"
)

// A team's volumes have a door, as a sandbox has. Whoever shuts both shuts this one first.
func volumesDoor(team string) string { return "volumes/" + team }

func hasTeamVolumes(t sandbox.Tenant) bool { return t.Team != "" && len(t.Volumes) > 0 }

// holdsVolumes reports whether a team's volumes are on this node's disk, and can come to be on no other.
func (n *Node) holdsVolumes(team string) bool {
	_, held := n.heldVolumes.Load(team)
	home := n.homes.Of(team)
	return held && home.Node == n.ID && home.Shelf == ""
}

// takeVolumes is holdsVolumes, once it has fetched them if they wait for a node.
func (n *Node) takeVolumes(ctx context.Context, team string) (held bool, _ error) {
	if n.holdsVolumes(team) {
		return true, nil
	}
	<-n.started
	reopen, err := n.doors.shut(ctx, volumesDoor(team))
	if err != nil {
		return false, err
	}
	defer reopen()
	if n.holdsVolumes(team) {
		return true, nil
	}
	ctx = n.alive // no caller's leaving may cut this short
	if err := n.CatchUp(ctx); err != nil {
		return false, err
	}
	last, none := n.homes.Of(team).Node, len(n.control.VolumesOf(team)) == 0
	lastIsLost := last != "" && n.Lost(last)
	home, err := n.homes.Change(ctx, team, func(home *cluster.VolumeHome) {
		if !n.isDraining() && (home.Node == "" || home.Node == last && lastIsLost && (home.Shelf != "" || none)) {
			home.Node = n.ID
		}
	})
	if err == nil && home.Node == n.ID && home.Shelf != "" {
		if home, err = n.fetchVolumes(ctx, team, home); err != nil {
			err = errors.Join(err, n.leaveOnShelf(ctx, team))
		}
	}
	if err != nil || home.Node != n.ID {
		return false, err
	}
	n.heldVolumes.Store(team, true)
	return true, nil
}

func (n *Node) fetchVolumes(ctx context.Context, team string, from cluster.VolumeHome) (cluster.VolumeHome, error) {
	for _, name := range n.control.VolumesOf(team) {
		if packed, found := from.Packed[name]; found {
			err := n.sandboxes.Bucket.Download(ctx, from.Shelf+name, packed.Stream, func(data io.Reader) error {
				return n.sandboxes.Volumes.Unpack(ctx, name, packed.SHA256, data)
			})
			if err != nil {
				return from, err
			}
		}
	}
	home, err := n.homes.Change(ctx, team, func(home *cluster.VolumeHome) {
		if home.Node == n.ID && home.Shelf == from.Shelf {
			*home = cluster.VolumeHome{Node: n.ID}
		}
	})
	if err == nil && home.Node == n.ID && home.Shelf == "" {
		slog.Info("took over a team's volumes", "team", team)
		n.emptyShelf(from.Shelf)
	}
	return home, err
}

// leaveOnShelf lets another node try for volumes that this one could not fetch, as for want of room.
func (n *Node) leaveOnShelf(ctx context.Context, team string) error {
	_, err := n.homes.Change(ctx, team, func(home *cluster.VolumeHome) {
		if home.Node == n.ID && home.Shelf != "" {
			home.Node = ""
		}
	})
	return err
}

func (n *Node) emptyShelf(shelf string) {
	go n.attempt("deleting volumes from the bucket", func(ctx context.Context) error { return n.sandboxes.Bucket.DeleteAll(ctx, shelf) })
}

// fetchVolumesSoon is takeVolumes for a caller that must not wait.
func (n *Node) fetchVolumesSoon(team string) {
	if home := n.homes.Of(team); home.Shelf != "" || home.Node == n.ID {
		n.images.fetches.DoChan(volumesDoor(team), func() (any, error) {
			return n.attempt("fetching volumes", func(ctx context.Context) error { _, err := n.takeVolumes(ctx, team); return err }), nil
		})
	}
}

// admitToVolumes is admit for a call that needs a team's volumes.
func (n *Node) admitToVolumes(ctx context.Context, team string, c *call) (leave func(), err error) {
	if held, err := n.takeVolumes(ctx, team); !held {
		return nil, err
	}
	if leave, err = n.doors.enter(ctx, volumesDoor(team), c); err != nil {
		return nil, err
	} else if !n.holdsVolumes(team) {
		leave()
		return nil, nil
	}
	return leave, nil
}

// moveVolumes hands a team's volumes to the cluster, with all sandboxes that mount any. After a failure all are still this node's.
func (n *Node) moveVolumes(ctx context.Context, team string) error {
	if held, err := n.takeVolumes(ctx, team); !held {
		return err
	}
	reopen, err := n.doors.shut(ctx, volumesDoor(team))
	if err != nil {
		return err
	}
	n.doors.clear(ctx, volumesDoor(team))
	parcels, err := n.packUsers(ctx, team)
	if err == nil && n.holdsVolumes(team) {
		err = n.shelveVolumes(ctx, team)
	}
	reopen()
	errs := []error{err}
	for _, p := range parcels {
		errs = append(errs, n.handOver(ctx, p, err))
	}
	if err == nil {
		errs = append(errs, n.dropMoved(ctx, team))
	}
	return errors.Join(errs...)
}

// dropMoved spares volumes that have come back meanwhile, as when a drain is called off. They are then the only copy.
func (n *Node) dropMoved(ctx context.Context, team string) error {
	reopen, err := n.doors.shut(ctx, volumesDoor(team))
	if err != nil {
		return err
	}
	defer reopen()
	if n.homes.Of(team).Node != n.ID {
		n.dropVolumes(n.control.VolumesOf(team))
	}
	return nil
}

// MarkedElsewhere returns a sandbox with a mark that is not this node's: another's, a lost one, or one on its way.
func (n *Node) MarkedElsewhere(ctx context.Context, mark string) (id string, _ error) {
	rows, err := cluster.Get(ctx, n.Member, func(ctx context.Context) ([]store.Placement, error) { return n.Store.Marked(ctx, mark) })
	for _, row := range rows {
		if row.Node != n.ID {
			return row.ID, nil
		}
	}
	return "", err
}

// packUsers goes round until it finds no more, since a sandbox may fork before its door is shut.
func (n *Node) packUsers(ctx context.Context, team string) (parcels []*parcel, err error) {
	seen := map[string]bool{}
	for err == nil {
		var ids []string
		for _, t := range n.sandboxes.Tenants(func(owner string) bool { return owner == team }) {
			if hasTeamVolumes(t) && !seen[t.ID] {
				ids, seen[t.ID] = append(ids, t.ID), true
			}
		}
		if len(ids) == 0 {
			break
		}
		packed := make([]*parcel, len(ids))
		err = each(ids, "sandbox", func(id string) (err error) {
			if packed[slices.Index(ids, id)], err = n.pack(ctx, id); err == nil {
				if t, missing := n.sandboxes.Tenant(id); missing == nil && t.State != api.Archived {
					return errors.New("it is still being made or removed")
				}
			}
			return err
		})
		parcels = append(parcels, packed...)
	}
	return parcels, err
}

func (n *Node) shelveVolumes(ctx context.Context, team string) (err error) {
	shelved := cluster.VolumeHome{Shelf: "volumes/" + saved.NewID() + "/", Packed: map[string]cluster.PackedVolume{}}
	for _, name := range n.control.VolumesOf(team) {
		if _, _, missing := n.sandboxes.Volumes.Locate(name); api.IsKind(missing, api.NotFound) {
			continue // its removal was cut short
		}
		var packed cluster.PackedVolume
		packed.Stream, err = n.sandboxes.Bucket.Upload(ctx, shelved.Shelf+name, func(to io.Writer) (err error) {
			packed.SHA256, err = n.sandboxes.Volumes.Pack(ctx, name, to)
			return err
		})
		if shelved.Packed[name] = packed; err != nil {
			n.emptyShelf(shelved.Shelf)
			return err
		}
	}
	n.heldVolumes.Delete(team) // first, since a write that fails may have been made
	_, err = n.homes.Change(ctx, team, func(home *cluster.VolumeHome) {
		if home.Node == n.ID {
			*home = shelved
		}
	})
	return err
}

// dropVolumes deletes this node's copies, unless a sandbox that is still to be handed over has one.
func (n *Node) dropVolumes(names []string) {
	for _, name := range names {
		if err := n.sandboxes.Volumes.Remove(name); err != nil && !api.IsKind(err, api.NotFound) {
			slog.Warn("the copy of a volume stays until the node's next start", "name", name, "error", err)
		}
	}
}

// dropDestroyed deletes the copies that only a sandbox which has now gone kept from the sweep.
func (n *Node) dropDestroyed(ctx context.Context, t sandbox.Tenant) {
	if !hasTeamVolumes(t) || n.CatchUp(ctx) != nil { // a list that is behind would lack live ones
		return
	}
	for _, mount := range t.Volumes {
		if strings.HasPrefix(mount.Name, e2b.VolumePrefix) && !slices.Contains(n.control.VolumesOf(t.Team), mount.Name) {
			n.dropVolumes([]string{mount.Name})
		}
	}
}

// sweepVolumes deletes the teams' volumes that have gone elsewhere, or were destroyed, while this node was away.
func (n *Node) sweepVolumes() {
	var own []string
	for _, team := range n.homes.On(n.ID) {
		own = append(own, n.control.VolumesOf(team)...)
	}
	n.dropVolumes(slices.DeleteFunc(n.sandboxes.Volumes.Names(), func(name string) bool {
		return !strings.HasPrefix(name, e2b.VolumePrefix) || slices.Contains(own, name)
	}))
}
