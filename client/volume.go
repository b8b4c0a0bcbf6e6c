package client

import (
	"context"
	"net/http"

	"github.com/paddock-sandbox/paddock/api"
)

// CreateVolume makes an empty volume.
func (c *Client) CreateVolume(ctx context.Context, request api.CreateVolumeRequest) (*api.Volume, error) {
	return fetch[api.Volume](ctx, c, http.MethodPost, "/v1/volumes", request)
}

// Volumes returns all volumes, by name.
func (c *Client) Volumes(ctx context.Context) (volumes []api.Volume, err error) {
	err = c.call(ctx, http.MethodGet, "/v1/volumes", nil, &volumes)
	return volumes, err
}

// RemoveVolume deletes a volume and its files. If a sandbox has it, the error's kind is api.Conflict.
func (c *Client) RemoveVolume(ctx context.Context, name string) error {
	return c.call(ctx, http.MethodDelete, "/v1/volumes/"+pathSegment(name), nil, nil)
}
