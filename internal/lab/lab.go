//go:build linux

// Package lab is a sealed network for tests: a namespace with no route out, its
// own DNS and CA, and servers that record what reaches them.
//
//	l := e.Lab() // in package e2e; elsewhere, lab.New(t)
//	origin := l.HTTPS("api.example.com", handler)
//	e.Run("run", "--allow", "api.example.com", "--", "curl", "https://api.example.com/")
//	origin.Requests()
//
// Servers run in the test's own process, on sockets that belong to the namespace.
package lab

import (
	"context"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

// The lab's addresses. Nothing but the lab is behind them.
var (
	// Public and Public6 look like the internet's.
	Public  = netip.MustParsePrefix("11.22.33.0/24")
	Public6 = netip.MustParsePrefix("2600:1122:33::/64")
	// Private stands for a company's network.
	Private = netip.MustParsePrefix("10.77.0.0/24")
	// HostAddr looks public, and belongs to an interface of the lab's own machine.
	HostAddr = netip.MustParseAddr("11.22.34.1")
)

// T is what a lab needs of a test, or of the benchmark.
type T interface {
	Helper()
	Cleanup(func())
	Fatal(args ...any)
}

// Lab is one sealed network.
type Lab struct {
	// CA signs the certificates of the lab's servers.
	CA *CA

	t     T
	dir   string
	space *namespace

	mu        sync.Mutex
	names     map[string][]netip.Addr
	lastAddr  netip.Addr
	questions []Question
	closers   []func()
}

// New starts a lab that ends with the test.
func New(t T) *Lab {
	t.Helper()
	l := Start(t)
	t.Cleanup(l.Close)
	return l
}

// Start is New for a caller that will call Close.
func Start(t T) *Lab {
	t.Helper()
	l := &Lab{t: t, CA: NewCA(t), names: map[string][]netip.Addr{}, lastAddr: Public.Addr()}
	var err error
	l.dir, err = os.MkdirTemp("", "paddock-lab-")
	l.must(err)
	l.onClose(func() { os.RemoveAll(l.dir) })
	l.must(os.Chmod(l.dir, 0o755))
	l.must(os.WriteFile(l.CAFile(), l.CA.PEM, 0o644))
	if l.space, err = newNamespace(l.dir); err != nil {
		l.Close()
		t.Fatal("making the lab's namespace:", err)
	}
	l.onClose(l.space.close)
	l.serveDNS()
	return l
}

// Close ends the lab's servers.
func (l *Lab) Close() {
	l.mu.Lock()
	closers := l.closers
	l.closers = nil
	l.mu.Unlock()
	for _, closer := range slices.Backward(closers) {
		closer()
	}
}

func (l *Lab) onClose(closer func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closers = append(l.closers, closer)
}

// CAFile is the path of the CA's certificate, which everyone may read.
func (l *Lab) CAFile() string { return filepath.Join(l.dir, "ca.pem") }

// Environ holds the variables that make a program trust the lab's CA.
func (l *Lab) Environ() []string { return []string{"SSL_CERT_FILE=" + l.CAFile()} }

// Wrap returns the command line that runs argv inside the lab, in dir, as the
// given user. Only root can name another user than itself.
func (l *Lab) Wrap(uid, gid int, dir string, argv ...string) []string {
	return slices.Concat(l.space.enter(uid, gid), []string{"/usr/bin/env", "-C", dir}, argv)
}

// Listen opens a TCP port inside the lab. The host is an address, or a name,
// which gets a public address if it has none.
func (l *Lab) Listen(host string, port int) net.Listener {
	l.t.Helper()
	config := net.ListenConfig{Control: l.space.adopt}
	config.SetMultipathTCP(false)
	listener, err := config.Listen(context.Background(), "tcp", l.addrPort(host, port))
	l.must(err)
	l.onClose(func() { listener.Close() })
	return listener
}

// ListenUDP is Listen for UDP.
func (l *Lab) ListenUDP(host string, port int) net.PacketConn {
	l.t.Helper()
	config := net.ListenConfig{Control: l.space.adopt}
	conn, err := config.ListenPacket(context.Background(), "udp", l.addrPort(host, port))
	l.must(err)
	l.onClose(func() { conn.Close() })
	return conn
}

func (l *Lab) addrPort(host string, port int) string {
	return netip.AddrPortFrom(l.Addr(host), uint16(port)).String()
}

// Dial connects from inside the lab, as http.Transport.DialContext does. It asks no DNS question.
func (l *Lab) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	dialer := net.Dialer{Control: l.space.adopt}
	return dialer.DialContext(ctx, network, net.JoinHostPort(l.Addr(host).String(), port))
}

func (l *Lab) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}
