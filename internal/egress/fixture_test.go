//go:build linux

package egress

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/fdbased"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/lab"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// patience is for hangs.
const patience = 3 * time.Minute

// world is a gateway in a lab, with a bare TCP/IP stack for its guest.
type world struct {
	*lab.Lab
	t       *testing.T
	host    *Host
	gateway *Gateway
	guest   *stack.Stack
	// ca stands for the installation's.
	ca *lab.CA

	mu       sync.Mutex
	events   []api.NetEvent
	resolved []string
}

func newWorld(t *testing.T, allow ...string) *world {
	w := &world{Lab: lab.New(t), t: t, ca: lab.NewCA(t)}
	w.host = &Host{
		Network:     Network{Resolve: w.resolve, Dial: w.Dial, Roots: w.CA.Pool},
		Certificate: func(host string) (*tls.Certificate, error) { return new(w.ca.Issue(host)), nil },
	}
	w.gateway = New(w.host, "box", t.TempDir(), w.note)
	w.setRules(api.Network{Allow: allow})

	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	w.must(err)
	for _, fd := range pair {
		w.must(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, 4<<20))
	}
	socket := os.NewFile(uintptr(pair[0]), "link")
	l, err := link.Attach(socket, w.gateway)
	w.must(err)
	w.startGuest(pair[1])
	t.Cleanup(func() {
		l.Close()
		w.gateway.Close()
		w.guest.Destroy()
		w.must(errors.Join(socket.Close(), unix.Close(pair[1])))
	})
	return w
}

func (w *world) startGuest(fd int) {
	endpoint, err := fdbased.New(&fdbased.Options{FDs: []int{fd}, MTU: driver.LinkMTU, RXChecksumOffload: true, TXChecksumOffload: true})
	w.must(err)
	w.guest = stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol, udp.NewProtocol},
	})
	address := tcpip.ProtocolAddress{Protocol: ipv4.ProtocolNumber, AddressWithPrefix: tcpip.AddrFrom4(driver.GuestAddr.As4()).WithPrefix()}
	if w.guest.CreateNIC(1, endpoint) != nil || w.guest.AddProtocolAddress(1, address, stack.AddressProperties{}) != nil {
		w.t.Fatal("cannot set up the guest's stack")
	}
	w.guest.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: 1}})
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) setRules(network api.Network) {
	w.t.Helper()
	compiled, err := policy.New(network)
	w.must(err)
	w.gateway.SetRules(&Rules{Policy: compiled})
}

func (w *world) note(event api.NetEvent) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = append(w.events, event)
}

func (w *world) resolve(ctx context.Context, name string) ([]netip.Addr, error) {
	w.mu.Lock()
	w.resolved = append(w.resolved, name)
	w.mu.Unlock()
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return w.Dial(ctx, "udp", "127.0.0.1:53")
	}}
	// A lookup that a busy host made late would be taken for a name that only a proxy knows.
	return resolver.LookupNetIP(context.WithoutCancel(ctx), "ip", name+".")
}

func (w *world) lookups() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.resolved)
}

func (w *world) waitFor(what string, condition func() bool) {
	w.t.Helper()
	for began := time.Now(); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Since(began) > patience {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.t.Fatalf("gave up waiting for %s; the log ends: %+v", what, w.events[max(0, len(w.events)-10):])
		}
	}
}

// wantDenial waits for the log to show a refusal whose reason holds part.
func (w *world) wantDenial(host, part string) {
	w.t.Helper()
	w.waitFor("a refusal of "+host+" for: "+part, func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return slices.ContainsFunc(w.events, func(e api.NetEvent) bool {
			return e.Verdict == api.NetDeny && e.Host == host && strings.Contains(e.Reason, part)
		})
	})
}

func (w *world) dialContext(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, _ := net.SplitHostPort(address)
	addr, err := netip.ParseAddr(host)
	if err != nil {
		addr = w.gateway.names.addr(host)
	}
	number, _ := strconv.Atoi(port)
	to := tcpip.FullAddress{Addr: tcpip.AddrFrom4(addr.As4()), Port: uint16(number)}
	if network == "udp" {
		return gonet.DialUDP(w.guest, nil, &to, ipv4.ProtocolNumber)
	}
	return gonet.DialContextTCP(ctx, w.guest, to, ipv4.ProtocolNumber)
}

