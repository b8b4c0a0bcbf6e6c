package client

import (
	"context"
	"net/http"
)

// SaveAgentState passes the history of a running sandbox's agent on to the
// project's later sandboxes. Stopping or removing a sandbox does so too.
func (c *Client) SaveAgentState(ctx context.Context, ref string) error {
	return c.call(ctx, http.MethodPost, sandboxPath(ref, "/save-agent-state"), nil, nil)
}
