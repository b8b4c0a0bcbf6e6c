package client

import (
	"context"
	"net/http"

	"github.com/paddock-sandbox/paddock/api"
)

// OpenConsole has the daemon serve the console, if it does not yet, and returns a new login.
func (c *Client) OpenConsole(ctx context.Context, request api.ConsoleRequest) (*api.ConsoleLogin, error) {
	return fetch[api.ConsoleLogin](ctx, c, http.MethodPost, "/v1/console", request)
}

// CloseConsole stops serving the console, and ends every login and preview.
func (c *Client) CloseConsole(ctx context.Context) error {
	return c.call(ctx, http.MethodDelete, "/v1/console", nil, nil)
}