// connect opens a connection from the guest.
func (w *world) connect(address string) net.Conn {
	w.t.Helper()
	conn, err := w.dialContext(w.t.Context(), "tcp", address)
	w.must(err)
	w.must(conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

func (w *world) clientTLS(name string) *tls.Config {
	pool := w.CA.Pool.Clone()
	pool.AppendCertsFromPEM(w.ca.PEM)
	return &tls.Config{RootCAs: pool, ServerName: name}
}

func (w *world) connectTLS(host string) net.Conn {
	w.t.Helper()
	conn := tls.Client(w.connect(host+":443"), w.clientTLS(host))
	w.must(conn.Handshake())
	return conn
}

// client speaks HTTP from the guest, in that major version.
func (w *world) client(version int) *http.Client {
	transport := &http.Transport{
		DialContext: w.dialContext, TLSClientConfig: w.clientTLS(""), DisableCompression: true,
		ExpectContinueTimeout: patience, Protocols: new(http.Protocols),
	}
	transport.Protocols.SetHTTP1(version == 1)
	transport.Protocols.SetHTTP2(version == 2)
	transport.Protocols.SetUnencryptedHTTP2(version == 2)
	return &http.Client{Transport: transport, Timeout: patience}
}

// get returns the status and the body, or the error.
func (w *world) get(url string) string {
	reply, err := w.client(1).Get(url)
	if err != nil {
		return err.Error()
	}
	defer reply.Body.Close()
	body, _ := io.ReadAll(reply.Body)
	return strconv.Itoa(reply.StatusCode) + " " + string(body)
}

// eachInspected runs test on each kind of connection whose requests the gateway reads.
func eachInspected(t *testing.T, handler func(*testing.T) http.HandlerFunc, test func(t *testing.T, w *world, client *http.Client, url string)) {
	for _, kind := range []struct {
		url     string
		version int
	}{{"http://a.test", 1}, {"https://a.test", 1}, {"https://a.test", 2}} {
		t.Run(kind.url[:5]+strconv.Itoa(kind.version), func(t *testing.T) {
			w, serve := newWorld(t), handler(t)
			w.setRules(api.Network{Allow: []string{"a.test"}, Deny: []string{"a.test/admin"}})
			w.HTTP("a.test", serve)
			w.HTTPS("a.test", serve)
			test(t, w, w.client(kind.version), kind.url)
		})
	}
}

// recorder is a TCP server that greets, echoes, and keeps what it is sent.
type recorder struct {
	mu   sync.Mutex
	data []byte
}

func (r *recorder) Write(data []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.data = append(r.data, data...)
	return len(data), nil
}

func (r *recorder) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return string(r.data)
}

func serveEach(listener net.Listener, serve func(net.Conn)) {
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
}

func (w *world) echo(host string, port int, greeting string) *recorder {
	r := new(recorder)
	serveEach(w.Listen(host, port), func(conn net.Conn) {
		_, _ = io.WriteString(conn, greeting)
		_, _ = io.Copy(io.MultiWriter(r, conn), conn)
		_, _ = io.WriteString(conn, "bye")
	})
	return r
}

func (w *world) send(conn net.Conn, text string) {
	w.t.Helper()
	_, err := io.WriteString(conn, text)
	w.must(err)
}

func (w *world) expect(r io.Reader, want string) {
	w.t.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(r, got); err != nil || string(got) != want {
		w.t.Fatalf("read %.200q (%v), want %.200q", got[:n], err, want)
	}
}

func (w *world) expectReset(r io.Reader) {
	w.t.Helper()
	if data, err := io.ReadAll(r); err == nil || timedOut(err) {
		w.t.Fatalf("read %.200q (%v), want a reset", data, err)
	}
}

func wantIn(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("want %q in %.1000q", part, got)
		}
	}
}
