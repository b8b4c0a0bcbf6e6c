//go:build linux

package link

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/channel"
	"gvisor.dev/gvisor/pkg/tcpip/stack"

	"github.com/paddock-sandbox/paddock/internal/driver"
)

const (
	maxWindow = 1 << 20
	// writePatience is how long a packet waits for a guest that is not reading.
	writePatience = 100 * time.Millisecond
)

// packetBuffers are shared, so that an idle link holds none.
var packetBuffers = sync.Pool{New: func() any { return new([driver.LinkMTU]byte) }}

// wire moves packets between the stack and the socket. Unlike gVisor's own
// endpoint for descriptors, it holds no thread while it waits.
type wire struct {
	*channel.Endpoint
	socket *os.File
	raw    syscall.RawConn
	world  World
	// window is a TCP window that fits the socket's buffer. The guest drops what does not.
	window  int
	reading sync.WaitGroup

	fromGuest, toGuest atomic.Int64 // in bytes
}

func newWire(socket *os.File, world World) (*wire, error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, err
	}
	w := &wire{Endpoint: channel.New(0, driver.LinkMTU, ""), socket: socket, raw: raw, world: world}
	w.LinkEPCapabilities = stack.CapabilityRXChecksumOffload | stack.CapabilityTXChecksumOffload
	var size int
	var sizeErr error
	err = raw.Control(func(fd uintptr) { size, sizeErr = unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_SNDBUF) })
	w.window = min(max(size/4*3, 4*driver.LinkMTU), maxWindow)
	return w, errors.Join(err, sizeErr, socket.SetDeadline(time.Time{}))
}

func (w *wire) start() {
	w.reading.Go(func() {
		for open := true; open; {
			if w.raw.Read(func(fd uintptr) (done bool) { done, open = w.receive(int(fd)); return done }) != nil {
				return
			}
		}
	})
}

func (w *wire) stop() {
	_ = w.socket.SetReadDeadline(time.Unix(1, 0))
	w.reading.Wait()
}

// receive delivers one packet. It is not done if there was none to read.
func (w *wire) receive(fd int) (done, open bool) {
	buf := packetBuffers.Get().(*[driver.LinkMTU]byte)
	defer packetBuffers.Put(buf)
	n, err := unix.Read(fd, buf[:])
	switch {
	case errors.Is(err, unix.EAGAIN):
		return false, true
	case n <= 0:
		return true, errors.Is(err, unix.EINTR)
	}
	w.fromGuest.Add(int64(n))
	w.deliver(buf[:n])
	return true, true
}

func (w *wire) deliver(packet header.IPv4) {
	// No honest packet is too large for the link, so none needs reassembly.
	if !packet.IsValid(len(packet)) || packet.SourceAddress() != guestAddr || packet.More() || packet.FragmentOffset() != 0 {
		return
	}
	if packet.TransportProtocol() == header.TCPProtocolNumber {
		pkt := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: buffer.MakeWithData(packet)})
		w.InjectInbound(header.IPv4ProtocolNumber, pkt)
		pkt.DecRef()
	} else if reply := answerDatagram(w.world, packet); reply != nil {
		w.send(reply)
	}
}

// WritePackets implements stack.LinkEndpoint.
func (w *wire) WritePackets(packets stack.PacketBufferList) (int, tcpip.Error) {
	for _, packet := range packets.AsSlice() {
		w.send(packet.AsSlices()...)
	}
	return packets.Len(), nil
}

// send drops a packet that the guest will not take, as a network would.
func (w *wire) send(parts ...[]byte) {
	write := func(fd uintptr) bool {
		n, err := unix.SendmsgBuffers(int(fd), parts, nil, nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
		w.toGuest.Add(int64(max(n, 0)))
		return !errors.Is(err, unix.EAGAIN)
	}
	sent := false
	if w.raw.Control(func(fd uintptr) { sent = write(fd) }) != nil || sent {
		return
	}
	if w.socket.SetWriteDeadline(time.Now().Add(writePatience)) == nil {
		_ = w.raw.Write(write)
	}
}
