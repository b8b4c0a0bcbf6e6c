package client

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/stream"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

// ErrLost is wrapped by the error of a call that was attached to a process, and could not attach again.
var ErrLost = stream.ErrLost

// Streams connects a process to its caller. Any field may be nil.
type Streams struct {
	// Stdin is read ahead of the process, and a Read may still be under way
	// after the process has ended.
	Stdin io.Reader
	// Stdout and Stderr are written from one goroutine. When a write fails, the
	// process finds that stream closed.
	Stdout, Stderr io.Writer
	// Signals takes names such as "INT", for the process's group.
	Signals <-chan string
	Resizes <-chan api.TerminalSize
	// Attached is called once, before any output.
	Attached func(api.Process)
	// Dropped is called in the place of output that the sandbox no longer keeps.
	Dropped func(bytes int64)
}

// Exec runs a command to its end, starting the sandbox if need be. A status
// other than 0 is no error. If the daemon restarts meanwhile, the streams go on
// where they were. If ctx ends first, the command is killed, unless it is detached.
func (c *Client) Exec(ctx context.Context, ref string, command api.Command, streams Streams) (*api.Exit, error) {
	command.Linger = command.Linger || c.IsRemote()
	return stream.Run(ctx, processTransport{c, ref}, command, stream.Streams(streams))
}

// Spawn starts a detached command. One that cannot be run has an Exit already.
func (c *Client) Spawn(ctx context.Context, ref string, command api.Command) (*api.Process, error) {
	command.Detach = true
	return c.processCall(ctx, sandboxPath(ref, "/processes"), command)
}

// Attach serves the streams of a process that was started earlier, which goes on
// if ctx ends. In mode api.Replay the exit is nil while the process runs.
func (c *Client) Attach(ctx context.Context, ref, process string, request api.AttachRequest, streams Streams) (*api.Exit, error) {
	return stream.Attach(ctx, processTransport{c, ref}, process, request, stream.Streams(streams))
}

// Processes lists the running commands and the latest detached ones that ended,
// oldest first. A sandbox that is not running has none.
func (c *Client) Processes(ctx context.Context, ref string) ([]api.Process, error) {
	var processes []api.Process
	err := c.call(ctx, http.MethodGet, sandboxPath(ref, "/processes"), nil, &processes)
	return processes, err
}

// Signal sends a signal, such as "INT", to a process's group.
func (c *Client) Signal(ctx context.Context, ref, process, signal string) error {
	return c.call(ctx, http.MethodPost, processPath(ref, process, "/signal"), api.SignalRequest{Signal: signal}, nil)
}

// Kill ends a process and all that it started, with SIGTERM and then SIGKILL.
func (c *Client) Kill(ctx context.Context, ref, process string) (*api.Process, error) {
	return c.processCall(ctx, processPath(ref, process, "/kill"), nil)
}

func (c *Client) processCall(ctx context.Context, path string, in any) (*api.Process, error) {
	process := &api.Process{}
	if err := c.call(ctx, http.MethodPost, path, in, process); err != nil {
		return nil, err
	}
	return process, nil
}

func processPath(ref, process, suffix string) string {
	return sandboxPath(ref, "/processes/"+url.PathEscape(process)+suffix)
}

// processTransport opens attachments by upgrading requests to the daemon.
type processTransport struct {
	client *Client
	ref    string
}

func (t processTransport) Start(ctx context.Context, command api.Command, retry bool) (*wire.Conn, api.Attachment, error) {
	path := sandboxPath(t.ref, "/processes")
	if retry {
		path += "?start=false"
	}
	return t.upgrade(ctx, path, command)
}

func (t processTransport) Attach(ctx context.Context, id string, request api.AttachRequest) (*wire.Conn, api.Attachment, error) {
	return t.upgrade(ctx, processPath(t.ref, id, "/attach"), request)
}

func (t processTransport) upgrade(ctx context.Context, path string, in any) (_ *wire.Conn, attachment api.Attachment, _ error) {
	body, err := json.Marshal(in)
	if err != nil {
		return nil, attachment, err
	}
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://paddock"+path, bytes.NewReader(body))
	if err != nil {
		return nil, attachment, err
	}
	request.Header.Set("Connection", "Upgrade")
	request.Header.Set("Upgrade", api.StreamProtocol)
	reply, err := t.client.send(request)
	if err != nil {
		if connected.Load() {
			err = fmt.Errorf("%w: %w", stream.ErrInterrupted, err)
		}
		return nil, attachment, t.client.transportError(ctx, err)
	}
	raw, ok := reply.Body.(io.ReadWriteCloser)
	if !ok || reply.StatusCode != http.StatusSwitchingProtocols {
		return nil, attachment, replyError(reply)
	}
	conn := wire.NewConn(raw)
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := conn.ReceiveReply(&attachment); err != nil {
		_ = conn.Close()
		return nil, attachment, t.client.transportError(ctx, fmt.Errorf("%w: %w", stream.ErrInterrupted, err))
	}
	return conn, attachment, nil
}
