//go:build linux

package bridge

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip/checksum"
	"gvisor.dev/gvisor/pkg/tcpip/header"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/bridge/contract"
)

// The guest's device asks for no neighbour's address, so a frame is only a packet's wrapping.
const (
	lengthSize   = 4
	ethernetSize = header.EthernetMinimumSize
	typeOffset   = ethernetSize - 2
)

// framesToPackets ends the process when the monitor has gone.
func framesToPackets() {
	frames := bufio.NewReader(os.NewFile(contract.FramesFD, "frames"))
	buf := make([]byte, ethernetSize+driver.LinkMTU)
	for {
		if _, err := io.ReadFull(frames, buf[:lengthSize]); err != nil {
			os.Exit(0)
		}
		size := int(binary.BigEndian.Uint32(buf))
		if size > len(buf) {
			_, _ = frames.Discard(size) // a failure shows at the next read
			continue
		}
		_, err := io.ReadFull(frames, buf[:size])
		if err == nil && size > ethernetSize && binary.BigEndian.Uint16(buf[typeOffset:]) == unix.ETH_P_IP {
			// While no daemon reads, packets are dropped as on any network.
			_, _ = unix.SendmsgN(contract.PacketsFD, buf[ethernetSize:size], nil, nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
		}
	}
}

func packetsToFrames() {
	const prefix = lengthSize + ethernetSize
	packets := os.NewFile(contract.PacketsFD, "packets")
	buf := make([]byte, prefix+driver.LinkMTU)
	copy(buf[lengthSize:], append(contract.GuestMAC[:], 0x02, 0, 0, 0, 0, 0x01))
	binary.BigEndian.PutUint16(buf[lengthSize+typeOffset:], unix.ETH_P_IP)
	for {
		n, err := packets.Read(buf[prefix:])
		if err != nil {
			return
		}
		addChecksum(buf[prefix:][:n])
		binary.BigEndian.PutUint32(buf, uint32(ethernetSize+n))
		writeFrame(buf[:prefix+n])
	}
}

func writeFrame(frame []byte) {
	for len(frame) > 0 {
		n, err := unix.SendmsgN(contract.FramesFD, frame, nil, nil, unix.MSG_NOSIGNAL)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return
		}
		frame = frame[max(n, 0):]
	}
}

// addChecksum fills in what the link leaves out, and a real kernel looks at.
func addChecksum(packet header.IPv4) {
	if !packet.IsValid(len(packet)) || packet.TransportProtocol() != header.TCPProtocolNumber || len(packet.Payload()) < header.TCPMinimumSize {
		return
	}
	segment := header.TCP(packet.Payload())
	segment.SetChecksum(0)
	sum := header.PseudoHeaderChecksum(header.TCPProtocolNumber, packet.SourceAddress(), packet.DestinationAddress(), uint16(len(segment)))
	segment.SetChecksum(^checksum.Checksum(segment, sum))
}
