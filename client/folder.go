package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/paddock-sandbox/paddock/api"
)

// ListFolder lists a folder of a sandbox, by name, with folders first. The path is
// absolute, or relative to the default user's home. It wakes the sandbox as ReadTar does.
func (c *Client) ListFolder(ctx context.Context, ref, path string) (entries []api.Listed, err error) {
	err = c.call(ctx, http.MethodGet, sandboxPath(ref, "/folder?path="+url.QueryEscape(path)), nil, &entries)
	return entries, err
}
