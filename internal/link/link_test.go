//go:build linux

package link

import (
	"net/netip"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
)

// eagerWorld accepts every connection, and echoes every question.
type eagerWorld struct{}

func (eagerWorld) Connect(attempt *Attempt) {
	if conn, err := attempt.Accept(); err == nil {
		conn.Reset()
	}
}
func (eagerWorld) Lookup(query []byte) []byte     { return query }
func (eagerWorld) Refused(string, netip.AddrPort) {}

func attachPair(t testing.TB, world World) (l *Link, guest *os.File) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	host, guest := os.NewFile(uintptr(pair[0]), "host"), os.NewFile(uintptr(pair[1]), "guest")
	if l, err = Attach(host, world); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close(); host.Close(); guest.Close() })
	return l, guest
}

func fromGuest(protocol tcpip.TransportProtocolNumber, payload []byte) []byte {
	packet := toGuest(guestAddr, protocol, len(payload))
	packet.SetDestinationAddressWithChecksumUpdate(tcpip.AddrFrom4([4]byte{198, 18, 7, 7}))
	copy(packet.Payload(), payload)
	return packet
}

func segment(flags header.TCPFlags) []byte {
	tcp := make(header.TCP, header.TCPMinimumSize)
	tcp.Encode(&header.TCPFields{SrcPort: 40000, DstPort: 443, SeqNum: 1, AckNum: 1, DataOffset: header.TCPMinimumSize, Flags: flags, WindowSize: 1000})
	return fromGuest(header.TCPProtocolNumber, tcp)
}

func datagram(port byte) []byte {
	return fromGuest(header.UDPProtocolNumber, []byte{9, 9, 0, port, 0, 9, 0, 0, '?'})
}

var ping = fromGuest(header.ICMPv4ProtocolNumber, []byte{8, 0, 0, 0, 0, 0, 0, 0})

func TestEveryPacketIsAnsweredAtOnce(t *testing.T) {
	flagged := func(flags header.TCPFlags) func(header.IPv4) bool {
		return func(reply header.IPv4) bool { return header.TCP(reply.Payload()).Flags().Contains(flags) }
	}
	unreachable := func(reply header.IPv4) bool {
		return reply.TransportProtocol() == header.ICMPv4ProtocolNumber && header.ICMPv4(reply.Payload()).Type() == header.ICMPv4DstUnreachable
	}
	for name, c := range map[string]struct {
		world  World
		packet []byte
		want   func(header.IPv4) bool
	}{
		"a connection from before a restore": {eagerWorld{}, segment(header.TCPFlagAck | header.TCPFlagPsh), flagged(header.TCPFlagRst)},
		"a refused connection":               {nil, segment(header.TCPFlagSyn), flagged(header.TCPFlagRst)},
		// Its handshake is never finished, which must not hold up Close.
		"an accepted connection": {eagerWorld{}, segment(header.TCPFlagSyn), flagged(header.TCPFlagSyn)},
		"a question":             {eagerWorld{}, datagram(DNSPort), func(reply header.IPv4) bool { return reply[len(reply)-1] == '?' && !unreachable(reply) }},
		"other UDP":              {eagerWorld{}, datagram(123), unreachable},
		"a ping":                 {eagerWorld{}, ping, unreachable},
	} {
		t.Run(name, func(t *testing.T) {
			_, guest := attachPair(t, c.world)
			reply := make([]byte, 1500)
			_ = guest.SetDeadline(time.Now().Add(time.Minute))
			_, _ = guest.Write(c.packet)
			if n, err := guest.Read(reply); err != nil || !c.want(reply[:n]) {
				t.Errorf("got % x (%v)", reply[:n], err)
			}
		})
	}
}

func FuzzPacket(f *testing.F) {
	for _, packet := range [][]byte{segment(header.TCPFlagSyn), segment(header.TCPFlagAck), datagram(DNSPort), datagram(1), ping} {
		f.Add(packet)
	}
	l, guest := attachPair(f, eagerWorld{})
	go func() {
		for reply := make([]byte, 1<<16); ; {
			if _, err := guest.Read(reply); err != nil {
				return
			}
		}
	}()
	f.Fuzz(func(_ *testing.T, packet []byte) { l.wire.deliver(packet) }) // which must not panic
}
