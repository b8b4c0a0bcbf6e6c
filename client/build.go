package client

import (
	"context"
	"net/http"

	"github.com/paddock-sandbox/paddock/api"
)

// PlanBuild checks a build without running any of it, and says what it needs.
func (c *Client) PlanBuild(ctx context.Context, request api.BuildRequest) (*api.BuildPlan, error) {
	return fetch[api.BuildPlan](ctx, c, http.MethodPost, "/v1/builds/plan", request)
}

// Build builds an image, and passes its log to follow, which may be nil. The build ends with ctx.
func (c *Client) Build(ctx context.Context, request api.BuildRequest, follow func(api.BuildEvent)) (*api.Image, error) {
	if _, err := c.definePresets(&request.Network.Presets, request.Network.Allow, request.Network.Deny); err != nil {
		return nil, err
	}
	return followEvents(ctx, c, "/v1/builds", request, func(e api.BuildEvent) (*api.Image, *api.Error) { return e.Image, e.Error }, follow)
}
