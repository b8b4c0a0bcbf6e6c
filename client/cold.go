package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/paddock-sandbox/paddock/api"
)

// Archive moves a sandbox to the daemon's bucket, and frees its disk. Any call that needs it fetches it again.
func (c *Client) Archive(ctx context.Context, ref string) (*api.Sandbox, error) {
	return c.sandboxCall(ctx, http.MethodPost, sandboxPath(ref, "/cold"), nil)
}

// Archives lists the sandboxes in the bucket, from all hosts, newest first.
func (c *Client) Archives(ctx context.Context) (archives []api.ArchivedSandbox, err error) {
	err = c.call(ctx, http.MethodGet, "/v1/archives", nil, &archives)
	return archives, err
}

// Adopt fetches a sandbox that any host has archived, and makes it this host's. It does not wake it.
func (c *Client) Adopt(ctx context.Context, ref string, request api.AdoptRequest) (*api.Sandbox, error) {
	return c.sandboxCall(ctx, http.MethodPost, "/v1/archives/"+url.PathEscape(ref)+"/adopt", request)
}

// DeleteArchive deletes a sandbox from the bucket, whichever host put it there.
func (c *Client) DeleteArchive(ctx context.Context, ref string) error {
	return c.call(ctx, http.MethodDelete, "/v1/archives/"+url.PathEscape(ref), nil, nil)
}
