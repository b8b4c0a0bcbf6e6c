// Package stream is the caller's end of an attachment to a process. It is the
// same whether frames come straight from the agent or by way of the daemon, and
// it attaches again when a connection breaks, losing and repeating nothing.
package stream

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

const (
	// patience is how long a broken attachment is tried again.
	patience      = 30 * time.Second
	firstPause    = 10 * time.Millisecond
	longestPause  = 500 * time.Millisecond
	cancelTimeout = 2 * time.Second
)

// ErrInterrupted marks a failure to start after which the command may be running.
var ErrInterrupted = errors.New("the connection broke")

// ErrLost marks a failure to attach again.
var ErrLost = errors.New("lost the command")

// Streams connects a process to its caller. Any field may be nil.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Signals        <-chan string
	Resizes        <-chan api.TerminalSize
	Attached       func(api.Process)
	Dropped        func(bytes int64)
}

// Transport opens attachments. The context bounds the opening alone.
type Transport interface {
	// Start starts a command and takes control of it. On a retry it must not
	// boot the sandbox, which would have forgotten the first attempt.
	Start(ctx context.Context, command api.Command, retry bool) (*wire.Conn, api.Attachment, error)
	// Attach is tried again if it fails as api.Unavailable.
	Attach(ctx context.Context, id string, request api.AttachRequest) (*wire.Conn, api.Attachment, error)
}

// NewID makes up a process id.
func NewID() string {
	var id [5]byte
	_, _ = rand.Read(id[:]) // never fails
	return hex.EncodeToString(id[:])
}

// Run starts a command and serves its streams until it ends. If ctx ends first,
// a command that is not detached is killed with all that it started.
func Run(ctx context.Context, transport Transport, command api.Command, streams Streams) (*api.Exit, error) {
	if command.ID == "" {
		command.ID = NewID()
	}
	command.Stdin = command.Stdin || streams.Stdin != nil
	conn, attachment, err := transport.Start(ctx, command, false)
	if errors.Is(err, ErrInterrupted) {
		conn, attachment, err = persist(ctx, func(ctx context.Context) (*wire.Conn, api.Attachment, error) {
			return transport.Start(ctx, command, true)
		})
	}
	if err != nil {
		if ctx.Err() != nil && !command.Detach {
			killIfStarted(ctx, transport, command.ID)
		}
		return nil, err
	}
	s := &session{transport: transport, id: command.ID, mode: api.Control, streams: streams, owner: !command.Detach}
	return s.run(ctx, conn, attachment)
}

// killIfStarted is for a start whose answer was not awaited. Where it fails, the
// agent ends the command by itself in time.
func killIfStarted(ctx context.Context, transport Transport, id string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
	defer cancel()
	kill := make(chan string, 1)
	kill <- "KILL"
	_, _ = Attach(ctx, transport, id, api.AttachRequest{Mode: api.Control}, Streams{Signals: kill})
}

// Attach serves the streams of a process that was started earlier, which goes on
// if ctx ends. In mode api.Replay the exit is nil while the process runs.
func Attach(ctx context.Context, transport Transport, id string, request api.AttachRequest, streams Streams) (*api.Exit, error) {
	conn, attachment, err := transport.Attach(ctx, id, request)
	if err != nil {
		return nil, err
	}
	s := &session{transport: transport, id: id, mode: request.Mode, streams: streams, offset: request.Offset}
	return s.run(ctx, conn, attachment)
}

func persist(ctx context.Context, open func(context.Context) (*wire.Conn, api.Attachment, error)) (*wire.Conn, api.Attachment, error) {
	deadline := time.Now().Add(patience)
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		select {
		case <-ctx.Done():
			return nil, api.Attachment{}, ctx.Err()
		case <-time.After(pause):
		}
		conn, attachment, err := open(ctx)
		if api.IsKind(err, api.Asleep) {
			deadline = time.Now().Add(patience)
		} else if !api.IsKind(err, api.Unavailable) || time.Now().After(deadline) {
			return conn, attachment, err
		}
	}
}

// session outlives its connections.
type session struct {
	transport Transport
	id        string
	mode      api.AttachMode
	streams   Streams
	// owner is set if the process is to share the caller's fate.
	owner bool

	offset    int64 // of the output delivered
	outbox    *outbox
	outputErr error // the first failure to deliver, other than a closed pipe
}

// errBroken ends a connection, but not the session.
var errBroken = errors.New("broken connection")

