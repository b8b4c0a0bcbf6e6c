package guestclient

import (
	"context"

	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

// Dial connects to a TCP server in the guest, whichever of the guest's addresses it
// is bound to. It fails as api.Conflict if nothing listens. The connection outlives ctx.
func (c *Client) Dial(ctx context.Context, port int) (*wire.Tunnel, error) {
	if err := wire.CheckPort(port); err != nil {
		return nil, err
	}
	conn, err := c.open(ctx, wire.Request{Op: wire.OpDial, Port: port}, nil)
	if err != nil {
		return nil, err
	}
	return conn.Tunnel(), nil
}
