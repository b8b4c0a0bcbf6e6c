//go:build linux

package egress

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"strconv"

	"github.com/paddock-sandbox/paddock/internal/policy"
)

// Transport carries the daemon's own HTTPS requests, such as a login's refresh. It
// takes the host's proxy, and refuses the addresses that a sandbox would be refused.
func (n *Network) Transport() http.RoundTripper {
	return &http.Transport{DialContext: n.dialChecked, TLSHandshakeTimeout: dialTimeout, DisableKeepAlives: true}
}

func (n *Network) dialChecked(ctx context.Context, _, address string) (net.Conn, error) {
	host, portText, err := net.SplitHostPort(address)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err := errors.Join(err, portErr); err != nil {
		return nil, err
	}
	to := policy.To(host, uint16(port))
	via, addrs := n.Proxies.via(to, false), []netip.Addr{to.Addr}
	if to.Name != "" {
		// Behind a proxy, the host may not be able to resolve public names.
		if addrs, err = n.Resolve(ctx, to.Name); err != nil && via == nil {
			return nil, err
		}
	}
	for _, addr := range addrs {
		if verdict := n.Reach.Check(addr); !verdict.Allow {
			return nil, errors.New(host + ": " + verdict.Reason)
		}
	}
	if via != nil {
		return n.tunnel(ctx, via, to)
	}
	return n.dialFirst(ctx, addrs, to.Port)
}
