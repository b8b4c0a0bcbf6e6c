//go:build linux

package sandbox

import (
	"context"
	"net"
	"sync"
	"time"
)

// activity is how a run is being used from outside.
type activity struct {
	mu sync.Mutex
	// calls would be lost to a pause, and so hold it up. Streams are attached to
	// again afterwards; they only keep the sandbox from being idle.
	calls, streams int
	last           time.Time
	noCalls        chan struct{} // closed when calls comes to zero, if anyone waits
}

// begin raises one of the counts, and returns what lowers it. That may be repeated.
func (a *activity) begin(count *int) (end func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	*count++
	return sync.OnceFunc(func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		*count--
		a.last = time.Now()
		if a.calls == 0 && a.noCalls != nil {
			close(a.noCalls)
			a.noCalls = nil
		}
	})
}

func (a *activity) beginCall() (end func()) { return a.begin(&a.calls) }

func (a *activity) touch() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.last = time.Now()
}

// lastUse is the present while anything is open.
func (a *activity) lastUse() time.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.calls+a.streams > 0 {
		return time.Now()
	}
	return a.last
}

// awaitCalls waits for the calls under way. The caller holds op, so no more begin.
func (a *activity) awaitCalls(ctx context.Context) error {
	a.mu.Lock()
	if a.calls == 0 {
		a.mu.Unlock()
		return nil
	}
	if a.noCalls == nil {
		a.noCalls = make(chan struct{})
	}
	noCalls := a.noCalls
	a.mu.Unlock()
	select {
	case <-noCalls:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// stream counts conn until it is closed.
func (a *activity) stream(conn net.Conn, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	return countedConn{conn, a.begin(&a.streams)}, nil
}

type countedConn struct {
	net.Conn
	end func()
}

func (c countedConn) Close() error {
	c.end()
	return c.Conn.Close()
}

// CloseWrite passes on a half-close, which every connection over a link has.
func (c countedConn) CloseWrite() error {
	return c.Conn.(interface{ CloseWrite() error }).CloseWrite()
}
