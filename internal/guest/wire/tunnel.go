package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// Tunnel is a TCP connection carried in Data frames. An End frame closes one
// direction, so the reader can tell a peer that has finished (io.EOF) from one that
// has gone or been cut off (io.ErrUnexpectedEOF).
//
// As with TLS, a Read may be tried again after a deadline, and a Write may not.
type Tunnel struct {
	net.Conn
	frames *Conn

	readMu sync.Mutex
	unread int // of the present frame
	ended  bool

	writeEnded atomic.Bool
}

// Tunnel turns the rest of a call into a Tunnel. The Conn must be over a net.Conn.
func (c *Conn) Tunnel() *Tunnel { return &Tunnel{Conn: c.raw.(net.Conn), frames: c} }

func (t *Tunnel) Read(into []byte) (int, error) {
	t.readMu.Lock()
	defer t.readMu.Unlock()
	for t.unread == 0 {
		if t.ended {
			return 0, io.EOF
		}
		if err := t.readHeader(); err != nil {
			return 0, err
		}
	}
	n, err := t.frames.reader.Read(into[:min(len(into), t.unread)])
	t.unread -= n
	return n, unexpectedEOF(err)
}

func (t *Tunnel) readHeader() error {
	header, err := t.frames.reader.Peek(headerSize)
	if err != nil {
		return unexpectedEOF(err)
	}
	kind, size := Type(header[0]), binary.BigEndian.Uint32(header[1:])
	if kind != TypeData && (kind != TypeEnd || size != 0) || size > MaxPayload {
		return fmt.Errorf("%w: a frame of type %d and %d bytes in a tunnel", ErrProtocol, kind, size)
	}
	t.unread, t.ended = int(size), kind == TypeEnd
	_, err = t.frames.reader.Discard(headerSize)
	return err
}

func unexpectedEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (t *Tunnel) Write(data []byte) (int, error) {
	if t.writeEnded.Load() {
		return 0, io.ErrClosedPipe
	}
	n, err := DataWriter{t.frames}.Write(data)
	if err != nil {
		t.writeEnded.Store(true) // part of a frame may have gone out
	}
	return n, err
}

// CloseWrite tells the peer that no more is coming. Reading goes on.
func (t *Tunnel) CloseWrite() error {
	if t.writeEnded.Swap(true) {
		return nil
	}
	return t.frames.Send(TypeEnd, nil)
}

// Close ends both directions.
func (t *Tunnel) Close() error { return t.frames.Close() }

// awaitClose returns when a peer that has finished writing goes away as well.
func (t *Tunnel) awaitClose() {
	t.readMu.Lock()
	defer t.readMu.Unlock()
	_, _ = t.frames.reader.Peek(1)
}

// Duplex is a connection whose directions end apart, such as a *Tunnel or a *net.TCPConn.
type Duplex interface {
	net.Conn
	CloseWrite() error
}

// Join copies each way between two connections, half-closes included, until both
// directions have ended or one side is gone. The caller then closes both. It
// returns an error if what b was sending was cut short.
func Join(a, b Duplex) error {
	const directions = 2
	finished := make(chan error, directions)
	gone := make(chan struct{}, directions)
	pass := func(to, from Duplex) {
		readErr, writeErr := copyAll(to, from)
		if readErr != nil && from == b {
			finished <- readErr
			return
		}
		// After a failed write, what the other direction has yet to deliver is still wanted.
		finished <- nil
		tunnel, isTunnel := from.(*Tunnel)
		if readErr == nil && (writeErr != nil || !isTunnel) {
			return
		}
		if readErr == nil {
			tunnel.awaitClose()
		}
		gone <- struct{}{}
	}
	go pass(a, b)
	go pass(b, a)
	for range directions {
		select {
		case err := <-finished:
			if err != nil {
				return err
			}
		case <-gone:
			return nil
		}
	}
	return nil
}

// copyAll starts with a small buffer, since most connections move little.
func copyAll(to, from Duplex) (readErr, writeErr error) {
	buffer := make([]byte, 16<<10)
	for {
		n, err := from.Read(buffer)
		if n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				return nil, err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil, to.CloseWrite()
		}
		if err != nil {
			return err, nil
		}
		if n > len(buffer)/2 && len(buffer) < ChunkSize {
			buffer = make([]byte, 2*len(buffer))
		}
	}
}
