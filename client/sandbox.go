package client

import (
	"context"
	"net/http"

	"github.com/paddock-sandbox/paddock/api"
)

// Create starts a new sandbox, and returns once it can run commands. A
// preset that the request does not define is resolved on this machine.
func (c *Client) Create(ctx context.Context, request api.CreateRequest) (*api.Sandbox, error) {
	return c.createWithPresets(ctx, request, nil)
}

// List returns all sandboxes, newest first.
func (c *Client) List(ctx context.Context) ([]api.Sandbox, error) {
	var sandboxes []api.Sandbox
	err := c.call(ctx, http.MethodGet, "/v1/sandboxes", nil, &sandboxes)
	return sandboxes, err
}

// Inspect describes a sandbox. Here and elsewhere, ref is its id or name.
func (c *Client) Inspect(ctx context.Context, ref string) (*api.Sandbox, error) {
	return c.sandboxCall(ctx, http.MethodGet, sandboxPath(ref, ""), nil)
}

// Stop ends a sandbox's processes and keeps its files.
func (c *Client) Stop(ctx context.Context, ref string) (*api.Sandbox, error) {
	return c.sandboxCall(ctx, http.MethodPost, sandboxPath(ref, "/stop"), nil)
}

// Start boots a stopped or crashed sandbox again.
func (c *Client) Start(ctx context.Context, ref string) (*api.Sandbox, error) {
	return c.sandboxCall(ctx, http.MethodPost, sandboxPath(ref, "/start"), nil)
}

// Remove deletes a sandbox. Without force, one that holds unapplied work is
// kept, and the error's kind is api.Conflict.
func (c *Client) Remove(ctx context.Context, ref string, force bool) error {
	path := sandboxPath(ref, "")
	if force {
		path += "?force=true"
	}
	return c.call(ctx, http.MethodDelete, path, nil, nil)
}

func (c *Client) sandboxCall(ctx context.Context, method, path string, in any) (*api.Sandbox, error) {
	sandbox := &api.Sandbox{}
	if err := c.call(ctx, method, path, in, sandbox); err != nil {
		return nil, err
	}
	return sandbox, nil
}
