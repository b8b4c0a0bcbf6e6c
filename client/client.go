// Package client is the Go SDK for Paddock. Errors from the daemon are *api.Error.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/paths"
	"github.com/paddock-sandbox/paddock/internal/remote"
)

const maxErrorBytes = 1 << 20

// Client talks to one daemon. It is safe for concurrent use.
type Client struct {
	dirs    paths.Dirs
	http    *http.Client
	dialer  func(context.Context) (net.Conn, error)
	noStart bool
	host    *Host
	link    *remote.Link // set with host
	// uploads has the folder of each base that is yet to be completed.
	uploads sync.Map
}

// Option changes how New connects.
type Option func(*Client)

// WithHome uses the installation in dir, as PADDOCK_HOME does.
func WithHome(dir string) Option {
	return func(c *Client) { c.dirs = paths.Dirs{Data: dir, Config: dir} }
}

// WithDirs uses an installation whose state and settings are in different folders.
func WithDirs(data, config string) Option {
	return func(c *Client) { c.dirs = paths.Dirs{Data: data, Config: config} }
}

// WithoutStart keeps the client from starting the daemon. When none is
// running, calls fail with an error that wraps ErrNoDaemon.
func WithoutStart() Option {
	return func(c *Client) { c.noStart = true }
}

// WithDialer reaches a daemon through dial, over a tunnel for example. The
// client then neither starts a daemon nor checks whose it is.
func WithDialer(dial func(context.Context) (net.Conn, error)) Option {
	return func(c *Client) { c.dialer = dial }
}

// New returns a client for this user's daemon. It does not connect yet. The
// first call starts the daemon if none is running.
func New(options ...Option) (*Client, error) {
	c := &Client{}
	for _, option := range options {
		option(c)
	}
	if c.dirs.Data == "" {
		var err error
		if c.dirs, err = paths.Default(); err != nil {
			return nil, err
		}
	}
	if c.host != nil {
		if err := c.openLink(); err != nil {
			return nil, err
		}
	}
	c.http = &http.Client{Transport: &http.Transport{
		DialContext:         func(ctx context.Context, _, _ string) (net.Conn, error) { return c.dial(ctx) },
		DisableCompression:  true,
		MaxIdleConnsPerHost: 8,
	}}
	return c, nil
}

// Close drops the client's idle connections, and all of those to a remote host. Sandboxes go on.
func (c *Client) Close() {
	if c.http.CloseIdleConnections(); c.link != nil {
		c.link.Close()
	}
}

func (c *Client) dial(ctx context.Context) (net.Conn, error) {
	if c.dialer != nil {
		return c.dialer(ctx)
	}
	return c.dialLocal(ctx)
}

// sandboxPath is the route of a sandbox, named by id or name, plus a suffix.
func sandboxPath(ref, suffix string) string {
	return "/v1/sandboxes/" + url.PathEscape(ref) + suffix
}

// call sends in as JSON and decodes the reply into out. Either may be nil.
func (c *Client) call(ctx context.Context, method, path string, in, out any) error {
	var body io.Reader
	if in != nil {
		data, err := json.Marshal(in)
		if err != nil {
			return err
		}
		body = bytes.NewReader(data)
	}
	reply, err := c.stream(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if out != nil {
		if err := json.NewDecoder(reply.Body).Decode(out); err != nil {
			return fmt.Errorf("reading the daemon's reply: %w", err)
		}
	}
	// Reading to the end lets the connection be used again.
	_, err = io.Copy(io.Discard, reply.Body)
	return err
}

// stream sends body as it is, and returns a successful reply for the caller to close.
func (c *Client) stream(ctx context.Context, method, path string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://paddock"+path, body)
	if err != nil {
		return nil, err
	}
	sayPlace(request)
	reply, err := c.send(request)
	if err != nil {
		return nil, c.transportError(ctx, err)
	}
	if reply.StatusCode < http.StatusMultipleChoices {
		return reply, nil
	}
	return nil, replyError(reply)
}

// replyError reads and closes a reply that reports a failure.
func replyError(reply *http.Response) error {
	defer reply.Body.Close()
	failure := &api.Error{}
	if json.NewDecoder(io.LimitReader(reply.Body, maxErrorBytes)).Decode(failure) != nil || failure.Kind == "" {
		return api.Errorf(api.Internal, "the daemon answered %s", reply.Status)
	}
	if failure.Message == ErrNoDaemon.Error() { // from a relay
		return api.Errorf(failure.Kind, "%w", ErrNoDaemon).WithHint("%s", failure.Hint)
	}
	return failure
}

func (c *Client) transportError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if known, ok := errors.AsType[*api.Error](err); ok {
		return known
	}
	if c.link != nil {
		return api.Errorf(api.Unavailable, "the connection to %s broke: %w", c.link.Address, err).WithHint("Try again. Sandboxes go on.")
	}
	return api.Errorf(api.Unavailable, "no answer from the daemon: %w", err).
		WithHint("Try again. Its log is %s.", c.dirs.Log())
}
