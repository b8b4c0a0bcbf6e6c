package guestclient

import (
	"context"
	"slices"

	"github.com/paddock-sandbox/paddock/api"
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

// Ports lists the TCP ports on which something listens in the guest, lowest first.
func (c *Client) Ports(ctx context.Context) ([]api.Port, error) {
	ports := []api.Port{}
	err := c.call(ctx, wire.Request{Op: wire.OpPorts}, &ports)
	return slices.DeleteFunc(ports, func(p api.Port) bool { return wire.CheckPort(p.Port) != nil }), err
}
