//go:build linux

// Package egress is a sandbox's way to the world. It answers the guest's DNS by
// itself, judges each connection, reads the requests on those that need it, and
// dials only addresses that it has checked.
//
// Gateway.mu and a flow's mu are never held together, nor across a wait.
package egress

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/secret"
)

// The bounds of one sandbox.
const (
	maxConnections = 1024 // from the guest, and as many to servers
	maxRequests    = 512  // in progress, over all of them
)

// Host is what the gateways of one daemon share.
type Host struct {
	Network Network
	// Certificate returns one for a host, which guests trust.
	Certificate func(host string) (*tls.Certificate, error)
	Secrets     *secret.Store
}

// Rules say what one sandbox may do. They are replaced, never changed.
type Rules struct {
	Policy  *policy.Policy
	Grants  []api.SecretGrant
	Headers secret.HeaderRules
	// HostRoots, if set, verify the servers at api.HostName.
	HostRoots *x509.CertPool
}

// Gateway serves one running guest. It implements link.World.
type Gateway struct {
	host    *Host
	sandbox string // as the user names it
	record  func(api.NetEvent)
	names   *names
	rules   atomic.Pointer[Rules]

	// sockets and requests hold a token for each in use.
	sockets, requests chan struct{}
	lastMoved         atomic.Int64 // in Unix nanoseconds
	running           sync.WaitGroup

	mu     sync.Mutex
	flows  map[*flow]struct{}
	closed bool
}

// New returns a sandbox's gateway, which keeps its state in dir and tells record of all that the guest tries.
// It allows nothing until SetRules.
func New(host *Host, sandbox, dir string, record func(api.NetEvent)) *Gateway {
	g := &Gateway{
		host: host, sandbox: sandbox, record: record, names: newNames(dir), flows: map[*flow]struct{}{},
		sockets: make(chan struct{}, maxConnections), requests: make(chan struct{}, maxRequests),
	}
	closed, _ := policy.New(api.Network{}) // which cannot fail
	g.rules.Store(&Rules{Policy: closed})
	return g
}

// SetRules applies to all that follows, and has cut the connections that it forbids when it returns.
func (g *Gateway) SetRules(rules *Rules) {
	g.rules.Store(rules)
	for _, f := range g.openFlows() {
		f.review()
	}
}

// Activity reports how many connections are open, and when a byte last moved on one.
func (g *Gateway) Activity() (open int, lastMoved time.Time) {
	if nanos := g.lastMoved.Load(); nanos != 0 {
		lastMoved = time.Unix(0, nanos)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.flows), lastMoved
}

// Close cuts every connection, and waits until each is in the log. Close the link first.
func (g *Gateway) Close() {
	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()
	for _, f := range g.openFlows() {
		f.cancel(context.Canceled)
	}
	g.running.Wait()
}

func (g *Gateway) openFlows() (flows []*flow) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for f := range g.flows {
		flows = append(flows, f)
	}
	return flows
}

// Refused implements link.World.
func (g *Gateway) Refused(protocol string, to netip.AddrPort) {
	d := g.destination(to)
	event := policy.Verdict{Reason: "only TCP leaves a sandbox"}.Event(api.NetConnect, d.Host(), d.Port)
	event.Protocol = protocol
	g.record(event)
}

// Connect implements link.World.
func (g *Gateway) Connect(attempt *link.Attempt) {
	f := newFlow(g, g.destination(attempt.To))
	defer f.cancel(nil)
	if !g.admit(f) {
		f.log(api.NetConnect, f.to, policy.Verdict{Reason: fmt.Sprintf("a sandbox has at most %d connections open", maxConnections)}, nil)
		return
	}
	defer g.dismiss(f)
	if f.to.Port == link.DNSPort {
		g.serveDNS(attempt)
	} else {
		f.serve(attempt)
	}
}

func (g *Gateway) admit(f *flow) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed || len(g.flows) >= maxConnections {
		return false
	}
	g.flows[f] = struct{}{}
	g.running.Add(1)
	return true
}

func (g *Gateway) dismiss(f *flow) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.flows, f)
	g.running.Done()
}

// destination gives back the name that an address was made up for.
func (g *Gateway) destination(to netip.AddrPort) policy.Destination {
	if name := g.names.name(to.Addr()); name != "" {
		return policy.Destination{Name: name, Port: to.Port()}
	}
	return policy.Destination{Addr: to.Addr(), Port: to.Port()}
}

// terminates reports whether TLS to a destination must be opened.
func (g *Gateway) terminates(rules *Rules, d policy.Destination) bool {
	return rules.Policy.Inspects(d) || len(rules.Headers.For(d)) > 0 || len(rules.Grants) > 0 && g.host.Secrets.Covers(rules.Grants, d)
}

// take claims a token, if one is left.
func take(tokens chan struct{}) bool {
	select {
	case tokens <- struct{}{}:
		return true
	default:
		return false
	}
}
