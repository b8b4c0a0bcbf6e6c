package client

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strconv"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

// Conn is a connection to a server in a sandbox.
type Conn interface {
	net.Conn
	// CloseWrite tells the server that no more is coming. Reading goes on.
	CloseWrite() error
}

// Dial connects to a TCP server in a sandbox, even one that is bound to its loopback,
// and wakes the sandbox if need be. It fails as api.Conflict if nothing listens.
//
// The connection outlives ctx, and keeps the sandbox from going idle. If a pause, a
// stop or the daemon's end cuts it, Read fails with an error other than io.EOF.
func (c *Client) Dial(ctx context.Context, ref string, port int) (Conn, error) {
	var raw net.Conn
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { raw = got.Conn }})
	request, err := http.NewRequestWithContext(traced, http.MethodPost, "http://paddock"+sandboxPath(ref, "/ports/"+strconv.Itoa(port)+"/connect"), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Connection", "Upgrade")
	request.Header.Set("Upgrade", api.TunnelProtocol)
	reply, err := c.send(request)
	if err != nil {
		return nil, c.transportError(ctx, err)
	}
	if reply.StatusCode != http.StatusSwitchingProtocols {
		return nil, replyError(reply)
	}
	return wire.NewConn(upgraded{raw, reply.Body}).Tunnel(), nil
}

// upgraded reads through the reply's body, which holds what HTTP had read ahead.
type upgraded struct {
	net.Conn
	body io.Reader
}

func (u upgraded) Read(into []byte) (int, error) { return u.body.Read(into) }

// Ports lists the TCP ports on which something listens in a sandbox. It does not wake a paused one.
func (c *Client) Ports(ctx context.Context, ref string) (ports []api.Port, err error) {
	err = c.call(ctx, http.MethodGet, sandboxPath(ref, "/ports"), nil, &ports)
	return ports, err
}
