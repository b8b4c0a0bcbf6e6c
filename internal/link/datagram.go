//go:build linux

package link

import (
	"net/netip"
	"strconv"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/checksum"
	"gvisor.dev/gvisor/pkg/tcpip/header"
)

// DNSPort is where a guest's questions go, at any address.
const DNSPort = 53

// answerDatagram returns the packet that answers one that is not TCP, if any does.
func answerDatagram(world World, packet header.IPv4) []byte {
	to, payload := netip.AddrFrom4(packet.DestinationAddress().As4()), packet.Payload()
	switch protocol := packet.TransportProtocol(); protocol {
	case header.UDPProtocolNumber:
		if len(payload) < header.UDPMinimumSize {
			return nil
		}
		udp := header.UDP(payload)
		if udp.DestinationPort() != DNSPort {
			world.Refused("udp", netip.AddrPortFrom(to, udp.DestinationPort()))
		} else if answer := world.Lookup(udp.Payload()); answer != nil {
			return udpReply(packet, answer)
		}
		return unreachable(packet, header.ICMPv4PortUnreachable)
	case header.ICMPv4ProtocolNumber:
		// An error never answers an error.
		if len(payload) < header.ICMPv4MinimumSize || header.ICMPv4(payload).Type() != header.ICMPv4Echo {
			return nil
		}
		world.Refused("icmp", netip.AddrPortFrom(to, 0))
	default:
		world.Refused("ip/"+strconv.Itoa(int(protocol)), netip.AddrPortFrom(to, 0))
	}
	return unreachable(packet, header.ICMPv4HostUnreachable)
}

func toGuest(from tcpip.Address, protocol tcpip.TransportProtocolNumber, payloadSize int) header.IPv4 {
	packet := make(header.IPv4, header.IPv4MinimumSize+payloadSize)
	packet.Encode(&header.IPv4Fields{TotalLength: uint16(len(packet)), TTL: 64, Protocol: uint8(protocol), SrcAddr: from, DstAddr: guestAddr})
	packet.SetChecksum(^packet.CalculateChecksum())
	return packet
}

func udpReply(packet header.IPv4, data []byte) []byte {
	reply := toGuest(packet.DestinationAddress(), header.UDPProtocolNumber, header.UDPMinimumSize+len(data))
	asked, udp := header.UDP(packet.Payload()), header.UDP(reply.Payload())
	udp.Encode(&header.UDPFields{SrcPort: asked.DestinationPort(), DstPort: asked.SourcePort(), Length: uint16(len(udp))})
	copy(udp.Payload(), data)
	return reply
}

// unreachable is the ICMP message that refuses packet.
func unreachable(packet header.IPv4, code header.ICMPv4Code) []byte {
	quoted := packet[:min(len(packet), int(packet.HeaderLength())+header.ICMPv4MinimumErrorPayloadSize)]
	reply := toGuest(gatewayAddr, header.ICMPv4ProtocolNumber, header.ICMPv4MinimumSize+len(quoted))
	icmp := header.ICMPv4(reply.Payload())
	icmp.SetType(header.ICMPv4DstUnreachable)
	icmp.SetCode(code)
	copy(icmp.Payload(), quoted)
	icmp.SetChecksum(^checksum.Checksum(icmp, 0))
	return reply
}
