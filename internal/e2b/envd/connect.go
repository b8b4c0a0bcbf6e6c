//go:build linux

package envd

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/e2b"
	"github.com/paddock-sandbox/paddock/internal/edge"
)

// This file is the Connect protocol, in its JSON form without compression.

const (
	unaryType  = "application/json"
	streamType = "application/connect+json"

	// An envelope is a byte of flags, four of length, and a message.
	envelopeHeader = 5
	flagEnd        = 2

	smallMessageBytes = 256 << 10
	maxMessageBytes   = 16 << 20
	defaultKeepalive  = 90 * time.Second
)

var errTooLarge = api.Errorf(api.Invalid, "a message may have %d MiB at most; send more in pieces, or as a file", maxMessageBytes>>20)

func (s *service) rpc(handle func(*call) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		access, err := e2b.Authorize(s.manager, edge.TargetOf(r.Context()).SandboxID, r.Header.Get(tokenHeader))
		if err == nil {
			user, _, _ := r.BasicAuth()
			c := &call{service: s, w: w, r: r, access: access, user: cmp.Or(user, access.User)}
			err = c.within(handle)
		}
		if err != nil {
			reply(w, verdictOn(err).status, connectError(err))
		}
	})
}

// within runs handle under the caller's timeout.
func (c *call) within(handle func(*call) error) error {
	defer c.endTurns()
	c.ctx = c.r.Context()
	if text := c.r.Header.Get("Connect-Timeout-Ms"); text != "" {
		ms, err := strconv.ParseUint(text, 10, 40)
		if err != nil {
			return api.Errorf(api.Invalid, "Connect-Timeout-Ms must be a number of milliseconds")
		}
		c.timeout = time.Duration(ms) * time.Millisecond
	}
	if c.timeout > 0 {
		var stop func()
		c.ctx, stop = context.WithTimeout(c.ctx, c.timeout)
		defer stop()
	}
	return c.explain(handle(c))
}

func (c *call) wantType(wanted string) error {
	given, _, _ := mime.ParseMediaType(c.r.Header.Get("Content-Type"))
	encoding := cmp.Or(c.r.Header.Get("Content-Encoding"), c.r.Header.Get("Connect-Content-Encoding"), "identity")
	if given != wanted {
		return fmt.Errorf("%w: this call is served as %s", errWrongType, wanted)
	}
	if encoding != "identity" {
		return api.Errorf(api.Unsupported, "this call is served without compression; the only encoding is identity")
	}
	return nil
}

// read returns up to limit bytes of the request. Many must wait for their turn.
func (c *call) read(limit int64) ([]byte, error) {
	var message bytes.Buffer
	n, err := message.ReadFrom(io.LimitReader(c.r.Body, min(limit, smallMessageBytes)))
	if err == nil && n == smallMessageBytes {
		if err := c.awaitTurn(largeRequest); err != nil {
			return nil, err
		}
		_, err = message.ReadFrom(io.LimitReader(c.r.Body, limit-n))
	}
	if err != nil {
		return nil, api.Errorf(api.Invalid, "reading the request: %v", err)
	}
	return message.Bytes(), nil
}

// protoJSON takes a field as watcherId or watcher_id, as Protocol Buffers do, and drops none in silence.
var protoJSON = jsonv2.JoinOptions(json.DefaultOptionsV1(), json.MatchCaseSensitiveDelimiter(false), jsonv2.RejectUnknownMembers(true))

func decode(message []byte, into any) error {
	if err := jsonv2.Unmarshal(message, into, protoJSON); err != nil {
		return api.Errorf(api.Invalid, "bad message: %.300s", err.Error())
	}
	return nil
}

func unary[Request any](handle func(*call, Request) (object, error)) func(*call) error {
	return func(c *call) error {
		if err := c.wantType(unaryType); err != nil {
			return err
		}
		message, err := c.read(maxMessageBytes + 1)
		if err != nil {
			return err
		}
		if len(message) > maxMessageBytes {
			return errTooLarge
		}
		var request Request
		if err := decode(message, &request); err != nil {
			return err
		}
		answer, err := handle(c, request)
		if err == nil {
			reply(c.w, http.StatusOK, answer)
		}
		return err
	}
}

// receive reads one envelope. It gives io.EOF only between two.
func (c *call) receive(into any) error {
	c.endTurns() // the one before has been dealt with
	var header [envelopeHeader]byte
	if _, err := io.ReadFull(c.r.Body, header[:]); errors.Is(err, io.EOF) {
		return io.EOF
	} else if err != nil || header[0] != 0 {
		return api.Errorf(api.Invalid, "bad or unfinished envelope")
	}
	size := int64(binary.BigEndian.Uint32(header[1:]))
	if size > maxMessageBytes {
		return errTooLarge
	}
	message, err := c.read(size)
	if err != nil || int64(len(message)) < size {
		return api.Errorf(api.Invalid, "unfinished envelope")
	}
	return decode(message, into)
}

func serverStream[Request any](handle func(*call, Request, *outStream) error) func(*call) error {
	return func(c *call) error {
		if err := c.wantType(streamType); err != nil {
			return err
		}
		var request Request
		err := c.receive(&request)
		// A caller's leaving is noticed only once its body has been read to the end.
		if errors.Is(err, io.EOF) || err == nil && !errors.Is(c.receive(&struct{}{}), io.EOF) {
			err = api.Errorf(api.Invalid, "this call takes one message")
		}
		// It may last for ever, so it is not waited for at a stop.
		ctx, cancel := context.WithCancel(c.ctx)
		defer cancel()
		defer context.AfterFunc(c.open, cancel)()
		c.ctx = ctx
		out := c.newStream()
		if err == nil {
			err = handle(c, request, out)
		}
		out.end(c.explain(err))
		return nil
	}
}

// outStream is a stream of messages to the caller. A send waits for a slow one.
type outStream struct {
	call *call

	mu        sync.Mutex
	keepalive *time.Timer
	ended     bool
}

func (c *call) newStream() *outStream {
	c.w.Header().Set("Content-Type", streamType)
	c.w.Header().Set("X-Content-Type-Options", "nosniff")
	return &outStream{call: c}
}

func (s *outStream) send(message object) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.write(0, message)
}

func (s *outStream) write(flags byte, message object) error {
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	_, _ = s.call.w.Write(binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(data)))) // the next write fails too
	if _, err := s.call.w.Write(data); err != nil {
		return err
	}
	return http.NewResponseController(s.call.w).Flush()
}

// open sends the first message, and from then on ping as often as the caller asked.
func (s *outStream) open(first, ping object) error {
	interval := defaultKeepalive
	if seconds, err := strconv.ParseUint(s.call.r.Header.Get("Keepalive-Ping-Interval"), 10, 16); err == nil && seconds > 0 {
		interval = time.Duration(seconds) * time.Second
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keepalive = time.AfterFunc(interval, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !s.ended && s.write(0, ping) == nil {
			s.keepalive.Reset(interval)
		}
	})
	return s.write(0, first)
}

func (s *outStream) end(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return // it was handed over
	}
	if s.ended = true; s.keepalive != nil {
		s.keepalive.Stop()
	}
	last := object{}
	if err != nil {
		last["error"] = connectError(err)
	}
	_ = s.write(flagEnd, last) // a caller that has gone needs no reply
}
