//go:build linux

package secret

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net/http"
	"strings"
)

// The parts of a frame's first two bytes, in RFC 6455.
const (
	finalBit    = 0x80
	reserved    = 0x70
	controlBit  = 0x08
	opcodeBits  = 0x0f
	maskBit     = 0x80
	length16    = 126
	length64    = 127
	maxControl  = 125
	maxFragment = 256 << 10 // a longer frame is passed on as several
)

var errBadFrame = errors.New("the server sent a WebSocket frame that cannot be checked for secrets")

func (x *exchange) scrubUpgrade(response *http.Response) (io.ReadCloser, error) {
	conn, ok := response.Body.(io.ReadWriteCloser)
	if !ok || !strings.EqualFold(response.Header.Get("Upgrade"), "websocket") || response.Header.Get("Sec-Websocket-Extensions") != "" {
		return nil, unreadable("a switch to a protocol other than plain WebSocket")
	}
	// An upgraded connection no longer ends with its request's context.
	context.AfterFunc(x.ctx, func() {
		if x.revoked() {
			conn.Close()
		}
	})
	return &socket{WriteCloser: conn, frames: newFrameReader(conn, x.matcher), exchange: x}, nil
}

// socket is a WebSocket connection. What the guest writes passes as it is.
type socket struct {
	io.WriteCloser
	frames   *frameReader
	exchange *exchange
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.frames.Read(p)
	if s.exchange.revoked() {
		return 0, errRevoked
	}
	return n, err
}

func (s *socket) Close() error {
	defer s.exchange.end()
	return s.WriteCloser.Close()
}

// frameReader scrubs a server's messages, each as a whole, and frames them anew.
type frameReader struct {
	source    *bufio.Reader
	message   scrubber
	head      byte   // the first byte of the frame being read
	remaining uint64 // of its payload
	ready     []byte
	err       error
}

func newFrameReader(source io.Reader, m func() *matcher) *frameReader {
	return &frameReader{source: bufio.NewReader(source), message: scrubber{matcher: m, hold: holdLastWord}}
}

func (f *frameReader) Read(p []byte) (int, error) {
	if len(f.ready) == 0 && f.err == nil {
		f.ready, f.err = f.nextFrame()
	}
	if len(f.ready) == 0 {
		return 0, f.err
	}
	n := copy(p, f.ready)
	f.ready = f.ready[n:]
	return n, nil
}

func (f *frameReader) nextFrame() ([]byte, error) {
	if f.remaining == 0 {
		if err := f.readHead(); err != nil {
			return nil, err
		}
	}
	payload := make([]byte, min(f.remaining, maxFragment))
	if _, err := io.ReadFull(f.source, payload); err != nil {
		return nil, err
	}
	f.remaining -= uint64(len(payload))
	head := f.head
	if head&controlBit != 0 {
		clean, _ := f.message.matcher().scrub(payload, holdNothing)
		return frame(head, clean[:min(len(clean), maxControl)]), nil
	}
	if f.remaining > 0 {
		head &^= finalBit
		f.head &^= opcodeBits // the rest is a continuation
	}
	return frame(head, f.message.next(payload, head&finalBit != 0)), nil
}

func (f *frameReader) readHead() error {
	var head [2]byte
	if _, err := io.ReadFull(f.source, head[:]); err != nil {
		return err
	}
	if head[0]&reserved != 0 || head[1]&maskBit != 0 || head[0]&controlBit != 0 && head[1] > maxControl {
		return errBadFrame
	}
	f.head, f.remaining = head[0], uint64(head[1])
	var length [8]byte
	wide := length[:]
	switch head[1] {
	case length16:
		wide = length[6:]
	case length64:
	default:
		return nil
	}
	_, err := io.ReadFull(f.source, wide)
	f.remaining = binary.BigEndian.Uint64(length[:])
	return err
}

func frame(head byte, payload []byte) []byte {
	out := append(make([]byte, 0, 10+len(payload)), head)
	switch n := len(payload); {
	case n < length16:
		out = append(out, byte(n))
	case n <= math.MaxUint16:
		out = binary.BigEndian.AppendUint16(append(out, length16), uint16(n))
	default:
		out = binary.BigEndian.AppendUint64(append(out, length64), uint64(n))
	}
	return append(out, payload...)
}
