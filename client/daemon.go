package client

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

const stopTimeout = time.Minute

// ErrNoDaemon is wrapped by errors that mean that no daemon is running, and
// that the client was told not to start one.
var ErrNoDaemon = errors.New("the daemon is not running")

// DaemonStatus describes the daemon.
func (c *Client) DaemonStatus(ctx context.Context) (*api.DaemonStatus, error) {
	status := &api.DaemonStatus{}
	if err := c.call(ctx, http.MethodGet, "/v1/daemon", nil, status); err != nil {
		return nil, err
	}
	return status, nil
}

// Schema returns the OpenAPI document of the daemon's API.
func (c *Client) Schema(ctx context.Context) ([]byte, error) {
	var document json.RawMessage
	err := c.call(ctx, http.MethodGet, "/v1/openapi.json", nil, &document)
	return document, err
}

// IsLocal reports whether the daemon is this machine's, reached by its socket.
func (c *Client) IsLocal() bool { return c.dialer == nil }

// StopDaemon ends the daemon and waits until it has exited. Sandboxes go on,
// and the next daemon adopts them. If none is running, the error wraps ErrNoDaemon.
func (c *Client) StopDaemon(ctx context.Context) error {
	c.Close()
	passive, err := New(func(p *Client) { p.dirs, p.dialer, p.host = c.dirs, c.dialer, c.host }, WithoutStart())
	if err != nil {
		return err
	}
	defer passive.Close()
	status, err := passive.DaemonStatus(ctx)
	if err != nil {
		return err
	}
	// A daemon may exit before its answer is out; whether it went is what counts.
	err = passive.call(ctx, http.MethodPost, "/v1/daemon/stop", nil, nil)
	if err != nil && !api.IsKind(err, api.Unavailable) {
		return err
	}
	for deadline := time.Now().Add(stopTimeout); time.Now().Before(deadline); {
		if passive.daemonExited(ctx, status.PID) {
			return nil
		}
		if err := sleep(ctx, 5*time.Millisecond); err != nil {
			return err
		}
	}
	return api.Errorf(api.Unavailable, "the daemon did not stop within %s", stopTimeout).
		WithHint("End it with `kill -9 %d`. Sandboxes go on.", status.PID)
}

func (c *Client) daemonExited(ctx context.Context, pid int) bool {
	if c.dialer == nil {
		return processExited(pid)
	}
	// The daemon may be on another machine, where its pid means nothing to us.
	status, err := c.DaemonStatus(ctx)
	return ctx.Err() == nil && (err != nil || status.PID != pid)
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}
