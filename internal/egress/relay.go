//go:build linux

package egress

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/driver"
)

const (
	// maxOpeningBytes is how much of a guest's first words is held back to be judged.
	maxOpeningBytes = 64 << 10
	// briefWait is for a guest that may be waiting for the server, and fullWait for one that cannot be.
	briefWait = 200 * time.Millisecond
	fullWait  = 30 * time.Second
	// halfClosedWait ends a connection that one side has closed and the other has forgotten.
	halfClosedWait = 10 * time.Minute
	idleBytes      = 8 << 10
	// copyBytes fills four packets of the link, with no crumb left over for a fifth.
	copyBytes = 4 * (driver.LinkMTU - 80)
)

var copyBuffers = sync.Pool{New: func() any { return new([copyBytes]byte) }}

func timedOut(err error) bool {
	failure, ok := errors.AsType[net.Error](err)
	return ok && failure.Timeout()
}

// carry serves an allowed connection in the way that its first bytes call for.
func (f *flow) carry() error {
	onlyHTTP := f.rules.Load().Policy.Inspects(f.to)
	if !onlyHTTP {
		serverFirst, err := f.awaitFirstWords()
		if err != nil {
			return err
		}
		if serverFirst { // so it is neither an HTTP nor a TLS server
			return f.relay(asBytes, &sniffer{protocol: opaque})
		}
	}
	patience := briefWait
	if onlyHTTP || f.onWebPort() {
		patience = fullWait
	}
	s, err := f.sniff(patience)
	switch {
	case err != nil:
		return err
	case s.protocol == plainHTTP:
		return f.serveHTTP(f.guest, false)
	case s.protocol == tlsRecords:
		return f.carryTLS()
	case s.seen == 0 && onlyHTTP:
		return nil
	}
	return f.relay(asBytes, s)
}

func (f *flow) carryTLS() error {
	if err := f.screenHello(); err != nil {
		return err
	}
	if f.mustTerminate() {
		return f.terminate()
	}
	return f.relay(asCiphertext, &sniffer{protocol: opaque})
}

// awaitFirstWords waits until either side speaks or hangs up.
func (f *flow) awaitFirstWords() (serverFirst bool, err error) {
	defer f.guest.waitAtMost(0)
	server := f.takeEarly()
	if server == nil {
		f.guest.waitAtMost(briefWait)
		if _, err := f.guest.lookAhead(); !timedOut(err) {
			return false, ignoreEOF(err)
		}
		if server, err = f.dial(f.ctx, f.host.Network.Proxies.via(f.to, false)); err != nil {
			// Plain HTTP may still have a way, or can be told why not.
			f.guest.waitAtMost(briefWait)
			if said, _ := f.guest.lookAhead(); len(said) > 0 {
				return false, nil
			}
			return false, err
		}
		f.guest.waitAtMost(0)
	}
	var serverErr error
	var listening sync.WaitGroup
	listening.Go(func() {
		serverErr = server.await()
		_ = f.guest.SetReadDeadline(longAgo)
	})
	said, err := f.guest.lookAhead()
	_ = server.SetReadDeadline(longAgo)
	listening.Wait()
	_ = server.SetReadDeadline(time.Time{})
	if err := f.settle(func() { f.early = server }); err != nil {
		return false, err
	}
	if !timedOut(serverErr) && ignoreEOF(serverErr) != nil {
		return false, serverErr
	}
	if timedOut(err) {
		return len(said) == 0, nil
	}
	return false, ignoreEOF(err)
}

func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// sniff looks ahead until the protocol is plain, or the guest has paused for patience. Zero is for ever.
func (f *flow) sniff(patience time.Duration) (*sniffer, error) {
	f.guest.waitAtMost(patience)
	defer f.guest.waitAtMost(0)
	s := new(sniffer)
	for s.feed(f.guest.unread); s.protocol == undecided && s.seen < maxOpeningBytes; {
		more, err := f.guest.lookAhead()
		if timedOut(err) {
			break
		}
		if s.feed(more); err != nil {
			return s, ignoreEOF(err)
		}
	}
	return s, nil
}