func (s *session) run(ctx context.Context, conn *wire.Conn, attachment api.Attachment) (*api.Exit, error) {
	s.outbox = newOutbox(attachment)
	defer s.outbox.close()
	if s.streams.Attached != nil {
		s.streams.Attached(attachment.Process)
	}
	if s.mode == api.Control {
		s.outbox.feed(s.streams, attachment.InputOpen)
	}
	for {
		exit, err := s.serve(ctx, conn, attachment)
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case err == nil:
			return exit, s.outputErr
		case !errors.Is(err, errBroken):
			return nil, err
		}
		// Merely being attached must not undo a pause. New input or a signal does.
		inputAtBreak, _ := s.outbox.pending()
		conn, attachment, err = persist(ctx, func(ctx context.Context) (*wire.Conn, api.Attachment, error) {
			input, signals := s.outbox.pending()
			return s.transport.Attach(ctx, s.id, api.AttachRequest{Mode: s.mode, Offset: s.offset, NoWake: input == inputAtBreak && !signals})
		})
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrLost, err)
		}
	}
}

// serve runs one connection, and closes it.
func (s *session) serve(ctx context.Context, conn *wire.Conn, attachment api.Attachment) (*api.Exit, error) {
	hangUp := func() { _ = conn.Close() }
	defer hangUp()
	defer context.AfterFunc(ctx, func() {
		if !s.owner {
			hangUp()
			return
		}
		s.outbox.signal("KILL")
		time.AfterFunc(cancelTimeout, hangUp)
	})()
	if s.mode == api.Control {
		stop, err := s.outbox.sendTo(conn, attachment)
		if err != nil {
			return nil, err
		}
		defer stop()
	}
	for {
		frame, err := conn.Receive()
		switch {
		case errors.Is(err, wire.ErrProtocol):
			return nil, err
		case err != nil:
			return nil, errBroken
		case frame.Type == wire.TypeEnd && s.mode == api.Replay:
			return nil, nil
		case frame.Type == wire.TypeExit:
			if s.mode == api.Control {
				defer time.AfterFunc(cancelTimeout, hangUp).Stop()
				_ = conn.Send(wire.TypeDone, nil) // the agent forgets by itself in time
			}
			return decodeExit(frame)
		}
		if err := s.handle(frame); err != nil {
			return nil, err
		}
	}
}

func decodeExit(frame wire.Frame) (*api.Exit, error) {
	exit := &api.Exit{}
	if err := frame.Decode(exit); err != nil {
		return nil, err
	}
	if exit.Status < 0 || exit.Status > 255 {
		return nil, fmt.Errorf("%w: exit status %d", wire.ErrProtocol, exit.Status)
	}
	exit.Reason, exit.Signal = wire.Clip(exit.Reason), wire.Clip(exit.Signal)
	return exit, nil
}

func (s *session) handle(frame wire.Frame) error {
	switch frame.Type {
	case wire.TypeStdout:
		return s.deliver(&s.streams.Stdout, wire.TypeCloseStdout, frame.Payload)
	case wire.TypeStderr:
		return s.deliver(&s.streams.Stderr, wire.TypeCloseStderr, frame.Payload)
	case wire.TypeGap:
		missed, err := frame.Number()
		s.advance(missed)
		if err == nil && s.streams.Dropped != nil {
			s.streams.Dropped(missed)
		}
		return err
	case wire.TypeInputAck:
		offset, err := frame.Number()
		if err != nil {
			return err
		}
		return s.outbox.consumed(offset)
	case wire.TypeInputClosed:
		s.outbox.refuseInput()
		return nil
	default:
		return frame.Unexpected()
	}
}

// deliver writes output. When that fails, the process finds its pipe closed, as
// it would if it wrote there itself.
func (s *session) deliver(to *io.Writer, closing wire.Type, data []byte) error {
	defer s.advance(int64(len(data)))
	if *to == nil {
		return nil
	}
	_, err := (*to).Write(data)
	if err == nil {
		return nil
	}
	err = fmt.Errorf("writing the command's output: %w", err)
	if !s.owner {
		return err
	}
	*to = nil
	s.outbox.closeOutput(closing)
	if s.outputErr == nil && !IsClosedPipe(err) {
		s.outputErr = err
	}
	return nil
}

func (s *session) advance(n int64) {
	s.offset += n
	s.outbox.delivered(s.offset)
}
