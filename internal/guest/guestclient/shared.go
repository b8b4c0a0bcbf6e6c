package guestclient

import (
	"context"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/stream"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

const (
	maxSharedListed = 10_000
	goodbyeTimeout  = time.Second
)

// Listener reads a shared process's output, and holds the process back until it is closed.
type Listener struct {
	// Listening's Offset advances with Next, so that Listen can go on from there.
	wire.Listening
	// Close may be repeated, and ends a Next that waits. The process goes on.
	Close func()

	conn  *wire.Conn
	acked int64
}

// Output is one of: a chunk, which is valid until the next; a count of bytes that were lost; the end.
type Output struct {
	Data     []byte
	IsStderr bool
	Lost     int64
	Exit     *api.Exit
}

// StartShared starts a shared process, and listens to it from its first byte.
func (c *Client) StartShared(ctx context.Context, command api.Command, shared wire.Shared) (*Listener, error) {
	command.ID = stream.NewID()
	return c.listen(ctx, wire.Request{Op: wire.OpStartShared, Command: &command, Shared: &shared})
}

// Listen listens to a shared process.
func (c *Client) Listen(ctx context.Context, request wire.Listen) (*Listener, error) {
	return c.listen(ctx, wire.Request{Op: wire.OpListen, Listen: &request})
}

func (c *Client) listen(ctx context.Context, request wire.Request) (_ *Listener, err error) {
	l := &Listener{}
	if l.conn, err = c.open(ctx, request, &l.Listening); err != nil {
		return nil, err
	}
	l.acked = l.Offset
	l.Close = sync.OnceFunc(func() {
		defer time.AfterFunc(goodbyeTimeout, func() { _ = l.conn.Close() }).Stop()
		_ = l.conn.Send(wire.TypeDone, nil) // the agent lets go by itself in time
		_ = l.conn.Close()
	})
	return l, nil
}

// Next acknowledges what it returned before. It fails as api.Unavailable if the connection breaks.
func (l *Listener) Next(ctx context.Context) (out Output, err error) {
	if l.Offset-l.acked >= wire.AckEvery {
		l.acked = l.Offset
		_ = l.conn.SendNumber(wire.TypeOutputAck, l.acked) // Receive shows a failure
	}
	frame, err := l.conn.Receive()
	switch {
	case err != nil:
	case frame.Type == wire.TypeStdout || frame.Type == wire.TypeStderr:
		out.Data, out.IsStderr = frame.Payload, frame.Type == wire.TypeStderr
	case frame.Type == wire.TypeGap:
		out.Lost, err = frame.Number()
	case frame.Type == wire.TypeExit:
		out.Exit = &api.Exit{}
		err = frame.Decode(out.Exit)
		out.Exit.Reason, out.Exit.Signal = wire.Clip(out.Exit.Reason), wire.Clip(out.Exit.Signal)
	default:
		err = frame.Unexpected()
	}
	if err != nil {
		return Output{}, describe(ctx, err)
	}
	l.Offset += int64(len(out.Data)) + out.Lost
	return out, nil
}

// ListShared lists the shared processes that run, oldest first.
func (c *Client) ListShared(ctx context.Context) (Pending[[]wire.Shared], error) {
	return sequence[wire.Shared](ctx, c, wire.Request{Op: wire.OpListShared}, maxSharedListed)
}

// Steer reports false if the process's input is full. The call is then to be repeated.
func (c *Client) Steer(ctx context.Context, request wire.Steer) (done bool, err error) {
	err = c.call(ctx, wire.Request{Op: wire.OpSteer, Steer: &request}, &done)
	return done, err
}
