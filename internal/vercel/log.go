//go:build linux

package vercel

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/e2b"
	"github.com/paddock-sandbox/paddock/internal/guest/guestclient"
)

// log sends a command's output as lines of JSON.
type log struct {
	call           *call
	wanted, opened bool
	stdout, stderr textStream
}

func newLog(c *call, wanted bool) *log {
	l := &log{call: c, wanted: wanted}
	l.stdout.send = func(text string) error { return l.sendText("stdout", text) }
	l.stderr.send = func(text string) error { return l.sendText("stderr", text) }
	return l
}

func (l *log) send(line object) error {
	defer l.call.Flush()
	return json.NewEncoder(l.call.W).Encode(line)
}

func (l *log) sendText(stream, text string) error {
	if !l.wanted || text == "" {
		return nil
	}
	return l.send(object{"stream": stream, "data": text})
}

// streams begins the reply once the command is reached, and then calls opened.
func (l *log) streams(opened func(api.Process)) guestclient.Streams {
	return guestclient.Streams{
		Stdout: &l.stdout, Stderr: &l.stderr,
		Attached: func(process api.Process) {
			if !l.opened {
				l.opened = true
				l.call.Begin(linesType)
				opened(process)
			}
		},
		Dropped: func(count int64) {
			_ = l.sendText("stderr", fmt.Sprintf("paddock: %d bytes of output are no longer kept\n", count)) // the next write shows a failure
		},
	}
}

// finish sends what is left, and why the command or the stream ended if that is not plain.
func (l *log) finish(exit *api.Exit, failure error) error {
	if !l.opened {
		return failure
	}
	err := cmp.Or(l.stdout.flush(), l.stderr.flush())
	switch {
	case failure != nil:
		_, message := e2b.Explain(l.call.R, failure)
		return l.send(object{"stream": "error", "data": object{"code": "sandbox_stream_closed", "message": message}})
	case exit.Reason != "":
		return l.sendText("stderr", "paddock: "+exit.Reason+"\n")
	}
	return err
}

// textStream passes bytes on as text, and holds back a character that a chunk cuts in two.
type textStream struct {
	send func(string) error
	rest []byte
}

func (t *textStream) Write(chunk []byte) (int, error) {
	data := slices.Concat(t.rest, chunk)
	whole := len(data)
	for start := whole - 1; start >= max(0, len(data)-utf8.UTFMax); start-- {
		if utf8.RuneStart(data[start]) {
			if !utf8.FullRune(data[start:]) {
				whole = start
			}
			break
		}
	}
	t.rest = data[whole:]
	return len(chunk), t.send(string(data[:whole]))
}

func (t *textStream) flush() error { return t.send(string(t.rest)) }
