//go:build linux

package guest

import (
	"bufio"
	"encoding/json"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

const (
	// listening is the mode of a shared process's callers. Each holds it back, and none is in control.
	listening api.AttachMode = "listen"
	// listenerGrace is how long output is kept for a listener whose connection broke.
	listenerGrace = 3 * time.Second
	maxListeners  = 64
	// inputPatience is how long a call waits for room in a process's input.
	inputPatience = time.Second
)

func (a *Agent) dispatchShared(conn *wire.Conn, request wire.Request) error {
	switch op := request.Op; {
	case op == wire.OpStartShared && request.Command != nil && request.Shared != nil:
		return a.startShared(conn, *request.Command, *request.Shared)
	case op == wire.OpListen && request.Listen != nil:
		return a.listen(conn, *request.Listen)
	case op == wire.OpListShared:
		return sendSequence(conn, a.listShared)
	case op == wire.OpSteer && request.Steer != nil:
		p, err := a.findShared(request.Steer.Selector)
		if err != nil {
			return err
		}
		done, err := p.steer(*request.Steer)
		if err != nil {
			return err
		}
		return conn.SendJSON(wire.TypeReply, done)
	}
	return a.dispatchFile(conn, request)
}

// sendSequence replies, and then sends all that produce gives it.
func sendSequence(conn *wire.Conn, produce func(send func(any) error) error) error {
	if err := conn.SendJSON(wire.TypeReply, nil); err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(wire.DataWriter{Conn: conn}, 32<<10)
	if err := produce(json.NewEncoder(buffered).Encode); err != nil {
		return err
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	return conn.Send(wire.TypeEnd, nil)
}

// knownAccount is account for callers that tell an unknown user from other bad input.
func (a *Agent) knownAccount(name string) (account, error) {
	user, err := a.account(name)
	if err != nil {
		return user, api.Errorf(api.Denied, "%v", err)
	}
	return user, nil
}

func (a *Agent) startShared(conn *wire.Conn, command api.Command, shared wire.Shared) error {
	command.Detach = true
	plan, err := a.plan(command)
	if err != nil {
		if _, unknown := a.knownAccount(command.User); unknown != nil {
			return unknown
		}
		return err
	}
	// The first listener is there from the start, so that it misses nothing.
	at := &attachment{conn: conn, mode: listening}
	plan.shared, plan.listeners = &shared, []*attachment{at}
	if at.process, err = a.startPlan(plan); err != nil {
		return err
	}
	if at.process.pid == 0 {
		a.forget(at.process)
		return api.Errorf(api.Invalid, "%s", at.process.describe().Exit.Reason)
	}
	at.serveListener()
	return nil
}

func (a *Agent) listen(conn *wire.Conn, request wire.Listen) error {
	p, err := a.findShared(request.Selector)
	if err != nil {
		return err
	}
	at := &attachment{process: p, conn: conn, mode: listening}
	p.update(func() {
		if at.offset = p.output.end; request.ID != "" {
			at.offset = min(max(request.Offset, 0), p.output.end)
		}
		if at.heard = at.offset; len(p.listeners) >= maxListeners {
			err = api.Errorf(api.Exhausted, "a process may have %d connections at most", maxListeners)
			return
		}
		p.listeners = append(p.listeners, at)
	})
	if err == nil {
		at.serveListener()
	}
	return err
}

func (at *attachment) serveListener() {
	p := at.process
	greeting := wire.Listening{Selector: p.selector(), Terminal: p.terminal != nil, Offset: at.offset}
	go func() {
		if at.conn.SendJSON(wire.TypeReply, greeting) == nil {
			at.sendAll()
		}
	}()
	frame, err := at.conn.Receive()
	for ; err == nil && frame.Type == wire.TypeOutputAck; frame, err = at.conn.Receive() {
		offset, _ := frame.Number() // a bad one acknowledges nothing
		p.update(func() { at.heard = max(at.heard, min(offset, at.offset)) })
	}
	p.update(func() { at.gone = true })
	if err != nil {
		time.AfterFunc(listenerGrace, at.stopListening)
	} else {
		at.stopListening()
	}
}

func (at *attachment) stopListening() {
	p, over := at.process, false
	p.update(func() {
		p.listeners = slices.DeleteFunc(p.listeners, func(other *attachment) bool { return other == at })
		over = p.exit != nil && len(p.listeners) == 0
	})
	if over {
		p.agent.forget(p)
	}
}

// wouldOutrun reports whether n more bytes would overwrite what a listener has yet to hear. The lock is held.
func (p *process) wouldOutrun(n int) bool {
	return slices.ContainsFunc(p.listeners, func(at *attachment) bool { return p.output.end+int64(n)-at.heard > wire.OutputWindow })
}

func (p *process) selector() wire.Selector {
	return wire.Selector{ID: p.id, PID: p.pid, Tag: p.shared.Tag}
}

func (p *process) isLiveShared() bool { return p.shared != nil && p.describe().Exit == nil }

func (a *Agent) findShared(wanted wire.Selector) (*process, error) {
	for _, p := range slices.Backward(a.snapshot()) {
		if p.shared != nil && p.id == wanted.ID ||
			p.isLiveShared() && (p.pid == wanted.PID || wanted.Tag != "" && p.shared.Tag == wanted.Tag) {
			return p, nil
		}
	}
	switch {
	case wanted.Tag != "":
		return nil, api.Errorf(api.NotFound, "no running process has the tag %q", wanted.Tag)
	case wanted.ID != "":
		return nil, api.Errorf(api.NotFound, "the process has ended, and its last output is no longer kept")
	}
	return nil, api.Errorf(api.NotFound, "no running process has the pid %d", wanted.PID)
}

func (a *Agent) listShared(send func(any) error) error {
	for _, p := range a.snapshot() {
		if p.isLiveShared() {
			if err := send(wire.Shared{Selector: p.selector(), Label: p.shared.Label}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *process) steer(request wire.Steer) (done bool, err error) {
	switch {
	case request.Signal == "KILL":
		p.terminate("", 0)
		p.awaitExit(farewellTimeout) // so that the next listing lacks it
		return true, nil
	case request.Signal != "":
		signal, err := parseSignal(request.Signal)
		if err == nil {
			signalTree(p.tree, signal)
		}
		return true, err
	case p.terminal == nil && (request.Size != nil || request.ToTerminal):
		return false, api.Errorf(api.Invalid, "process %d has no terminal", p.pid)
	case request.Size != nil:
		resize(p.terminal, *request.Size)
		return true, nil
	case p.terminal != nil && !request.ToTerminal:
		return false, api.Errorf(api.Invalid, "process %d reads from a terminal: send to that, and end with Ctrl-D", p.pid)
	case request.EndInput:
		p.update(func() { p.input.ended = true })
		return true, nil
	}
	done = waitUntil(inputPatience, func() (taken bool) {
		p.update(func() {
			if p.input.closed || p.input.ended {
				err = api.Errorf(api.Invalid, "the standard input of process %d is closed, or it was started without one", p.pid)
			}
			taken = err != nil || p.input.add(request.Input) == nil
		})
		return taken
	})
	return done, err
}
