// Package guestclient is the host's side of the guest agent. The agent is
// hostile: every reply is bounded in size, and every answer that does not wait
// for a command or a file is bounded in time. Text from it is still guest text.
package guestclient

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

// replyTimeout is generous, since the guest may be starved of CPU.
const replyTimeout = 30 * time.Second

// Client calls one agent. It holds no connection, and is safe for concurrent use.
// A failure to reach the agent has the kind api.Unavailable.
type Client struct {
	dial  func(ctx context.Context) (net.Conn, error)
	token string
}

// New returns a client that reaches wire.Port of a guest through dial.
func New(dial func(ctx context.Context) (net.Conn, error), token string) *Client {
	return &Client{dial: dial, token: token}
}

// Hello checks that the agent answers. It tries once.
func (c *Client) Hello(ctx context.Context) (wire.Hello, error) {
	var hello wire.Hello
	err := c.call(ctx, wire.Request{Op: wire.OpHello}, &hello)
	return hello, err
}

// Configure changes the agent's token, among other things. Later calls need a new Client.
func (c *Client) Configure(ctx context.Context, configure wire.Configure) error {
	return c.call(ctx, wire.Request{Op: wire.OpConfigure, Configure: &configure}, nil)
}

// Shutdown ends all processes, politely at first, and flushes the guest's files.
// The agent stays, and starts no more commands.
func (c *Client) Shutdown(ctx context.Context) error {
	return c.call(ctx, wire.Request{Op: wire.OpShutdown}, nil)
}

// KillLargest kills the process with the most resident memory, never the agent,
// and waits for it to go. The reason, such as "out of memory (limit 256 MiB)",
// goes into the exit report of its command. With nothing to kill it fails as api.NotFound.
func (c *Client) KillLargest(ctx context.Context, reason string) (wire.Victim, error) {
	var victim wire.Victim
	err := c.call(ctx, wire.Request{Op: wire.OpKillLargest, Reason: reason}, &victim)
	victim.Name = wire.Clip(victim.Name)
	return victim, err
}

func (c *Client) call(ctx context.Context, request wire.Request, reply any) error {
	conn, err := c.open(ctx, request, reply)
	if err == nil {
		_ = conn.Close()
	}
	return err
}

// open makes a call and reads its first reply. The connection outlives ctx.
func (c *Client) open(ctx context.Context, request wire.Request, reply any) (*wire.Conn, error) {
	limited, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	raw, err := c.dial(limited)
	if err != nil {
		return nil, describe(ctx, err)
	}
	conn := wire.NewConn(raw)
	keep := context.AfterFunc(limited, func() { _ = conn.Close() })
	request.Version, request.Token = wire.Version, c.token
	if err = conn.SendJSON(wire.TypeRequest, request); err == nil {
		err = conn.ReceiveReply(reply)
	}
	if !keep() {
		err = limited.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, describe(ctx, err)
	}
	return conn, nil
}

func describe(ctx context.Context, err error) error {
	if _, known := errors.AsType[*api.Error](err); known || err == nil {
		return err
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	const hint = "`paddock stop` and `paddock start` restart a sandbox, and keep its files."
	if errors.Is(err, wire.ErrProtocol) {
		return api.Errorf(api.Internal, "bad answer from the sandbox: %w", err).WithHint(hint)
	}
	return api.Errorf(api.Unavailable, "no answer from the sandbox: %w", err).WithHint(hint)
}
