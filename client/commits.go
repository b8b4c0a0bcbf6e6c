package client

import (
	"context"
	"net/http"

	"github.com/paddock-sandbox/paddock/api"
)

// Commits says which of the commits in a sandbox's workspace the host has. The
// sandbox need not be running.
func (c *Client) Commits(ctx context.Context, ref string) (*api.Commits, error) {
	return c.commitsCall(ctx, http.MethodGet, ref, nil)
}

// RecordCommits notes commits that have passed between a sandbox and the host,
// so that Remove no longer counts them as unapplied work. It may be repeated.
func (c *Client) RecordCommits(ctx context.Context, ref string, added api.CommitRecord) (*api.Commits, error) {
	return c.commitsCall(ctx, http.MethodPost, ref, added)
}

func (c *Client) commitsCall(ctx context.Context, method, ref string, in any) (*api.Commits, error) {
	commits := &api.Commits{}
	if err := c.call(ctx, method, sandboxPath(ref, "/workspace/commits"), in, commits); err != nil {
		return nil, err
	}
	return commits, nil
}
