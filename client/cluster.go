package client

import (
	"context"
	"net/http"

	"github.com/paddock-sandbox/paddock/api"
)

// Members returns a cluster's nodes and replicas, by name. On one host it fails as api.Unsupported.
func (c *Client) Members(ctx context.Context) (members []api.Member, err error) {
	err = c.call(ctx, http.MethodGet, "/v1/members", nil, &members)
	return members, err
}
