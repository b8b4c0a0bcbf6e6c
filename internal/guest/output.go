//go:build linux

package guest

import (
	"slices"

	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

// outputLog is the latest wire.OutputWindow bytes of stdout and stderr, in the
// order in which they were read. Offsets count the bytes of both.
type outputLog struct {
	ring []byte // grows until it is as long as the window
	end  int64
	// switches holds the offsets at which the stream changes from the one before.
	switches      []int64
	firstIsStderr bool
}

func (l *outputLog) start() int64 { return l.end - int64(len(l.ring)) }

func (l *outputLog) isStderrAfter(switches int) bool { return l.firstIsStderr != (switches%2 == 1) }

func (l *outputLog) append(isStderr bool, data []byte) {
	if isStderr != l.isStderrAfter(len(l.switches)) {
		l.switches = append(l.switches, l.end)
	}
	for len(data) > 0 {
		n := min(len(data), wire.OutputWindow-len(l.ring))
		if n > 0 {
			l.ring = append(l.ring, data[:n]...)
		} else {
			n = copy(l.ring[l.end%wire.OutputWindow:], data)
		}
		l.end, data = l.end+int64(n), data[n:]
	}
	passed, _ := slices.BinarySearch(l.switches, l.start()+1)
	l.firstIsStderr, l.switches = l.isStderrAfter(passed), l.switches[passed:]
}

// read returns a chunk of one stream, from an offset that is still kept. It is
// valid until the next append.
func (l *outputLog) read(offset int64) (data []byte, isStderr bool) {
	passed, _ := slices.BinarySearch(l.switches, offset+1)
	size := min(l.end-offset, wire.ChunkSize)
	if passed < len(l.switches) {
		size = min(size, l.switches[passed]-offset)
	}
	data = l.ring[offset%wire.OutputWindow:]
	return data[:min(int(size), len(data))], l.isStderrAfter(passed)
}
