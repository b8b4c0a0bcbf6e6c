package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/paddock-sandbox/paddock/api"
)

// Pause saves a sandbox's memory to disk and frees it. Any call that needs the
// sandbox wakes it again, with its processes as they were.
func (c *Client) Pause(ctx context.Context, ref string) (*api.Sandbox, error) {
	return c.sandboxCall(ctx, http.MethodPost, sandboxPath(ref, "/pause"), nil)
}

// Resume wakes a frozen or paused sandbox. It starts a stopped one.
func (c *Client) Resume(ctx context.Context, ref string) (*api.Sandbox, error) {
	return c.sandboxCall(ctx, http.MethodPost, sandboxPath(ref, "/resume"), nil)
}

// Fork makes running copies of a sandbox, all of them or none. The original goes on as it was.
func (c *Client) Fork(ctx context.Context, ref string, request api.ForkRequest) ([]api.Sandbox, error) {
	var forks []api.Sandbox
	err := c.call(ctx, http.MethodPost, sandboxPath(ref, "/fork"), request, &forks)
	return forks, err
}

// Snapshot keeps a sandbox's present state under a name.
func (c *Client) Snapshot(ctx context.Context, ref string, request api.SnapshotRequest) (*api.Snapshot, error) {
	return c.snapshotCall(ctx, http.MethodPost, sandboxPath(ref, "/snapshots"), request)
}

// Rollback returns a sandbox to a snapshot, and discards its files and processes.
func (c *Client) Rollback(ctx context.Context, ref, snapshot string) (*api.Sandbox, error) {
	return c.sandboxCall(ctx, http.MethodPost, sandboxPath(ref, "/rollback"), api.RollbackRequest{Snapshot: snapshot})
}

// Snapshots lists all snapshots, newest first.
func (c *Client) Snapshots(ctx context.Context) ([]api.Snapshot, error) {
	var snapshots []api.Snapshot
	err := c.call(ctx, http.MethodGet, "/v1/snapshots", nil, &snapshots)
	return snapshots, err
}

// InspectSnapshot describes one snapshot.
func (c *Client) InspectSnapshot(ctx context.Context, name string) (*api.Snapshot, error) {
	return c.snapshotCall(ctx, http.MethodGet, snapshotPath(name), nil)
}

// RemoveSnapshot deletes a snapshot. Sandboxes that began from it are not harmed.
func (c *Client) RemoveSnapshot(ctx context.Context, name string) error {
	return c.call(ctx, http.MethodDelete, snapshotPath(name), nil, nil)
}

func snapshotPath(name string) string { return "/v1/snapshots/" + url.PathEscape(name) }

func (c *Client) snapshotCall(ctx context.Context, method, path string, in any) (*api.Snapshot, error) {
	snapshot := &api.Snapshot{}
	if err := c.call(ctx, method, path, in, snapshot); err != nil {
		return nil, err
	}
	return snapshot, nil
}
