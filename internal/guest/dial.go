//go:build linux

package guest

import (
	"errors"
	"net"
	"net/netip"
	"strconv"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

const dialTimeout = 10 * time.Second

// dial joins the call to a server in the sandbox.
func dial(conn *wire.Conn, port int) error {
	if err := wire.CheckPort(port); err != nil {
		return err
	}
	tunnel := conn.Tunnel()
	server, err := connect(tunnel.LocalAddr(), port)
	if err != nil {
		return err
	}
	defer server.Close()
	if conn.SendJSON(wire.TypeReply, nil) == nil {
		_ = wire.Join(tunnel, server) // the host sees a cut as the lack of an End
	}
	return nil
}

// connect tries each address that a server may be bound to: loopback, then the link's.
func connect(link net.Addr, port int) (*net.TCPConn, error) {
	hosts := []string{"127.0.0.1", "::1"}
	if own, err := netip.ParseAddrPort(link.String()); err == nil {
		hosts = append(hosts, own.Addr().String())
	}
	for i, host := range hosts {
		conn, err := net.DialTimeout("tcp", net.JoinHostPort(host, strconv.Itoa(port)), dialTimeout)
		if err == nil {
			return conn.(*net.TCPConn), nil
		}
		if i == 0 && !errors.Is(err, syscall.ECONNREFUSED) {
			return nil, api.Errorf(api.Exhausted, "port %d of the sandbox takes no connection: %w", port, err)
		}
	}
	return nil, api.Errorf(api.Conflict, "nothing listens on port %d of the sandbox", port)
}
