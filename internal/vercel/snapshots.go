//go:build linux

package vercel

import (
	"cmp"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/adapter"
	"github.com/paddock-sandbox/paddock/internal/e2b"
)

func describeSnapshot(kept e2b.Kept) object {
	return object{
		"id": kept.ID, "sourceSessionId": kept.Sandbox, "region": region, "status": "created",
		"createdAt": kept.CreatedAt.UnixMilli(), "updatedAt": kept.CreatedAt.UnixMilli(),
		"sizeBytes": 0, // the SDK insists on a number, and snapshots share their blocks
	}
}

func findSnapshot(c *call, id string) (e2b.Kept, error) {
	for _, kept := range c.Control.KeptBy(c) {
		if kept.ID == id {
			return kept, nil
		}
	}
	return e2b.Kept{}, api.Errorf(api.NotFound, "snapshot %.100q was not found", id)
}

// takeSnapshot stops the sandbox afterwards, as the SDK expects.
func takeSnapshot(c *call) (any, error) {
	var request struct{ Expiration int64 }
	if err := c.Read(&request); err != nil {
		return nil, err
	}
	if request.Expiration != 0 {
		return nil, adapter.Refuse("a snapshot's expiration").WithHint("A snapshot lasts until it is deleted.")
	}
	id, err := c.Control.KeepFiles(c, c.Box)
	if err != nil {
		return nil, err
	}
	kept, err := findSnapshot(c, id)
	reply := asStopped(c.Box)
	reply["snapshot"] = describeSnapshot(kept)
	return reply, cmp.Or(err, c.Stop())
}

func listSnapshots(c *call) (any, error) {
	all := c.Control.KeptBy(c)
	if name := c.Query("name"); name != "" {
		if err := c.Load(name); err != nil {
			return nil, err
		}
		all = slices.DeleteFunc(all, func(kept e2b.Kept) bool { return kept.Sandbox != c.Box.ID })
	}
	return page(c, "snapshots", all, func(kept e2b.Kept) (time.Time, string) { return kept.CreatedAt, kept.ID }, describeSnapshot)
}

func getSnapshot(c *call) (any, error) {
	kept, err := findSnapshot(c, c.R.PathValue("snapshot"))
	return object{"snapshot": describeSnapshot(kept)}, err
}

func removeSnapshot(c *call) (any, error) {
	kept, err := findSnapshot(c, c.R.PathValue("snapshot"))
	if err != nil {
		return nil, err
	}
	last := describeSnapshot(kept)
	last["status"] = "deleted"
	return object{"snapshot": last}, c.Control.DropKept(c, kept)
}
