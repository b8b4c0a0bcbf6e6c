//go:build linux

package guest

import (
	"bytes"
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

const (
	// firstReadSize keeps a quiet command small. A busy one soon reads whole chunks.
	firstReadSize = 4 << 10
	// maxPipeBytes is the most that a pipe can be made to hold.
	maxPipeBytes = 1 << 20
	endOfFileKey = 0x04
)

// inputQueue is standard input on its way to the process.
type inputQueue struct {
	file               *os.File
	waiting            bytes.Buffer
	received, consumed int64
	ended              bool // the caller has no more
	closed             bool // the process takes no more
	midLine            bool // for pumpInput alone
}

// serveStreams starts moving data. The lock is held.
func (p *process) serveStreams(streams *stdio) {
	p.terminal, p.outputs = streams.terminal, [2]*os.File{streams.stdout, streams.stderr}
	for i, output := range p.outputs {
		if output != nil {
			p.pumps.Add(1)
			go p.pumpOutput(output, i == 1)
		}
	}
	p.input.file, p.input.closed = streams.stdin, streams.stdin == nil
	if streams.stdin != nil {
		go p.pumpInput()
	}
}

func (p *process) pumpOutput(from *os.File, isStderr bool) {
	chunk := make([]byte, firstReadSize)
	var err error
	var pace pacer
	for err == nil {
		var n int
		n, err = from.Read(chunk)
		p.record(isStderr, chunk[:n])
		if n == len(chunk) && n < wire.ChunkSize {
			chunk = make([]byte, wire.ChunkSize)
			widen(from)
		}
		if from != p.terminal && err == nil {
			pace.after(n)
		}
	}
	heldOpen := errors.Is(err, os.ErrDeadlineExceeded)
	if heldOpen {
		p.drain(from, isStderr, chunk)
	}
	p.pumps.Done()
	switch {
	case from == p.terminal:
		// Closing it hangs up, which is too early for a process that only closed its streams.
		p.mu.Lock()
		for !p.reaped {
			p.changed.Wait()
		}
		p.mu.Unlock()
	case heldOpen:
		p.outlive(from, isStderr, chunk)
	}
	_ = from.Close()
}

// pacer lets a pipe fill during a flood of small writes. Passing each one on by
// itself costs several times the throughput. Sparse output is never delayed.
type pacer struct {
	lastRead time.Time
	flood    int // bytes since the last lull
}

func (p *pacer) after(read int) {
	const lull, floodBytes, pause = 20 * time.Millisecond, 128 << 10, 2 * time.Millisecond
	if time.Since(p.lastRead) > lull {
		p.flood = 0
	}
	if p.flood += read; p.flood > floodBytes && read < wire.ChunkSize/2 {
		time.Sleep(pause)
	}
	p.lastRead = time.Now()
}

// drain takes what the command wrote before it ended, however slow its caller
// is. The bound is for a background child that keeps writing.
func (p *process) drain(from *os.File, isStderr bool, chunk []byte) {
	for total := 0; total < maxPipeBytes; {
		n := 0
		withDescriptor(from, func(fd int) { n, _ = syscall.Read(fd, chunk) })
		if n <= 0 {
			return
		}
		p.record(isStderr, chunk[:n])
		total += n
	}
}

// outlive keeps reading for background children, which a closed pipe would kill.
func (p *process) outlive(from *os.File, isStderr bool, chunk []byte) {
	_ = from.SetReadDeadline(time.Time{})
	if !p.detached {
		_, _ = io.Copy(io.Discard, from)
		return
	}
	for {
		n, err := from.Read(chunk)
		if err != nil {
			return
		}
		p.record(isStderr, chunk[:n])
	}
}

// record logs output. It waits rather than overwrite what a caller is owed.
func (p *process) record(isStderr bool, data []byte) {
	if len(data) == 0 {
		return
	}
	p.update(func() {
		for p.isOwed() && p.output.end+int64(len(data))-p.delivered > wire.OutputWindow || p.wouldOutrun(len(data)) {
			p.changed.Wait()
		}
		p.output.append(isStderr, data)
	})
}

func (p *process) isOwed() bool { return p.controller != nil || !p.detached && !p.orphaned }

func (p *process) pumpInput() {
	var chunk []byte
	widenOnce := sync.OnceFunc(func() { widen(p.input.file) })
	for {
		p.mu.Lock()
		for p.input.waiting.Len() == 0 && !p.input.ended && !p.input.closed {
			p.changed.Wait()
		}
		chunk = append(chunk[:0], p.input.waiting.Next(wire.ChunkSize)...)
		p.mu.Unlock()
		if len(chunk) == 0 {
			break
		}
		if len(chunk) > firstReadSize {
			widenOnce()
		}
		if _, err := p.input.file.Write(chunk); err != nil {
			break
		}
		p.input.midLine = chunk[len(chunk)-1] != '\n'
		p.update(func() { p.input.consumed += int64(len(chunk)) })
	}
	if p.terminal != nil {
		// A terminal has no end but the key, which in mid-line only sends the line.
		keys := []byte{endOfFileKey}
		if p.input.midLine {
			keys = append(keys, endOfFileKey)
		}
		_, _ = p.terminal.Write(keys)
	}
	p.update(p.closeInput)
}

// closeInput is safe to repeat. The lock is held.
func (p *process) closeInput() {
	p.input.closed, p.input.waiting = true, bytes.Buffer{}
	if p.terminal == nil {
		_ = p.input.file.Close() // nil is fine
	}
}
