//go:build linux

package guest

import (
	"fmt"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

// attachment is one connection to a process. The process's lock guards it.
type attachment struct {
	process *process
	conn    *wire.Conn
	mode    api.AttachMode

	offset int64 // of the output sent
	heard  int64 // how much of it a listener has acknowledged
	// replayEnd is where the output stood on attaching.
	replayEnd    int64
	inputAcked   int64
	toldNoInput  bool
	gone, ousted bool
	chunk        []byte
}

func (p *process) attach(conn *wire.Conn, request api.AttachRequest) error {
	at := &attachment{process: p, conn: conn, mode: request.Mode, offset: request.Offset}
	greeting, err := at.join()
	if err != nil {
		return err
	}
	go func() {
		if conn.SendJSON(wire.TypeReply, greeting) == nil {
			at.sendAll()
		}
	}()
	// The caller closes first, so that no reset can overtake the last frames.
	done := at.receiveAll()
	at.leave(done)
	return nil
}

func (at *attachment) join() (api.Attachment, error) {
	p := at.process
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case at.mode != api.Control && at.mode != api.Follow && at.mode != api.Replay:
		return api.Attachment{}, api.Errorf(api.Invalid, "%q is not a mode of attachment", at.mode)
	case at.offset < 0 || at.offset > p.output.end:
		return api.Attachment{}, api.Errorf(api.Invalid, "offset %d is outside the output of %d bytes", at.offset, p.output.end)
	}
	at.replayEnd, at.inputAcked, at.toldNoInput = p.output.end, p.input.consumed, p.input.closed
	if at.mode == api.Control {
		if p.controller != nil {
			p.controller.ousted = true
		}
		p.controller, p.delivered = at, max(at.offset, p.output.start())
		p.stopAwaitingCaller()
		p.changed.Broadcast()
	}
	return api.Attachment{
		Process: p.describeLocked(), InputReceived: p.input.received, InputConsumed: p.input.consumed,
		InputOpen: !p.input.closed && !p.input.ended,
	}, nil
}

// leave is told whether the caller has seen the exit.
func (at *attachment) leave(done bool) {
	p := at.process
	p.update(func() {
		at.gone = true
		done = done && p.controller == at && p.exit != nil
		if p.controller == at {
			p.controller = nil
			if !done {
				p.awaitCaller()
			}
		}
	})
	if done && !p.describe().Detached {
		p.agent.forget(p)
	}
}

func (at *attachment) sendAll() {
	p := at.process
	for {
		p.mu.Lock()
		send, last := at.next()
		for send == nil && !last {
			p.changed.Wait()
			send, last = at.next()
		}
		p.mu.Unlock()
		if send == nil || send() != nil || last {
			return
		}
	}
}

// next returns what to send now, if anything, and whether nothing is to follow.
func (at *attachment) next() (send func() error, last bool) {
	p, conn := at.process, at.conn
	inControl := p.controller == at
	switch {
	case at.gone:
		return nil, true
	case at.ousted:
		time.AfterFunc(lingerTimeout, func() { _ = conn.Close() })
		failure := api.Errorf(api.Conflict, "another caller has attached to process %s", p.id)
		return func() error { return conn.SendJSON(wire.TypeError, failure) }, true
	case inControl && p.input.consumed-at.inputAcked >= wire.AckEvery:
		consumed := p.input.consumed
		at.inputAcked = consumed
		return func() error { return conn.SendNumber(wire.TypeInputAck, consumed) }, false
	case at.offset < p.output.start():
		missed := p.output.start() - at.offset
		at.offset += missed
		return func() error { return conn.SendNumber(wire.TypeGap, missed) }, false
	case at.offset < p.output.end && (at.mode != api.Replay || at.offset < at.replayEnd):
		return at.nextOutput(), false
	case p.exit != nil:
		return func() error { return conn.SendJSON(wire.TypeExit, p.exit) }, true
	case at.mode == api.Replay:
		return func() error { return conn.Send(wire.TypeEnd, nil) }, true
	case inControl && p.input.closed && !at.toldNoInput:
		at.toldNoInput = true
		return func() error { return conn.Send(wire.TypeInputClosed, nil) }, false
	}
	return nil, false
}

func (at *attachment) nextOutput() func() error {
	data, isStderr := at.process.output.read(at.offset)
	at.chunk = append(at.chunk[:0], data...)
	at.offset += int64(len(data))
	kind := wire.TypeStdout
	if isStderr {
		kind = wire.TypeStderr
	}
	return func() error { return at.conn.Send(kind, at.chunk) }
}

// receiveAll never waits for the process, so a signal gets through however full
// the streams are. It reports whether the caller has seen the exit.
func (at *attachment) receiveAll() (done bool) {
	for {
		frame, err := at.conn.Receive()
		if err != nil || frame.Type == wire.TypeDone {
			return err == nil
		}
		at.process.update(func() {
			if at.process.controller == at {
				err = at.handle(frame)
			}
		})
		if err != nil {
			_ = at.conn.SendJSON(wire.TypeError, api.Errorf(api.Invalid, "%w", err))
			return false
		}
	}
}

// handle acts on a frame from the caller in control. The lock is held.
func (at *attachment) handle(frame wire.Frame) error {
	p := at.process
	switch frame.Type {
	case wire.TypeStdin:
		return p.input.add(frame.Payload)
	case wire.TypeStdinEnd:
		p.input.ended = true
	case wire.TypeOutputAck:
		offset, err := frame.Number()
		p.delivered = max(p.delivered, min(offset, at.offset))
		return err
	case wire.TypeSignal:
		signal, err := parseSignal(string(frame.Payload))
		if err != nil {
			return err
		}
		if signal == syscall.SIGKILL {
			go p.terminate("", 0)
		} else {
			p.signalGroup(signal)
		}
	case wire.TypeResize:
		var size api.TerminalSize
		if err := frame.Decode(&size); err != nil {
			return err
		}
		resize(p.terminal, size)
	case wire.TypeCloseStdout:
		_ = p.outputs[0].Close() // nil and repeats are harmless
	case wire.TypeCloseStderr:
		_ = p.outputs[1].Close()
	default:
		return frame.Unexpected()
	}
	return nil
}

func (q *inputQueue) add(data []byte) error {
	if q.closed || q.ended {
		return nil
	}
	if q.received+int64(len(data))-q.consumed > wire.InputWindow {
		return fmt.Errorf("%w: more than %d bytes of input are unacknowledged", wire.ErrProtocol, wire.InputWindow)
	}
	q.waiting.Write(data)
	q.received += int64(len(data))
	return nil
}
