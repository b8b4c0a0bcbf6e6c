package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/paddock-sandbox/paddock/api"
)

// SetSecret stores a secret or replaces it, and starts its count of requests
// again. Running sandboxes get the change with their next request.
//
// An OAuth login that was stored before keeps the tokens that the daemon has
// since been given, so it is safe to import the same login many times.
func (c *Client) SetSecret(ctx context.Context, name string, spec api.SecretSpec) (*api.Secret, error) {
	return c.secretCall(ctx, http.MethodPut, secretPath(name), spec)
}

// RotateSecret replaces a secret's value, and nothing else about it.
func (c *Client) RotateSecret(ctx context.Context, name, value string) (*api.Secret, error) {
	return c.secretCall(ctx, http.MethodPut, secretPath(name)+"/value", api.SecretValue{Value: value})
}

// Secrets describes the stored secrets, by name.
func (c *Client) Secrets(ctx context.Context) ([]api.Secret, error) {
	var secrets []api.Secret
	err := c.call(ctx, http.MethodGet, "/v1/secrets", nil, &secrets)
	return secrets, err
}

// RemoveSecret deletes a secret. Running sandboxes lose it, and its hosts, at once.
func (c *Client) RemoveSecret(ctx context.Context, name string) error {
	return c.call(ctx, http.MethodDelete, secretPath(name), nil, nil)
}

func secretPath(name string) string { return "/v1/secrets/" + url.PathEscape(name) }

func (c *Client) secretCall(ctx context.Context, method, path string, in any) (*api.Secret, error) {
	secret := &api.Secret{}
	if err := c.call(ctx, method, path, in, secret); err != nil {
		return nil, err
	}
	return secret, nil
}
