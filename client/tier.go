package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/paddock-sandbox/paddock/api"
)

// Tiers probes every isolation tier on the daemon's machine, and lists them from the weakest.
func (c *Client) Tiers(ctx context.Context) (tiers []api.Tier, err error) {
	err = c.call(ctx, http.MethodGet, "/v1/tiers", nil, &tiers)
	return tiers, err
}

// Tier says what one tier can do, as it was last probed.
func (c *Client) Tier(ctx context.Context, name string) (tier api.Tier, err error) {
	err = c.call(ctx, http.MethodGet, "/v1/tiers/"+url.PathEscape(name), nil, &tier)
	return tier, err
}
