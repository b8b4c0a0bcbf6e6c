package client

import (
	"context"
	"net/http"
	"slices"

	"github.com/paddock-sandbox/paddock/api"
)

// CreateWithEvents is Create for a request with a set-up, whose steps and output
// it passes to observe as they come. If ctx ends first, there is no sandbox.
func (c *Client) CreateWithEvents(ctx context.Context, request api.CreateRequest, observe func(api.CreateEvent)) (*api.Sandbox, error) {
	return c.createWithPresets(ctx, request, observe)
}

func (c *Client) postCreate(ctx context.Context, request api.CreateRequest, observe func(api.CreateEvent)) (_ *api.Sandbox, err error) {
	if request.Setup != nil {
		if request.Setup, err = c.withPresets(*request.Setup); err != nil {
			return nil, err
		}
	}
	if observe == nil {
		return c.sandboxCall(ctx, http.MethodPost, "/v1/sandboxes", request)
	}
	outcome := func(e api.CreateEvent) (*api.Sandbox, *api.Error) { return e.Sandbox, e.Error }
	return followEvents(ctx, c, "/v1/sandboxes?events=true", request, outcome, observe)
}

// withPresets resolves a set-up's presets on this machine, and adds the files that they need.
func (c *Client) withPresets(setup api.Setup) (*api.Setup, error) {
	needed, err := c.definePresets(&setup.Network.Presets, setup.Network.Allow, setup.Network.Deny)
	setup.Files = slices.Clip(setup.Files)
	for _, set := range needed {
		files := api.SetupFiles{Unless: set.Unless, Content: map[string][]byte{}}
		for _, file := range set.Files() {
			files.Content[file.Path] = file.Content
		}
		setup.Files = append(setup.Files, files)
	}
	return &setup, err
}
