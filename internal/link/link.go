//go:build linux

// Package link is the host's end of a sandbox's one packet link: a TCP/IP stack
// in the daemon, through which it calls the guest and the guest asks for the world.
package link

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"

	"github.com/paddock-sandbox/paddock/internal/driver"
)

const nic tcpip.NICID = 1

var (
	guestAddr   = tcpip.AddrFrom4(driver.GuestAddr.As4())
	gatewayAddr = tcpip.AddrFrom4(driver.GatewayAddr.As4())
)

// Link is the stack for one guest. It answers for every address, and refuses
// whatever the guest begins: TCP with a reset, the rest as unreachable.
type Link struct {
	stack *stack.Stack
	wire  *wire
}

// Attach serves the link whose host end is socket, which stays the caller's to close.
func Attach(socket *os.File) (*Link, error) {
	w, err := newWire(socket)
	if err != nil {
		return nil, err
	}
	l := &Link{wire: w, stack: stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol, udp.NewProtocol},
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

// Close breaks every connection.
func (l *Link) Close() {
	l.stack.Close()
	l.wire.stop()
	l.stack.Destroy()
}
