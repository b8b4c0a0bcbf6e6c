//go:build linux

package link

import (
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/paddock-sandbox/paddock/internal/driver"
)

// A guest that never reads could fill every buffer that it is given. So connections
// start narrow, and only a few that prove busy get the link's full window.
const (
	narrowWindow = 3 * driver.LinkMTU
	maxWide      = 16
	busyBytes    = 1 << 20
	// maxAttempts is how many connections may await the world's answer. More are ignored.
	maxAttempts = 2048
)

// Attempt is a TCP connection that the guest has asked for.
type Attempt struct {
	To netip.AddrPort

	link    *Link
	request *tcp.ForwarderRequest // nil once answered
}

func (l *Link) offer(request *tcp.ForwarderRequest) {
	id := request.ID()
	attempt := &Attempt{To: netip.AddrPortFrom(netip.AddrFrom4(id.LocalAddress.As4()), id.LocalPort), link: l, request: request}
	l.wire.world.Connect(attempt)
	if attempt.request != nil {
		request.Complete(true)
	}
}

// Accept completes the handshake. It may be called once.
func (a *Attempt) Accept() (*Conn, error) {
	l := a.link
	l.handshakes.Add(1)
	defer l.handshakes.Add(-1)
	if l.closed.Load() {
		return nil, net.ErrClosed
	}
	queue := new(waiter.Queue)
	endpoint, err := a.request.CreateEndpoint(queue)
	a.request.Complete(err != nil)
	a.request = nil
	if err != nil {
		return nil, errors.New(err.String())
	}
	c := &Conn{TCPConn: gonet.NewTCPConn(queue, endpoint), link: l, endpoint: endpoint}
	c.local, c.remote = net.TCPAddrFromAddrPort(a.To), &net.TCPAddr{IP: driver.GuestAddr.AsSlice()}
	c.resize(narrowWindow)
	return c, nil
}

// Conn is a connection that the guest began.
type Conn struct {
	*gonet.TCPConn
	link          *Link
	endpoint      tcpip.Endpoint
	local, remote net.Addr
	moved         atomic.Int64 // since the last try to widen

	mu           sync.Mutex
	wide, closed bool
}

// LocalAddr is the address that the guest dialled. Like RemoteAddr, it outlasts a reset.
func (c *Conn) LocalAddr() net.Addr { return c.local }

// RemoteAddr is the guest's address.
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

func (c *Conn) Read(data []byte) (int, error) {
	n, err := c.TCPConn.Read(data)
	c.count(n)
	return n, err
}

func (c *Conn) Write(data []byte) (int, error) {
	c.count(len(data))
	return c.TCPConn.Write(data)
}

func (c *Conn) count(n int) {
	if c.moved.Add(int64(n)) < busyBytes {
		return
	}
	c.moved.Store(0)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.wide || c.closed {
		return
	}
	select {
	case c.link.wide <- struct{}{}:
		c.wide = true
		c.resize(c.link.wire.window)
	default:
	}
}

func (c *Conn) resize(window int) {
	options := c.endpoint.SocketOptions()
	options.SetSendBufferSize(int64(window), true)
	options.SetReceiveBufferSize(int64(window), true)
}

// Finish ends the stream to the guest, and waits until the guest has taken all of it,
// so that what is buffered never outlasts its place among the sandbox's connections.
func (c *Conn) Finish(cancel <-chan struct{}) {
	_ = c.CloseWrite()
	for delay := time.Millisecond; c.undelivered(); delay = min(2*delay, 5*time.Second) {
		select {
		case <-cancel:
			return
		case <-time.After(delay):
		}
	}
}

func (c *Conn) undelivered() bool {
	state := tcp.EndpointState(c.endpoint.State())
	return state == tcp.StateFinWait1 || state == tcp.StateClosing || state == tcp.StateLastAck
}

// Close ends the connection in good order.
func (c *Conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.wide && !c.closed {
		<-c.link.wide
	}
	c.closed = true
	return c.TCPConn.Close()
}

// Reset breaks the connection, so that the guest cannot take a cut for the end of the data.
func (c *Conn) Reset() {
	c.endpoint.Abort()
	_ = c.Close()
}
