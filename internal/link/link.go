//go:build linux

// Package link is the host's end of a sandbox's one packet link: a TCP/IP stack
// in the daemon, through which it calls the guest and the guest asks for the world.
package link

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"

	"github.com/paddock-sandbox/paddock/internal/driver"
)

const nic tcpip.NICID = 1

var (
	guestAddr   = tcpip.AddrFrom4(driver.GuestAddr.As4())
	gatewayAddr = tcpip.AddrFrom4(driver.GatewayAddr.As4())
)

// World decides what becomes of all that a guest begins.
type World interface {
	// Connect is given each new TCP connection, on a goroutine of its own. One that
	// it has not accepted when it returns is refused.
	Connect(attempt *Attempt)
	// Lookup answers a datagram to port 53 of any address, or returns nil. It must not wait.
	Lookup(query []byte) []byte
	// Refused is told of all else, such as "udp" and "icmp". It must not wait.
	Refused(protocol string, to netip.AddrPort)
}

// closedWorld refuses everything.
type closedWorld struct{}

func (closedWorld) Connect(*Attempt)               {}
func (closedWorld) Lookup([]byte) []byte           { return nil }
func (closedWorld) Refused(string, netip.AddrPort) {}

// Link is the stack for one guest. It answers for every address. A packet of a
// connection that it does not know, as after a restore, gets a reset.
type Link struct {
	stack *stack.Stack
	wire  *wire

	closed     atomic.Bool
	handshakes atomic.Int32
	// wide holds a token for each connection that has the full window.
	wide chan struct{}
}

// Attach serves the link whose host end is socket, which stays the caller's to close.
// With a nil world, all that the guest begins is refused.
func Attach(socket *os.File, world World) (*Link, error) {
	if world == nil {
		world = closedWorld{}
	}
	w, err := newWire(socket, world)
	if err != nil {
		return nil, err
	}
	l := &Link{wire: w, wide: make(chan struct{}, maxWide), stack: stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol},
	})}
	if err := l.configure(); err != nil {
		l.stack.Destroy()
		return nil, err
	}
	w.start()
	return l, nil
}

func (l *Link) configure() error {
	s, window := l.stack, l.wire.window
	var errs []error
	for _, err := range []tcpip.Error{
		s.SetTransportProtocolOption(tcp.ProtocolNumber, &tcpip.TCPReceiveBufferSizeRangeOption{Min: tcp.MinBufferSize, Default: window, Max: window}),
		s.SetTransportProtocolOption(tcp.ProtocolNumber, &tcpip.TCPSendBufferSizeRangeOption{Min: tcp.MinBufferSize, Default: window, Max: window}),
		s.SetTransportProtocolOption(tcp.ProtocolNumber, new(tcpip.TCPSACKEnabled(true))),
		// No packet lingers on a link, so a closed connection need not either.
		s.SetTransportProtocolOption(tcp.ProtocolNumber, new(tcpip.TCPTimeWaitTimeoutOption(0))),
		s.CreateNIC(nic, l.wire),
		s.AddProtocolAddress(nic, tcpip.ProtocolAddress{Protocol: ipv4.ProtocolNumber, AddressWithPrefix: gatewayAddr.WithPrefix()}, stack.AddressProperties{}),
		s.SetPromiscuousMode(nic, true),
		s.SetSpoofing(nic, true),
	} {
		if err != nil {
			errs = append(errs, fmt.Errorf("setting up the link: %s", err))
		}
	}
	s.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: nic}})
	s.SetTransportProtocolHandler(tcp.ProtocolNumber, tcp.NewForwarder(s, narrowWindow, maxAttempts, l.offer).HandlePacket)
	return errors.Join(errs...)
}

// Dial connects to a TCP port of the guest.
func (l *Link) Dial(ctx context.Context, port uint16) (net.Conn, error) {
	conn, err := gonet.DialContextTCP(ctx, l.stack, tcpip.FullAddress{NIC: nic, Addr: guestAddr, Port: port}, ipv4.ProtocolNumber)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// Traffic is how many bytes the guest has sent and received, packet headers included.
func (l *Link) Traffic() (sent, received int64) {
	return l.wire.fromGuest.Load(), l.wire.toGuest.Load()
}

// Close breaks every connection.
func (l *Link) Close() {
	l.closed.Store(true)
	// A handshake that has only just begun may escape one round, and would then wait for minutes.
	for ; l.handshakes.Load() > 0; time.Sleep(time.Millisecond) {
		for _, endpoint := range l.stack.RegisteredEndpoints() {
			endpoint.Abort()
		}
	}
	l.stack.Close()
	l.wire.stop()
	l.stack.Destroy()
}