func (f *flow) screenHello() error {
	f.guest.waitAtMost(fullWait)
	defer f.guest.waitAtMost(0)
	name, err := readServerName(&preview{conn: f.guest})
	if errors.Is(err, errBadHello) {
		return refuse(f.to, err.Error())
	}
	if err != nil {
		return err
	}
	return f.checkServerName(name)
}

// relay copies bytes both ways, until both have ended.
func (f *flow) relay(as passage, s *sniffer) error {
	if err := f.settle(func() { f.passage = as }); err != nil {
		return err
	}
	server, err := f.dial(f.ctx, f.host.Network.Proxies.via(f.to, false))
	if err != nil {
		return err
	}
	relaying, stop := context.WithCancel(f.ctx)
	defer stop()
	ended := func(err error, to interface{ CloseWrite() error }) {
		if err != nil {
			f.cancel(err)
			return
		}
		_ = to.CloseWrite() // a peer that has gone shows in the other direction
		go f.whenStill(relaying, halfClosedWait, func() { f.cancel(errors.New("it was half closed, and silent")) })
	}
	var uploading sync.WaitGroup
	uploading.Go(func() { ended(f.upload(lingeringWriter{server}, s), server) })
	ended(copyStream(f.guest, server), f.guest)
	uploading.Wait()
	if f.ctx.Err() != nil {
		return context.Cause(f.ctx)
	}
	server.Close()
	return nil
}

// upload sends the guest's bytes on. It keeps watch until their protocol is plain,
// so that no pause lets HTTP or TLS through unread.
func (f *flow) upload(server io.Writer, s *sniffer) error {
	for s.protocol != opaque {
		if s.protocol == plainHTTP || s.protocol == tlsRecords || s.protocol == postgresTLS && s.seen > postgresRequestBytes {
			return refuse(f.to, "the connection turned to HTTP or TLS too late for its host to be checked")
		}
		if _, err := server.Write(f.guest.unread); err != nil {
			return err
		}
		f.guest.unread = nil
		if s.protocol == postgresTLS {
			var err error
			if s, err = f.sniffAfterPostgres(); err != nil {
				return err
			}
			continue
		}
		more, err := f.guest.lookAhead()
		if err != nil {
			return ignoreEOF(err)
		}
		s.feed(more)
	}
	return copyStream(server, f.guest)
}

// sniffAfterPostgres checks the name in a late hello, by which hosted databases tell customers apart.
func (f *flow) sniffAfterPostgres() (*sniffer, error) {
	s, err := f.sniff(0)
	if err == nil && s.protocol == tlsRecords {
		s.protocol, err = opaque, f.screenHello()
	}
	return s, err
}

// lingeringWriter holds a failure back for a moment, so that the other direction
// can pass on the server's last words, which may say why.
type lingeringWriter struct{ server io.Writer }

func (w lingeringWriter) Write(data []byte) (int, error) {
	if _, err := w.server.Write(data); err != nil {
		time.Sleep(briefWait)
		return 0, err
	}
	return len(data), nil
}

// copyStream takes a large buffer only while there is much to move, so a waiting connection holds little.
func copyStream(to io.Writer, from io.Reader) error {
	for small := make([]byte, idleBytes); ; {
		n, err := copyOnce(to, from, small)
		if n == len(small) && err == nil {
			large := copyBuffers.Get().(*[copyBytes]byte)
			for n >= len(small) && err == nil {
				n, err = copyOnce(to, from, large[:])
			}
			copyBuffers.Put(large)
		}
		if err != nil {
			return ignoreEOF(err)
		}
	}
}

func copyOnce(to io.Writer, from io.Reader, buffer []byte) (int, error) {
	n, err := from.Read(buffer)
	if n > 0 {
		if _, err := to.Write(buffer[:n]); err != nil {
			return n, err
		}
	}
	return n, err
}
