package guestclient

import (
	"context"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/stream"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

// Streams connects a process to its caller. Any field may be nil.
type Streams = stream.Streams

// Run runs a command to its end. A status other than 0 is no error. If ctx ends
// first, the command is killed. The caller bounds what it keeps of the output.
func (c *Client) Run(ctx context.Context, command api.Command, streams Streams) (*api.Exit, error) {
	return stream.Run(ctx, c.Transport(), command, streams)
}

// Attach serves the streams of a process that was started earlier.
func (c *Client) Attach(ctx context.Context, id string, request api.AttachRequest, streams Streams) (*api.Exit, error) {
	return stream.Attach(ctx, c.Transport(), id, request, streams)
}

// Start starts a detached command. One that cannot be run has an Exit already.
func (c *Client) Start(ctx context.Context, command api.Command) (*api.Process, error) {
	if command.ID == "" {
		command.ID = stream.NewID()
	}
	command.Detach = true
	return c.processCall(ctx, wire.Request{Op: wire.OpStart, Command: &command})
}

// Processes lists the running commands and the latest detached ones that ended, oldest first.
func (c *Client) Processes(ctx context.Context) ([]api.Process, error) {
	processes := []api.Process{}
	err := c.call(ctx, wire.Request{Op: wire.OpList}, &processes)
	return processes, err
}

// Signal sends a signal to a command's process group.
func (c *Client) Signal(ctx context.Context, id, signal string) error {
	return c.call(ctx, wire.Request{Op: wire.OpSignal, Process: id, Signal: signal}, nil)
}

// Kill ends a command and all that it started, politely at first, and waits for that.
func (c *Client) Kill(ctx context.Context, id string) (*api.Process, error) {
	return c.processCall(ctx, wire.Request{Op: wire.OpKill, Process: id})
}

func (c *Client) processCall(ctx context.Context, request wire.Request) (*api.Process, error) {
	process := &api.Process{}
	if err := c.call(ctx, request, process); err != nil {
		return nil, err
	}
	return process, nil
}

// Transport opens bare attachments, for a caller that passes the frames on.
func (c *Client) Transport() stream.Transport { return transport{c} }

type transport struct{ client *Client }

func (t transport) Start(ctx context.Context, command api.Command, _ bool) (*wire.Conn, api.Attachment, error) {
	if command.ID == "" {
		command.ID = stream.NewID()
	}
	return t.open(ctx, wire.Request{Op: wire.OpStart, Command: &command, Attach: &api.AttachRequest{Mode: api.Control}})
}

func (t transport) Attach(ctx context.Context, id string, request api.AttachRequest) (*wire.Conn, api.Attachment, error) {
	return t.open(ctx, wire.Request{Op: wire.OpAttach, Process: id, Attach: &request})
}

func (t transport) open(ctx context.Context, request wire.Request) (*wire.Conn, api.Attachment, error) {
	var attachment api.Attachment
	conn, err := t.client.open(ctx, request, &attachment)
	return conn, attachment, err
}
