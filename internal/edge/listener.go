//go:build linux

package edge

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
)

// Bounds are what one client can make the server hold. None limits how long a stream may last.
type Bounds struct {
	Connections int
	HeaderBytes int
	// HeaderTime covers the TLS handshake, and each request's headers.
	HeaderTime time.Duration
	// BodyTime is how long the API waits for each KiB of a body.
	BodyTime time.Duration
	// IdleTime is how long a connection is kept between requests.
	IdleTime time.Duration
	// WriteStall is how long a client may take none of what is sent to it.
	WriteStall time.Duration
	// DrainTime is how long requests in progress get at a stop.
	DrainTime time.Duration
}

// DefaultBounds are those of `paddock serve`.
var DefaultBounds = Bounds{
	Connections: 8192, HeaderBytes: 64 << 10, HeaderTime: 10 * time.Second, BodyTime: 30 * time.Second,
	IdleTime: 2 * time.Minute, WriteStall: 2 * time.Minute, DrainTime: 10 * time.Second,
}

// probes are the paths of the health checks. The last is E2B's name for the first.
var probes = []string{"/healthz", "/readyz", "/health"}

// Listener is the open port. It answers health checks from the start, and holds other requests until Open.
type Listener struct {
	bounds   Bounds
	socket   *countingListener
	server   *http.Server
	cutCalls context.CancelFunc
	failed   chan error

	opened chan struct{}
	// These are set before opened is closed.
	routes http.Handler
	check  func(context.Context) error
}

// TLS is the configuration of a port that serves with the certificate.
func (c *Certificate) TLS() *tls.Config {
	// Not HTTP/2, where one connection holds many requests and a stalled one escapes WriteStall.
	return &tls.Config{GetCertificate: c.get, MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"}}
}

// Listen opens the port, with TLS if secure is set.
func Listen(ctx context.Context, address string, secure *tls.Config, bounds Bounds) (*Listener, error) {
	// The kernel keeps WriteStall, which so holds for WebSockets too. Accepted sockets inherit it.
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		set := func(fd uintptr) {
			err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(bounds.WriteStall.Milliseconds()))
		}
		if failed := raw.Control(set); failed != nil {
			return failed
		}
		return err
	}}
	config.SetMultipathTCP(false)
	socket, err := config.Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	calls, cutCalls := context.WithCancel(context.WithoutCancel(ctx))
	l := &Listener{
		bounds: bounds, socket: &countingListener{Listener: socket, limit: int64(bounds.Connections)},
		cutCalls: cutCalls, failed: make(chan error, 1), opened: make(chan struct{}),
	}
	l.server = &http.Server{
		Handler: l, MaxHeaderBytes: bounds.HeaderBytes, ReadHeaderTimeout: bounds.HeaderTime, IdleTimeout: bounds.IdleTime,
		BaseContext: func(net.Listener) context.Context { return calls }, ErrorLog: httpLog(),
	}
	var accepting net.Listener = l.socket
	if secure != nil {
		accepting = tls.NewListener(accepting, secure)
	}
	go func() { l.failed <- l.server.Serve(accepting) }()
	return l, nil
}

// Addr is the address that the port is bound to.
func (l *Listener) Addr() net.Addr { return l.socket.Addr() }

// Connections is how many are open.
func (l *Listener) Connections() int { return int(l.socket.open.Load()) }

// Failed reports an end of serving that no one asked for.
func (l *Listener) Failed() <-chan error { return l.failed }

// Open lets requests through to routes. From now on the server is ready while check succeeds.
func (l *Listener) Open(routes http.Handler, check func(context.Context) error) {
	l.routes, l.check = routes, check
	close(l.opened)
}

func (l *Listener) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r = boundBody(w, r, l.bounds.BodyTime)
	if !forSandbox(r) && slices.Contains(probes, r.URL.Path) {
		l.answerProbe(w, r)
		return
	}
	select {
	case <-l.opened:
		l.routes.ServeHTTP(w, r)
	case <-r.Context().Done():
		panic(http.ErrAbortHandler)
	}
}

func (l *Listener) answerProbe(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/readyz" {
		if err := l.ready(r.Context()); err != nil {
			Fail(w, err)
			return
		}
	}
	reply(w, http.StatusOK, map[string]any{"status": "ok"})
}

func (l *Listener) ready(ctx context.Context) error {
	select {
	case <-l.opened:
	default:
		return api.Errorf(api.Unavailable, "the server is starting")
	}
	if err := l.check(ctx); err != nil {
		slog.Warn("not ready", "error", err) // the details are not for strangers
		return api.Errorf(api.Unavailable, "the server is not ready")
	}
	return nil
}

// Drain takes no more connections, lets requests in progress finish for DrainTime, and cuts the rest.
func (l *Listener) Drain(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), l.bounds.DrainTime)
	defer cancel()
	if err := l.server.Shutdown(ctx); errors.Is(err, context.DeadlineExceeded) {
		slog.Info("cutting the streams that are still open", "connections", l.Connections())
	}
	l.Close()
}

// Close cuts all requests at once.
func (l *Listener) Close() {
	// In this order, or a handler could end its reply as if it were whole.
	_ = l.server.Close()
	l.cutCalls()
}

// countingListener closes at once each connection above its limit.
type countingListener struct {
	net.Listener
	limit int64
	open  atomic.Int64
}

func (l *countingListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if l.open.Load() < l.limit {
			l.open.Add(1)
			return countedConn{conn.(*net.TCPConn), sync.OnceFunc(func() { l.open.Add(-1) })}, nil
		}
		conn.Close()
	}
}

type countedConn struct {
	*net.TCPConn
	closed func()
}

func (c countedConn) Close() error {
	c.closed()
	return c.TCPConn.Close()
}
