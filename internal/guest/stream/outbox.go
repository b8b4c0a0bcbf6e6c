package stream

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

// maxQueuedSignals bounds the signals that wait for a connection.
const maxQueuedSignals = 32

// IsClosedPipe reports whether err means that a pipe's reader has gone.
func IsClosedPipe(err error) bool {
	return errors.Is(err, syscall.EPIPE) || errors.Is(err, io.ErrClosedPipe)
}

// outbox is all that is to be sent to the process. It is kept as state and not
// as a queue of frames, so that each new connection can be brought up to date.
type outbox struct {
	done chan struct{}

	mu      sync.Mutex
	changed sync.Cond
	// input holds the bytes from offset inputBase on, which the agent may lack.
	input         bytes.Buffer
	inputBase     int64
	inputConsumed int64
	inputEnded    bool
	inputRefused  bool
	outputOffset  int64
	closedOutputs []wire.Type
	size          api.TerminalSize
	signals       []string
}

// progress is what one connection has been told.
type progress struct {
	stopped       bool
	input         int64
	inputEnded    bool
	outputOffset  int64
	closedOutputs int
	size          api.TerminalSize
	chunk         []byte
}

func newOutbox(first api.Attachment) *outbox {
	o := &outbox{done: make(chan struct{}), inputBase: first.InputReceived, inputConsumed: first.InputConsumed}
	o.changed.L = &o.mu
	return o
}

func (o *outbox) update(change func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	change()
	o.changed.Broadcast()
}

func (o *outbox) close() {
	close(o.done)
	o.refuseInput()
}

func (o *outbox) refuseInput()           { o.update(func() { o.inputRefused = true }) }
func (o *outbox) delivered(offset int64) { o.update(func() { o.outputOffset = offset }) }

func (o *outbox) closeOutput(closing wire.Type) {
	o.update(func() { o.closedOutputs = append(o.closedOutputs, closing) })
}

func (o *outbox) signal(name string) {
	o.update(func() {
		if len(o.signals) < maxQueuedSignals || name == "KILL" {
			o.signals = append(o.signals, name)
		}
	})
}

// pending returns how far the input has come, its end counting as a byte, and whether signals wait.
func (o *outbox) pending() (input int64, signals bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if input = o.inputEnd(); o.inputEnded {
		input++
	}
	return input, len(o.signals) > 0
}

func (o *outbox) inputEnd() int64 { return o.inputBase + int64(o.input.Len()) }

func (o *outbox) consumed(offset int64) (err error) {
	o.update(func() {
		if offset > o.inputEnd() {
			err = fmt.Errorf("%w: input was acknowledged before it was sent", wire.ErrProtocol)
			return
		}
		o.inputConsumed = max(o.inputConsumed, offset)
		if offset > o.inputBase {
			o.input.Next(int(offset - o.inputBase))
			o.inputBase = offset
		}
	})
	return err
}

// feed fills the outbox from the caller's streams, in the background.
func (o *outbox) feed(streams Streams, inputOpen bool) {
	if streams.Stdin != nil && inputOpen {
		go o.readInput(streams.Stdin)
	}
	if streams.Signals != nil || streams.Resizes != nil {
		go o.readEvents(streams.Signals, streams.Resizes)
	}
}

func (o *outbox) readEvents(signals <-chan string, resizes <-chan api.TerminalSize) {
	for {
		select {
		case <-o.done:
			return
		case name, ok := <-signals:
			if !ok {
				signals = nil
				continue
			}
			o.signal(name)
		case size, ok := <-resizes:
			if !ok {
				resizes = nil
				continue
			}
			o.update(func() { o.size = size })
		}
	}
}

func (o *outbox) readInput(stdin io.Reader) {
	chunk := make([]byte, wire.ChunkSize)
	for o.awaitRoom() {
		n, err := stdin.Read(chunk)
		o.update(func() {
			o.input.Write(chunk[:n])
			o.inputEnded = err != nil
		})
		if err != nil {
			return
		}
	}
}

// awaitRoom waits until another chunk fits the window, or none ever will.
func (o *outbox) awaitRoom() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	for !o.inputRefused && o.inputEnd()-o.inputConsumed+wire.ChunkSize > wire.InputWindow {
		o.changed.Wait()
	}
	return !o.inputRefused
}

// sendTo keeps conn up to date, in the background, until stop is called.
func (o *outbox) sendTo(conn *wire.Conn, attachment api.Attachment) (stop func(), err error) {
	told := &progress{input: attachment.InputReceived}
	o.mu.Lock()
	known := 0 <= attachment.InputConsumed && attachment.InputConsumed <= told.input &&
		o.inputBase <= told.input && told.input <= o.inputEnd()
	o.mu.Unlock()
	if !known {
		return nil, api.Errorf(api.Conflict, "another caller has written to the command's input")
	}
	if err := o.consumed(attachment.InputConsumed); err != nil {
		return nil, err
	}
	go func() {
		// A failure to send also shows in Receive, once all that came before has been read.
		for send := o.await(told); send != nil && send(conn) == nil; {
			send = o.await(told)
		}
	}()
	return func() { o.update(func() { told.stopped = true }) }, nil
}

// await returns the next thing to send, or nil once the connection is given up.
func (o *outbox) await(told *progress) func(*wire.Conn) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	for !told.stopped {
		if send := o.next(told); send != nil {
			return send
		}
		o.changed.Wait()
	}
	return nil
}

func (o *outbox) next(told *progress) func(*wire.Conn) error {
	frame := func(kind wire.Type, payload []byte) func(*wire.Conn) error {
		return func(conn *wire.Conn) error { return conn.Send(kind, payload) }
	}
	switch {
	case len(o.signals) > 0:
		name := o.signals[0]
		o.signals = o.signals[1:]
		return frame(wire.TypeSignal, []byte(name))
	case told.closedOutputs < len(o.closedOutputs):
		told.closedOutputs++
		return frame(o.closedOutputs[told.closedOutputs-1], nil)
	case told.size != o.size:
		told.size = o.size
		return func(conn *wire.Conn) error { return conn.SendJSON(wire.TypeResize, told.size) }
	case o.outputOffset-told.outputOffset >= wire.AckEvery:
		told.outputOffset = o.outputOffset
		return func(conn *wire.Conn) error { return conn.SendNumber(wire.TypeOutputAck, told.outputOffset) }
	case o.inputRefused:
		return nil
	case told.input < o.inputEnd():
		told.input = max(told.input, o.inputBase) // a hostile agent may acknowledge early
		unsent := o.input.Bytes()[told.input-o.inputBase:]
		told.chunk = append(told.chunk[:0], unsent[:min(len(unsent), wire.ChunkSize)]...)
		told.input += int64(len(told.chunk))
		return frame(wire.TypeStdin, told.chunk)
	case o.inputEnded && !told.inputEnded:
		told.inputEnded = true
		return frame(wire.TypeStdinEnd, nil)
	}
	return nil
}
