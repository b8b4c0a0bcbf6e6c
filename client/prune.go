package client

import (
	"context"
	"net/http"

	"github.com/paddock-sandbox/paddock/api"
)

// Prune frees the disk that no sandbox, snapshot or named image refers to. It is safe beside any other call.
func (c *Client) Prune(ctx context.Context, request api.PruneRequest) (*api.PruneResult, error) {
	result := &api.PruneResult{}
	if err := c.call(ctx, http.MethodPost, "/v1/prune", request, result); err != nil {
		return nil, err
	}
	return result, nil
}
