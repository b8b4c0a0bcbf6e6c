//go:build linux

package egress

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/internal/link"
)

// longAgo is a deadline that ends a wait at once.
var longAgo = time.Unix(1, 0)

// guestConn counts a guest's bytes, and can give back those that were only looked at.
type guestConn struct {
	*link.Conn
	// cut reports a flow that has been cut. The guest must then see a reset, and no orderly goodbye.
	cut    func() error
	unread []byte

	sent, received atomic.Int64 // by the guest
	lastMoved      *atomic.Int64
	finished       atomic.Bool
}

func (c *guestConn) Read(data []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.readFresh(data)
	}
	n := copy(data, c.unread)
	if c.unread = c.unread[n:]; len(c.unread) == 0 {
		c.unread = nil
	}
	return n, nil
}

func (c *guestConn) readFresh(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	c.count(&c.sent, n)
	return n, err
}

func (c *guestConn) Write(data []byte) (int, error) {
	if err := c.cut(); err != nil {
		return 0, err
	}
	n, err := c.Conn.Write(data)
	c.count(&c.received, n)
	return n, err
}

func (c *guestConn) CloseWrite() error {
	if err := c.cut(); err != nil {
		return err
	}
	return c.Conn.CloseWrite()
}

func (c *guestConn) count(total *atomic.Int64, n int) {
	if n > 0 {
		total.Add(int64(n))
		c.lastMoved.Store(time.Now().UnixNano())
	}
}

// waitAtMost bounds the reads from now on. Zero lifts the bound.
func (c *guestConn) waitAtMost(patience time.Duration) {
	var deadline time.Time
	if patience > 0 {
		deadline = time.Now().Add(patience)
	}
	_ = c.SetReadDeadline(deadline)
}

// lookAhead reads more, and keeps it for Read.
func (c *guestConn) lookAhead() ([]byte, error) {
	chunk := make([]byte, 4096)
	n, err := c.readFresh(chunk)
	c.unread = append(c.unread, chunk[:n]...)
	return chunk[:n], err
}

// preview reads what Read would, and leaves it for Read.
type preview struct {
	conn   *guestConn
	offset int
}

func (p *preview) Read(data []byte) (int, error) {
	if p.offset == len(p.conn.unread) {
		if _, err := p.conn.lookAhead(); err != nil {
			return 0, err
		}
	}
	n := copy(data, p.conn.unread[p.offset:])
	p.offset += n
	return n, nil
}

// finish closes the connection once the guest has all that was written.
func (c *guestConn) finish(ctx context.Context) {
	if ctx.Err() == nil {
		c.Finish(ctx.Done())
	}
	if ctx.Err() == nil {
		c.finished.Store(true)
		c.Close()
	}
}

// closeGently is finish for a guest that may still be sending, to which a close would mean a reset.
func (c *guestConn) closeGently(ctx context.Context) {
	_ = c.CloseWrite()
	c.waitAtMost(fullWait)
	_, _ = io.CopyN(io.Discard, c.Conn, maxDiscardBytes)
	c.finish(ctx)
}

// serverConn is a connection to the world, which ends with its flow at the latest.
type serverConn struct {
	net.Conn
	unread  []byte
	release func()
}

func newServerConn(flow context.Context, conn net.Conn, release func()) *serverConn {
	release = sync.OnceFunc(release)
	stop := context.AfterFunc(flow, func() {
		// A reset, so that the server cannot take a cut for the end of the data.
		if tcp, ok := conn.(*net.TCPConn); ok {
			_ = tcp.SetLinger(0)
		}
		conn.Close()
		release()
	})
	return &serverConn{Conn: conn, release: func() { stop(); release() }}
}

func (c *serverConn) Read(data []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(data)
	}
	n := copy(data, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// await returns once the server has spoken, and keeps what it said for Read.
func (c *serverConn) await() error {
	chunk := make([]byte, 1024)
	n, err := c.Conn.Read(chunk)
	c.unread = chunk[:n]
	return err
}

func (c *serverConn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}

func (c *serverConn) Close() error {
	defer c.release()
	return c.Conn.Close()
}
