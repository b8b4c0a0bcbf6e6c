package client

import (
	"context"
	"encoding/json"
	"io"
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
	events, err := c.postForStream(ctx, "/v1/builds", request)
	if err != nil {
		return nil, err
	}
	defer events.Close()
	for decoder := json.NewDecoder(events); ; {
		var event api.BuildEvent
		switch err := decoder.Decode(&event); {
		case err != nil:
			return nil, c.transportError(ctx, err)
		case event.Error != nil:
			return nil, event.Error
		case event.Image != nil:
			_, _ = io.Copy(io.Discard, events) // so that the connection can be used again
			return event.Image, nil
		case follow != nil:
			follow(event)
		}
	}
}
