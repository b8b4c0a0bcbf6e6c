//go:build linux

package keeper

import (
	"encoding/binary"
	"errors"
	"net"
	"os"
	"sync"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver"
)

// The guest's device is one of a veth pair, with a packet socket on the other.
// A TUN device would be simpler, but not every host lets its users open /dev/net/tun.
const (
	guestDevice, keeperDevice = "eth0", "link0"
	loopbackIndex             = 1

	// SocketBuffer is asked for on the link and the packet socket.
	SocketBuffer = 4 << 20
)

var (
	guestMAC = [8]byte{2, 0, 0, 0, 0, 2}
	// toGuest has the protocol in the network's byte order.
	toGuest = unix.SockaddrLinklayer{
		Protocol: binary.NativeEndian.Uint16([]byte{unix.ETH_P_IP >> 8, 0}), Halen: 6, Addr: guestMAC,
	}
)

// makeNetwork sets up this process's network namespace, and returns the packet socket.
func makeNetwork() (packets int, err error) {
	_ = os.WriteFile("/proc/sys/net/ipv6/conf/default/disable_ipv6", []byte("1"), 0) // a host may have no IPv6
	// The agent's port is a low one, and a guest with one user has no root to open others.
	if err := os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0); err != nil {
		return -1, err
	}
	h, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return -1, err
	}
	defer h.Close()
	pair := &netlink.Veth{PeerName: guestDevice, PeerHardwareAddr: guestMAC[:6], LinkAttrs: netlink.LinkAttrs{
		Name: keeperDevice, MTU: driver.LinkMTU, Flags: net.FlagUp, NumTxQueues: 1, NumRxQueues: 1, TxQLen: -1,
	}}
	if err := h.LinkAdd(pair); err != nil {
		return -1, err
	}
	guest, err := h.LinkByName(guestDevice)
	if err != nil {
		return -1, err
	}
	toGuest.Ifindex = pair.Index
	address := &netlink.Addr{IPNet: &net.IPNet{IP: driver.GuestAddr.AsSlice(), Mask: net.CIDRMask(30, 32)}}
	// The guest's end comes up last, and so has a carrier at once.
	err = errors.Join(
		h.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex}}),
		h.LinkSetARPOff(guest), h.LinkSetUp(guest), h.AddrAdd(guest, address),
		h.RouteAdd(&netlink.Route{LinkIndex: guest.Attrs().Index, Gw: driver.GatewayAddr.AsSlice()}))
	if err != nil {
		return -1, err
	}
	if packets, err = unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0); err != nil {
		return -1, err
	}
	return packets, errors.Join(
		unix.SetsockoptInt(packets, unix.SOL_SOCKET, unix.SO_RCVBUF, SocketBuffer),
		unix.SetsockoptInt(packets, unix.SOL_PACKET, unix.PACKET_QDISC_BYPASS, 1),
		unix.Bind(packets, &toGuest))
}

// linkGate is held to keep packets from the guest, whose connections must not change while they are saved.
var linkGate sync.Mutex

// carryPackets starts to move packets both ways. One that cannot be delivered is dropped, as on any network.
func carryPackets(packets int) {
	go carry(packets, func(packet []byte) { _ = unix.Send(GuestLinkFD, packet, unix.MSG_NOSIGNAL) })
	go carry(GuestLinkFD, func(packet []byte) {
		setTCPChecksum(packet)
		linkGate.Lock()
		defer linkGate.Unlock()
		_ = unix.Sendto(packets, packet, 0, &toGuest)
	})
}

func carry(from int, deliver func(packet []byte)) {
	buf := make([]byte, driver.LinkMTU)
	for {
		switch n, err := unix.Read(from, buf); {
		case n > 0:
			deliver(buf[:n])
		case !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.ENOMEM):
			end("its link failed: %v", err)
		}
	}
}

// setTCPChecksum fills in what the host's end of a link leaves out, and Linux checks.
func setTCPChecksum(packet []byte) {
	const minHeader, protocolAt, addressesAt, checksumAt = 20, 9, 12, 16
	headerSize := int(packet[0]&0xf) * 4
	if headerSize < minHeader || len(packet) < headerSize+minHeader || packet[protocolAt] != unix.IPPROTO_TCP {
		return
	}
	segment := packet[headerSize:]
	segment[checksumAt], segment[checksumAt+1] = 0, 0
	total := sum(packet[addressesAt:minHeader]) + unix.IPPROTO_TCP + uint64(len(segment)) + sum(segment)
	for total > 0xffff {
		total = total>>16 + total&0xffff
	}
	binary.BigEndian.PutUint16(segment[checksumAt:], ^uint16(total))
}

func sum(data []byte) (total uint64) {
	for ; len(data) >= 8; data = data[8:] {
		word := binary.BigEndian.Uint64(data)
		total += word>>32 + word&0xffffffff
	}
	for i, b := range data {
		total += uint64(b) << (8 * (1 - i%2))
	}
	return total
}
