//go:build linux

package envd

import (
	"errors"
	"io"
	"net/http"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/guestclient"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

// input is the part of a request that is sent to a process.
type input struct {
	Input struct{ Stdin, PTY []byte }
}

type inputRequest struct {
	aboutProcess
	input
}

type signalRequest struct {
	aboutProcess
	// Signal is a name or a number.
	Signal any
}

type updateRequest struct {
	aboutProcess
	PTY *pty
}

// steer waits for as long as the process leaves its input unread.
func (c *call) steer(request wire.Steer) (object, error) {
	do := func(agent *guestclient.Client) (bool, error) { return agent.Steer(c.ctx, request) }
	done, err := ask(c, do)
	for err == nil && !done {
		if err = c.rest(); err == nil {
			done, err = ask(c, do)
		}
	}
	return object{}, err
}

func (c *call) sendInput(request inputRequest) (object, error) {
	steer, data := wire.Steer{Selector: request.selector()}, request.Input.Stdin
	if request.Input.PTY != nil {
		steer.ToTerminal, data = true, request.Input.PTY
	}
	for {
		n := min(len(data), wire.ChunkSize)
		steer.Input, data = data[:n], data[n:]
		if answer, err := c.steer(steer); err != nil || len(data) == 0 {
			return answer, err
		}
	}
}

func (c *call) closeStdin(request aboutProcess) (object, error) {
	return c.steer(wire.Steer{Selector: request.selector(), EndInput: true})
}

func (c *call) sendSignal(request signalRequest) (object, error) {
	switch request.Signal {
	case "SIGNAL_SIGKILL", 9.0:
		return c.steer(wire.Steer{Selector: request.selector(), Signal: "KILL"})
	case "SIGNAL_SIGTERM", 15.0:
		return c.steer(wire.Steer{Selector: request.selector(), Signal: "TERM"})
	}
	return nil, api.Errorf(api.Invalid, "the signal must be SIGNAL_SIGTERM or SIGNAL_SIGKILL")
}

func (c *call) update(request updateRequest) (object, error) {
	if request.PTY == nil {
		return object{}, nil
	}
	return c.steer(wire.Steer{Selector: request.selector(), Size: new(request.PTY.size())})
}

func (c *call) streamInput() error {
	if err := c.wantType(streamType); err != nil {
		return err
	}
	// Or else a failure would be told only once the caller had stopped sending.
	_ = http.NewResponseController(c.w).EnableFullDuplex() // HTTP/2 always is
	err := c.passInput()
	if err != nil && c.r.ProtoMajor == 1 {
		c.w.Header().Set("Connection", "close")
	}
	out := c.newStream()
	if err == nil {
		err = out.send(object{})
	}
	out.end(c.explain(err))
	return nil
}

func (c *call) passInput() error {
	var process *aboutProcess
	for {
		var message struct {
			Start     *aboutProcess
			Data      *input
			Keepalive *struct{}
		}
		err := c.receive(&message)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
		case message.Start != nil:
			process = message.Start
		case message.Data != nil && process == nil:
			err = api.Errorf(api.Invalid, "a stream of input must begin by naming its process")
		case message.Data != nil:
			_, err = c.sendInput(inputRequest{*process, *message.Data})
		}
		if err != nil {
			return err
		}
	}
}
