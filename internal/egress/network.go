//go:build linux

package egress

import (
	"context"
	"crypto/x509"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/policy"
)

const (
	dialTimeout = 30 * time.Second
	// nextAddrDelay is how long one address has before the next is tried beside it.
	nextAddrDelay = 300 * time.Millisecond
	maxAddrs      = 16
	// ownAddrsAge is how long a list of the host's addresses is believed.
	ownAddrsAge = time.Second
)

// Network is the host's side of the world.
type Network struct {
	Reach   policy.Reach
	Resolve func(ctx context.Context, name string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, network, address string) (net.Conn, error)
	Proxies Proxies
	// Roots verify servers and proxies. Nil means the system's.
	Roots *x509.CertPool
}

// HostNetwork is this machine's own, with the private ranges that its operator has opened.
func HostNetwork(private []netip.Prefix, getenv func(string) string) Network {
	return Network{
		Reach:   policy.Reach{Private: private, Own: new(ownAddrs).has},
		Resolve: resolve, Dial: new(net.Dialer).DialContext, Proxies: ProxiesFrom(getenv),
	}
}

func resolve(ctx context.Context, name string) ([]netip.Addr, error) {
	if strings.Contains(name, ".") {
		name += "." // or the search list would make it into names that no rule allows
	}
	addrs, err := (&net.Resolver{PreferGo: true}).LookupNetIP(ctx, "ip", name)
	if failure, ok := errors.AsType[*net.DNSError](err); ok {
		return nil, errors.New("looking it up: " + failure.Err) // the rest names the host's DNS server
	}
	return addrs, err
}

type ownAddrs struct {
	mu    sync.Mutex
	addrs []net.Addr
	read  time.Time
}

// has says yes if it cannot tell.
func (o *ownAddrs) has(addr netip.Addr) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Since(o.read) > ownAddrsAge {
		addrs, err := net.InterfaceAddrs()
		if err != nil {
			return true
		}
		o.addrs, o.read = addrs, time.Now()
	}
	return slices.ContainsFunc(o.addrs, func(own net.Addr) bool {
		network, ok := own.(*net.IPNet)
		return ok && network.IP.Equal(addr.AsSlice())
	})
}

// dialFirst returns a connection to whichever address answers first. Each has a head start on the next.
func (n *Network) dialFirst(ctx context.Context, addrs []netip.Addr, port uint16) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type outcome struct {
		conn net.Conn
		err  error
	}
	outcomes, over := make(chan outcome), make(chan struct{})
	defer close(over)
	try := func(addr netip.Addr) {
		conn, err := n.Dial(ctx, "tcp", netip.AddrPortFrom(addr, port).String())
		select {
		case outcomes <- outcome{conn, err}:
		case <-over:
			if err == nil {
				conn.Close()
			}
		}
	}
	failure := errors.New("it has no address")
	for started, failed := 0, 0; failed < len(addrs); {
		var next <-chan time.Time
		if started < len(addrs) {
			go try(addrs[started])
			started, next = started+1, time.After(nextAddrDelay)
		}
		select {
		case <-next:
		case o := <-outcomes:
			if o.err == nil {
				return o.conn, nil
			}
			if failed++; failed == 1 {
				failure = o.err
			}
		}
	}
	return nil, failure
}
