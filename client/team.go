package client

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

// ServerStatus says whether `paddock serve` is running, and where it is reached.
func (c *Client) ServerStatus(ctx context.Context) (*api.ServerStatus, error) {
	return fetch[api.ServerStatus](ctx, c, http.MethodGet, "/v1/server", nil)
}

// Teams returns all teams, by name.
func (c *Client) Teams(ctx context.Context) (teams []api.Team, err error) {
	err = c.call(ctx, http.MethodGet, "/v1/teams", nil, &teams)
	return teams, err
}

// SetTeam makes a team, or replaces all of its limits.
func (c *Client) SetTeam(ctx context.Context, name string, limits api.TeamLimits) (*api.Team, error) {
	return fetch[api.Team](ctx, c, http.MethodPut, "/v1/teams/"+url.PathEscape(name), limits)
}

// CreateKey makes a key for the server. Nothing can show its value again.
func (c *Client) CreateKey(ctx context.Context, request api.CreateKeyRequest) (*api.Key, error) {
	return fetch[api.Key](ctx, c, http.MethodPost, "/v1/keys", request)
}

// EnvKey returns the key that `paddock env` prints for a team: the same one until it is revoked.
func (c *Client) EnvKey(ctx context.Context, team string) (*api.Key, error) {
	return fetch[api.Key](ctx, c, http.MethodPost, "/v1/teams/"+url.PathEscape(team)+"/env-key", nil)
}

// Keys returns all keys without their values, oldest first.
func (c *Client) Keys(ctx context.Context) (keys []api.Key, err error) {
	err = c.call(ctx, http.MethodGet, "/v1/keys", nil, &keys)
	return keys, err
}

// RevokeKey ends a key, given by its id or its value, at once.
func (c *Client) RevokeKey(ctx context.Context, key string) (*api.Key, error) {
	return fetch[api.Key](ctx, c, http.MethodPost, "/v1/keys/revoke", api.RevokeKeyRequest{Key: key})
}

// Audit returns entries of the audit log, oldest first.
func (c *Client) Audit(ctx context.Context, query api.AuditQuery) (events []api.AuditEvent, err error) {
	values := url.Values{"team": {query.Team}, "limit": {strconv.Itoa(query.Limit)}, "since": {query.Since.Format(time.RFC3339Nano)}}
	err = c.call(ctx, http.MethodGet, "/v1/audit?"+values.Encode(), nil, &events)
	return events, err
}
