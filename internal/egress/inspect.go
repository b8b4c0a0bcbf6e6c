//go:build linux

package egress

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

const (
	maxHeaderBytes = 128 << 10
	// idleWait is longer than clients keep a connection, so that they never find theirs just closed.
	idleWait = 15 * time.Minute
	// streamWindow is how much of an HTTP/2 reply is held for a guest that is slow to read.
	streamWindow  = 1 << 20
	maxStreams    = 100
	maxFrameBytes = 64 << 10
)

var quiet = log.New(io.Discard, "", 0)

// terminate stands in for the server, with a certificate that the guest trusts.
func (f *flow) terminate() error {
	certificate, err := f.host.Certificate(f.identity().Host())
	if err != nil {
		return err
	}
	conn := tls.Server(keptOpen{f.guest}, &tls.Config{
		Certificates: []tls.Certificate{*certificate}, NextProtos: []string{"h2", "http/1.1"},
		SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
	})
	ctx, cancel := context.WithTimeout(f.ctx, fullWait)
	defer cancel()
	if err := conn.HandshakeContext(ctx); err != nil {
		return fmt.Errorf("the program in the sandbox broke off TLS; it may not trust Paddock's CA: %w", err)
	}
	return f.serveHTTP(conn, true)
}

// identity is who the server must prove to be.
func (f *flow) identity() policy.Destination {
	if f.serverName != nil {
		return *f.serverName
	}
	return f.to
}

// roots are what the server's certificate must lead to.
func (f *flow) roots() *x509.CertPool {
	if own := f.rules.Load().HostRoots; own != nil && f.to.Name == api.HostName && f.identity().Name == api.HostName {
		return own
	}
	return f.host.Network.Roots
}

// inspector reads the requests of one connection. It has connections to the
// server of its own, so nothing of one guest's can reach another.
type inspector struct {
	*flow
	secure bool
	// via is the company proxy for this kind of traffic, or nil.
	via        *url.URL
	transports [3]*http.Transport // by the guest's major version of HTTP; 0 is for upgrades
}

// serveHTTP parses each request and writes it anew, so that the server cannot read it differently.
func (f *flow) serveHTTP(conn net.Conn, secure bool) error {
	if err := f.settle(func() { f.passage, f.exchanges = asRequests, map[*exchange]struct{}{} }); err != nil {
		return err
	}
	in := &inspector{flow: f, secure: secure, via: f.host.Network.Proxies.via(f.to, !secure)}
	if !secure && f.host.Network.Proxies.any(f.to) {
		f.dropEarly() // it took the way for other traffic, while the guest was slow to speak
	}
	for version := range in.transports {
		in.transports[version] = in.newTransport(version)
		defer in.transports[version].CloseIdleConnections()
	}
	if !secure {
		conn = keptOpen{f.guest}
	}
	listener := &oneConn{conn: conn, addr: conn.LocalAddr(), done: make(chan struct{})}
	var handlers handlerCount
	server := &http.Server{
		Handler: handlers.counting(in), Protocols: new(http.Protocols), ErrorLog: quiet, DisableGeneralOptionsHandler: true,
		MaxHeaderBytes: maxHeaderBytes, IdleTimeout: idleWait, HTTP2: &http.HTTP2Config{MaxConcurrentStreams: maxStreams, MaxReadFrameSize: maxFrameBytes},
		BaseContext: func(net.Listener) context.Context { return f.ctx },
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed || state == http.StateHijacked {
				listener.Close()
			}
		},
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(!secure)
	_ = server.Serve(listener) // until the connection has ended, or a handler has taken it over
	handlers.wait()
	f.guest.closeGently(f.ctx)
	return nil
}

// newTransport keeps to HTTP/1.1 with a guest that does.
func (in *inspector) newTransport(version int) *http.Transport {
	t := &http.Transport{
		DisableCompression: true, ExpectContinueTimeout: time.Second, TLSHandshakeTimeout: dialTimeout,
		IdleConnTimeout: 90 * time.Second, MaxResponseHeaderBytes: 2 * maxHeaderBytes, MaxIdleConnsPerHost: 8,
		TLSClientConfig: &tls.Config{RootCAs: in.roots()},
		Protocols:       new(http.Protocols), HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: streamWindow, MaxReadFrameSize: maxFrameBytes},
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return asConn(in.dial(ctx, in.via)) },
	}
	t.Protocols.SetHTTP1(in.secure || version < 2)
	t.Protocols.SetHTTP2(in.secure && version == 2)
	t.Protocols.SetUnencryptedHTTP2(!in.secure && version == 2)
	// Company proxies seldom open tunnels to port 80, so plain requests go to them as requests.
	if in.via != nil && !isSOCKS(in.via) && !in.secure && version == 1 {
		t.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: in.via.Host, User: in.via.User})
		t.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return asConn(in.openSocket(ctx, func(ctx context.Context) (net.Conn, error) { return in.host.Network.dialProxy(ctx, in.via) }))
		}
	}
	return t
}

func asConn(conn *serverConn, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// keptOpen leaves the real close to the flow, which first sees its bytes delivered.
type keptOpen struct{ *guestConn }

func (c keptOpen) Close() error {
	_ = c.SetDeadline(longAgo)
	return c.CloseWrite()
}

// oneConn is a listener with a single connection.
type oneConn struct {
	conn net.Conn
	addr net.Addr
	done chan struct{}
	once sync.Once
}

func (l *oneConn) Accept() (net.Conn, error) {
	if conn := l.conn; conn != nil {
		l.conn = nil
		return conn, nil
	}
	<-l.done
	return nil, net.ErrClosed
}

func (l *oneConn) Addr() net.Addr { return l.addr }

func (l *oneConn) Close() error {
	l.once.Do(func() { close(l.done) })
	return nil
}

// handlerCount waits for the handlers that outlast their connection's server.
type handlerCount struct{ running sync.RWMutex }

func (c *handlerCount) counting(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if c.running.TryRLock() { // or else the connection has gone
			defer c.running.RUnlock()
			handler.ServeHTTP(w, r)
		}
	})
}

func (c *handlerCount) wait() { c.running.Lock() }
