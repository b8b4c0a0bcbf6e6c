package wire

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/api"
)

// Type is a frame's first byte. Four bytes of big-endian length follow, then the payload.
type Type byte

// Frames of any call.
const (
	TypeRequest Type = 1 // JSON
	TypeReply   Type = 2 // JSON
	TypeError   Type = 3 // JSON api.Error; ends the call
	TypeData    Type = 4 // part of a tar stream
	TypeEnd     Type = 5 // the tar stream, or the replayed output, is complete
)

// Frames from a process. Counts and offsets are eight big-endian bytes.
const (
	TypeStdout      Type = 16
	TypeStderr      Type = 17
	TypeGap         Type = 18 // a count of output bytes that are no longer kept
	TypeInputAck    Type = 19 // the offset up to which input was consumed
	TypeInputClosed Type = 20 // the process takes no more input
	TypeExit        Type = 21 // JSON api.Exit; the last frame
)

// Frames to a process.
const (
	TypeStdin       Type = 32
	TypeStdinEnd    Type = 33
	TypeOutputAck   Type = 34 // the offset up to which output was delivered
	TypeSignal      Type = 35 // a signal's name
	TypeResize      Type = 36 // JSON api.TerminalSize
	TypeCloseStdout Type = 37 // no one reads it any more
	TypeCloseStderr Type = 38
	TypeDone        Type = 39 // the exit has arrived, and may be forgotten
)

const (
	// MaxPayload bounds every frame. It has room for the longest command line.
	MaxPayload = 4 << 20
	// ChunkSize is the most stream data that is put in one frame. It is large
	// because the cost in a guest is by the system call, not by the byte.
	ChunkSize = 256 << 10
	// OutputWindow is how much output is kept, and so how much may be unacknowledged.
	OutputWindow = 1 << 20
	// InputWindow is how much input may be unacknowledged. The agent can always
	// take that much, so a signal never waits behind input.
	InputWindow = 512 << 10
	// AckEvery is how far a stream advances between acknowledgements.
	AckEvery = 128 << 10

	// maxReplyValues leaves room for a list of thousands of commands.
	maxReplyValues = 100_000

	headerSize      = 5
	maxMessageBytes = 2000
)

// ErrProtocol means that the peer sent something that it must not.
var ErrProtocol = errors.New("protocol violation")

// Frame is one message. Its payload is valid until the next Receive.
type Frame struct {
	Type    Type
	Payload []byte
}

// Decode reads a JSON payload.
func (f Frame) Decode(into any) error {
	if err := json.Unmarshal(f.Payload, into); err != nil {
		return fmt.Errorf("%w: bad JSON in a frame of type %d", ErrProtocol, f.Type)
	}
	return nil
}

// CountValues is about how many values JSON holds, or more. Its length alone is a poor
// bound on memory, since the three bytes of "{}," decode to a whole struct.
func CountValues(text []byte) int { return bytes.Count(text, []byte(",")) }

// Number reads a count or an offset.
func (f Frame) Number() (int64, error) {
	if len(f.Payload) == 8 {
		if n := binary.BigEndian.Uint64(f.Payload); n <= math.MaxInt64/2 {
			return int64(n), nil
		}
	}
	return 0, fmt.Errorf("%w: bad number in a frame of type %d", ErrProtocol, f.Type)
}

// Unexpected is the error for a frame that the receiver has no use for: what an
// Error frame reports, or else ErrProtocol.
func (f Frame) Unexpected() error {
	if f.Type != TypeError {
		return fmt.Errorf("%w: unexpected frame of type %d", ErrProtocol, f.Type)
	}
	var sent api.Error
	if err := f.Decode(&sent); err != nil {
		return err
	}
	// A guest may not give advice in Paddock's name, nor ask for retries.
	kinds := []api.Kind{api.Invalid, api.NotFound, api.Conflict, api.Denied, api.Exhausted, api.Unsupported}
	if !slices.Contains(kinds, sent.Kind) {
		sent.Kind = api.Internal
	}
	return api.Errorf(sent.Kind, "%s", Clip(sent.Message))
}

// Clip makes a guest's message one line of bounded length.
func Clip(message string) string {
	if len(message) > maxMessageBytes {
		message = message[:maxMessageBytes] + "..."
	}
	return strings.ReplaceAll(message, "\n", `\n`)
}

// Conn carries frames. One goroutine may receive while any number send.
type Conn struct {
	raw     io.ReadWriteCloser
	reader  *bufio.Reader
	payload []byte

	sendMu  sync.Mutex
	sending []byte
}

// NewConn takes over raw.
func NewConn(raw io.ReadWriteCloser) *Conn {
	return &Conn{raw: raw, reader: bufio.NewReader(raw)}
}

// Close ends the connection, and any Send or Receive that is waiting.
func (c *Conn) Close() error { return c.raw.Close() }

// Receive returns the next frame. Every call ends with a frame that says so,
// which makes any end of the connection here io.ErrUnexpectedEOF.
func (c *Conn) Receive() (Frame, error) {
	var header [headerSize]byte
	if err := c.readFull(header[:]); err != nil {
		return Frame{}, err
	}
	size := binary.BigEndian.Uint32(header[1:])
	if size > MaxPayload {
		return Frame{}, fmt.Errorf("%w: a frame of %d bytes", ErrProtocol, size)
	}
	c.payload = slices.Grow(c.payload[:0], int(size))[:size]
	return Frame{Type(header[0]), c.payload}, c.readFull(c.payload)
}

func (c *Conn) readFull(into []byte) error {
	_, err := io.ReadFull(c.reader, into)
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// ReceiveReply reads a Reply into out, which may be nil, or returns the Error sent instead.
func (c *Conn) ReceiveReply(out any) error {
	frame, err := c.Receive()
	switch {
	case err != nil:
		return err
	case frame.Type != TypeReply:
		return frame.Unexpected()
	case CountValues(frame.Payload) > maxReplyValues:
		return fmt.Errorf("%w: a reply of more than %d values", ErrProtocol, maxReplyValues)
	case out == nil:
		return nil
	}
	return frame.Decode(out)
}

// Send writes one frame, in one write.
func (c *Conn) Send(kind Type, payload []byte) error {
	if len(payload) > MaxPayload {
		return api.Errorf(api.Invalid, "the request is larger than %d MiB", MaxPayload>>20).
			WithHint("Pass large data on standard input or in a file.")
	}
	c.sendMu.Lock()
	defer c.sendMu.Unlock()
	c.sending = binary.BigEndian.AppendUint32(append(c.sending[:0], byte(kind)), uint32(len(payload)))
	c.sending = append(c.sending, payload...)
	_, err := c.raw.Write(c.sending)
	return err
}

// SendJSON sends value as JSON.
func (c *Conn) SendJSON(kind Type, value any) error {
	payload, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return c.Send(kind, payload)
}

// SendNumber sends a count or an offset.
func (c *Conn) SendNumber(kind Type, n int64) error {
	return c.Send(kind, binary.BigEndian.AppendUint64(nil, uint64(n)))
}
