//go:build linux

package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// proxiedLookupTimeout is short, since a host behind a proxy may have no DNS for the internet.
const proxiedLookupTimeout = 2 * time.Second

var hostLoopback = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}

// checkedAddrs looks the destination up, once, and returns those of its addresses that may be dialled.
// It returns none, and no error, for a name that is left to a proxy.
func (f *flow) checkedAddrs(rules *Rules) (passed []netip.Addr, err error) {
	addrs, err := f.lookUp()
	if err != nil || len(addrs) == 0 {
		return nil, err
	}
	var refused *refusal
	for _, addr := range addrs {
		addr = addr.Unmap()
		switch verdict := f.judgeAddr(rules, addr); {
		case verdict.Allow:
			passed = append(passed, addr)
		case refused == nil:
			refused = &refusal{f.to, verdict}
		}
	}
	// A proxy is given the name, and might choose any of them.
	if len(passed) == 0 || refused != nil && f.host.Network.Proxies.any(f.to) {
		return nil, refused
	}
	return passed[:min(len(passed), maxAddrs)], nil
}

func (f *flow) lookUp() ([]netip.Addr, error) {
	switch f.to.Name {
	case "":
		return []netip.Addr{f.to.Addr}, nil
	case api.HostName:
		return hostLoopback, nil
	}
	proxied, timeout := f.host.Network.Proxies.any(f.to), dialTimeout
	if proxied {
		timeout = proxiedLookupTimeout
	}
	ctx, cancel := context.WithTimeout(f.ctx, timeout)
	defer cancel()
	addrs, err := f.host.Network.Resolve(ctx, f.to.Name)
	if err != nil && proxied {
		return nil, nil
	}
	return addrs, err
}

func (f *flow) judgeAddr(rules *Rules, addr netip.Addr) policy.Verdict {
	if f.to.Name == api.HostName {
		return rules.Policy.Connect(f.to)
	}
	return rules.Policy.Resolved(f.to, addr, f.host.Network.Reach)
}

func (f *flow) takeEarly() *serverConn {
	f.mu.Lock()
	defer f.mu.Unlock()
	early := f.early
	f.early = nil
	return early
}

func (f *flow) dropEarly() {
	if early := f.takeEarly(); early != nil {
		early.Close()
	}
}

// dial reaches the destination, through the proxy via unless that is nil.
func (f *flow) dial(ctx context.Context, via *url.URL) (*serverConn, error) {
	if early := f.takeEarly(); early != nil {
		return early, nil
	}
	return f.openSocket(ctx, func(ctx context.Context) (net.Conn, error) {
		if via != nil {
			return f.host.Network.tunnel(ctx, via, f.to)
		}
		f.mu.Lock()
		addrs := slices.Clone(f.addrs)
		f.mu.Unlock()
		conn, err := f.host.Network.dialFirst(ctx, addrs, f.to.Port)
		if err == nil {
			f.prefer(conn.RemoteAddr())
		}
		return conn, err
	})
}

// prefer puts the address that answered first, for the log and for the next dial.
func (f *flow) prefer(answered net.Addr) {
	f.mu.Lock()
	defer f.mu.Unlock()
	addr, _ := netip.ParseAddrPort(answered.String())
	if i := slices.Index(f.addrs, addr.Addr()); i > 0 {
		f.addrs[0], f.addrs[i] = f.addrs[i], f.addrs[0]
	}
}

// openSocket counts a connection against the sandbox's bound, and ties it to the flow.
func (f *flow) openSocket(ctx context.Context, dial func(context.Context) (net.Conn, error)) (*serverConn, error) {
	if !take(f.sockets) {
		return nil, fmt.Errorf("a sandbox has at most %d connections open", maxConnections)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, dialTimeout, errors.New("it did not answer"))
	defer cancel()
	defer context.AfterFunc(f.ctx, cancel)()
	conn, err := dial(ctx)
	if err != nil {
		<-f.sockets
		return nil, err
	}
	return newServerConn(f.ctx, conn, func() { <-f.sockets }), nil
}
