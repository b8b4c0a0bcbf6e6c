package remote

import (
	"context"
	"io"
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	// Protocol is the Upgrade token of a link, and the line with which a relay begins one.
	Protocol = "paddock-relay/1"
	// Route is where `paddock serve` takes links.
	Route = "/v1/relay"

	connectTimeout = 15 * time.Second
)

// muxConfig finds a dead link within a minute.
func muxConfig() *yamux.Config {
	config := yamux.DefaultConfig()
	config.KeepAliveInterval, config.ConnectionWriteTimeout = 10*time.Second, 45*time.Second
	config.MaxStreamWindowSize, config.StreamCloseTimeout, config.LogOutput = 2<<20, 0, io.Discard
	return config
}

// Link is the way to one host. It connects at first use, and again after a break.
type Link struct {
	Address *url.URL
	// Key is an operator's, and CAFile holds certificates to trust in place of the system's. Both are for HTTPS.
	Key, CAFile string
	// Passive keeps ssh from asking questions, and from starting a daemon.
	Passive bool

	turn    chan struct{}
	session atomic.Pointer[yamux.Session]
	// Turn guards these. Callers try again at once, and a server may ban whoever knocks too often.
	failure    error
	pause      time.Duration
	quietUntil time.Time
}

// NewLink does not connect yet.
func NewLink(address *url.URL) *Link { return &Link{Address: address, turn: make(chan struct{}, 1)} }

// Dial opens a connection to the host's daemon.
func (l *Link) Dial(ctx context.Context) (net.Conn, error) {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	session := l.session.Load()
	if session == nil || session.IsClosed() {
		conn, err := l.connectPolitely(ctx, session != nil)
		if err != nil {
			return nil, err
		}
		config := muxConfig()
		config.StreamCloseTimeout = 5 * time.Second // which ends a reply that no one reads
		if session, err = yamux.Client(conn, config); err != nil {
			return nil, err
		}
		l.session.Store(session)
	}
	conn, err := session.OpenStream()
	if err != nil {
		return nil, api.Errorf(api.Unavailable, "the connection to %s broke: %w", l.Address, err)
	}
	return stream{conn}, nil
}

func (l *Link) connectPolitely(ctx context.Context, again bool) (io.ReadWriteCloser, error) {
	if time.Now().Before(l.quietUntil) {
		return nil, l.failure
	}
	conn, err := l.connect(ctx, again)
	switch l.failure = err; {
	case err == nil || ctx.Err() != nil:
		l.pause = 0
	case strings.Contains(err.Error(), "Permission denied ("): // ssh's words for a failed login
		l.pause = time.Minute
	default:
		l.pause = min(2*l.pause+250*time.Millisecond, 4*time.Second)
	}
	l.quietUntil = time.Now().Add(l.pause)
	return conn, err
}

func (l *Link) connect(ctx context.Context, again bool) (io.ReadWriteCloser, error) {
	if l.Address.Scheme == "ssh" {
		// By a second time the terminal belongs to a command, and a question would be lost in it.
		return dialSSH(ctx, l.Address, again || l.Passive, l.Passive)
	}
	return l.dialHTTPS(ctx)
}

// Close cuts all connections. A later Dial connects again.
func (l *Link) Close() {
	if session := l.session.Load(); session != nil {
		_ = session.Close()
	}
}

// stream makes Close end reads too, as it does on any other connection.
type stream struct{ net.Conn }

func (s stream) Close() error {
	_ = s.SetDeadline(time.Now())
	return s.Conn.Close()
}

// joined is a link whose reader has read ahead.
type joined struct {
	io.Reader
	io.WriteCloser
}

type listener struct{ *yamux.Session }

func (l listener) Accept() (net.Conn, error) {
	conn, err := l.AcceptStream()
	if err != nil {
		return nil, net.ErrClosed
	}
	return stream{conn}, nil
}

// Listen is the host's end of a link. Accept fails once that has ended.
func Listen(from io.Reader, to io.WriteCloser) (net.Listener, error) {
	session, err := yamux.Server(joined{from, to}, muxConfig())
	return listener{session}, err
}
