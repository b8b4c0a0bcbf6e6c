//go:build linux

package egress

import (
	"crypto/tls"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/lab"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

func closeWrite(conn net.Conn) error { return conn.(interface{ CloseWrite() error }).CloseWrite() }

func TestOtherProtocolsPassBothWays(t *testing.T) {
	w := newWorld(t, "a.test:*")
	for port, greeting := range map[int]string{25: "220 ready\r\n", 443: "SSH-2.0\r\n", 7000: ""} {
		w.echo("a.test", port, greeting)
		conn := w.connect(netip.AddrPortFrom(w.gateway.names.addr("a.test"), uint16(port)).String())
		w.expect(conn, greeting)
		w.send(conn, "hello") // which could yet become a request line
		w.expect(conn, "hello")
		large := strings.Repeat("\n123456789", 300_000)
		go func() {
			_, _ = io.WriteString(conn, large)
			_ = closeWrite(conn)
		}()
		if got, err := io.ReadAll(conn); err != nil || string(got) != large+"bye" {
			t.Errorf("port %d: %d bytes came back after a half-close (%v)", port, len(got), err)
		}
	}
	w.waitFor("every connection to end", func() bool { open, _ := w.gateway.Activity(); return open == 0 })
	if _, err := w.dialContext(t.Context(), "tcp", "a.test:7001"); err == nil {
		t.Error("a closed port took a connection")
	}
}

func TestOnlyCheckedAddressesAreDialled(t *testing.T) {
	private := lab.Private.Addr().Next()
	reaching := func(opened ...netip.Prefix) *world {
		w := newWorld(t)
		w.host.Network.Reach = policy.Reach{Private: opened, Own: func(addr netip.Addr) bool { return addr == lab.HostAddr }}
		// Setting the rules after that lets the race detector see that the gateway reads it later.
		w.setRules(api.Network{Allow: []string{"*", api.HostName + ":11434"}})
		return w
	}
	w := reaching()
	for _, addr := range []netip.Addr{private, lab.HostAddr, hostLoopback[0], hostLoopback[1]} {
		inside := w.HTTP(addr.String(), nil)
		w.Point("rebound.test", addr)
		wantIn(t, w.get("http://rebound.test"), "403", "PADDOCK_ALLOW_PRIVATE")
		if inside.Connections() > 0 {
			t.Errorf("%s was reached", addr)
		}
	}
	wantIn(t, w.get("http://"+private.String()), "403")
	wantIn(t, w.get("http://"+api.HostName), "403")
	w.Serve("127.0.0.1", 11434, nil, nil)
	wantIn(t, w.get("http://"+api.HostName+":11434"), "200 hello from 127.0.0.1")

	w.HTTP("public.test", nil)
	w.Point("mixed.test", private, lab.Public6.Addr().Next(), w.Addr("public.test"))
	wantIn(t, w.get("http://mixed.test"), "200 hello from public.test")

	w = reaching(lab.Private)
	w.HTTP(private.String(), nil)
	wantIn(t, w.get("http://"+private.String()), "200")
}

func TestAConnectionIsResolvedOnce(t *testing.T) {
	w := newWorld(t, "a.test")
	w.HTTP("a.test", closing())
	inside := w.HTTP("127.0.0.1", nil)
	client := w.client(1)
	for range 3 {
		reply, err := client.Get("http://a.test")
		w.must(err)
		_, _ = io.Copy(io.Discard, reply.Body)
		reply.Body.Close()
		w.Point("a.test", hostLoopback[0])
	}
	if got := w.lookups(); len(got) != 1 || inside.Connections() > 0 {
		t.Errorf("looked up %v, and made %d connections to the new address", got, inside.Connections())
	}
}

func TestAnAddressIsNoDoorToAnotherServerName(t *testing.T) {
	w := newWorld(t)
	server := w.echo("a.test", 443, "")
	address := w.Addr("a.test").String()
	w.setRules(api.Network{Allow: []string{"a.test", address}})
	warning := []byte{recordAlert, 3, 1, 0, 2, 1, 112}
	for _, to := range []string{"a.test", address} {
		for _, hello := range [][]byte{helloFor("b.test"), inRecords(helloFor("b.test"), 1), append(warning, helloFor("b.test")...)} {
			conn := w.connect(to + ":443")
			_, _ = conn.Write(hello)
			w.expectReset(conn)
		}
	}
	w.wantDenial("b.test", "TLS hello")
	if server.String() != "" {
		t.Errorf("the server got %q", server)
	}
	conn, hello := w.connect(address+":443"), string(inRecords(helloFor("a.test"), 1))
	w.send(conn, hello)
	w.expect(conn, hello)
}

func TestAnotherServerNameKeepsItsOwnRules(t *testing.T) {
	w := newWorld(t, "a.test", "GET b.test/public")
	shared := w.Serve("a.test", 443, w.TLS("a.test", "b.test"), nil)
	conn := tls.Client(w.connect("a.test:443"), w.clientTLS("b.test"))
	wantIn(t, w.exchange(conn, "GET /private HTTP/1.1\r\nHost: b.test\r\n\r\n"), "403")
	wantIn(t, w.exchange(conn, "GET /public HTTP/1.1\r\nHost: b.test\r\n\r\n"), "200")
	if got := shared.Requests(); len(got) != 1 {
		t.Errorf("the server got %v", got)
	}
}

func TestALateNameIsCheckedToo(t *testing.T) {
	w := newWorld(t, "a.test:*")
	server := w.echo("a.test", 5432, "")
	for start, rest := range map[string]string{
		"GE": "T / HTTP/1.1\r\nHost: b.test\r\n\r\n", "\x16": string(helloFor("b.test")[1:]),
		string(postgresRequests[0]): string(helloFor("b.test")),
	} {
		conn := w.connect("a.test:5432")
		w.send(conn, start)
		w.expect(conn, start)
		w.send(conn, rest)
		w.expectReset(conn)
	}
	if strings.Contains(server.String(), "b.test") {
		t.Errorf("the server got %q", server)
	}
	conn := w.connect("a.test:5432")
	for _, text := range []string{string(postgresRequests[0]), string(helloFor("a.test"))} {
		w.send(conn, text)
		w.expect(conn, text)
	}
}

func TestAHostWithPathRulesTakesOnlyHTTP(t *testing.T) {
	w := newWorld(t, "GET a.test:7000/public")
	server := w.echo("a.test", 7000, "")
	conn := w.connect("a.test:7000")
	w.send(conn, "DELETE /private\r\n")
	w.expectReset(conn)
	if w.wantDenial("a.test", "only HTTP"); server.String() != "" {
		t.Errorf("the server got %q", server)
	}
}

func TestRefusalsOnEveryKindOfPort(t *testing.T) {
	w := newWorld(t, "missing.test")
	var told string
	w.waitFor("a request that comes within requestWait", func() bool {
		told = w.get("http://a.test:8123/x")
		return strings.HasPrefix(told, "403")
	})
	wantIn(t, told, "a.test:8123", "paddock net allow box 'a.test:8123'")
	wantIn(t, w.get("https://a.test"), "refused")
	wantIn(t, w.get("http://missing.test"), "502", "no such host")
	w.expectReset(w.connect("a.test:8123")) // a client that waits for a greeting
	reply, err := w.client(1).Post("http://a.test", "", strings.NewReader(strings.Repeat("x", 4<<20)))
	w.must(err)
	if reply.Body.Close(); reply.Header.Get(verdictHeader) != "deny" {
		t.Errorf("a large upload got %v", reply)
	}
}

func TestNewRulesCutWhatTheyForbid(t *testing.T) {
	allow := []string{"a.test", "b.test"}
	for name, next := range map[string]api.Network{
		"the name":    {Allow: allow[1:]},
		"the address": {Allow: allow, Deny: []string{"11.22.33.1"}},
		"a path":      {Allow: allow, Deny: []string{"a.test/admin"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, allow...)
			w.HTTPS("a.test", nil)
			w.HTTPS("b.test", nil)
			cut, kept := w.connectTLS("a.test"), w.connectTLS("b.test")
			w.setRules(next)
			w.expectReset(cut)
			w.wantDenial("a.test", "rules changed")
			wantIn(t, w.exchange(kept, "GET / HTTP/1.1\r\nHost: b.test\r\n\r\n"), "200")
		})
	}
}

func TestConnectionsAreBounded(t *testing.T) {
	w := newWorld(t, "GET a.test/public")
	w.HTTP("a.test", nil)
	var last net.Conn
	for range maxConnections {
		last = w.connect("a.test:80")
		w.send(last, "GET /public HTTP/1.1\r\n") // a silent one would be dropped after fullWait
	}
	if _, err := w.dialContext(t.Context(), "tcp", "a.test:80"); err == nil {
		t.Fatal("one more was accepted")
	}
	w.wantDenial("a.test", "at most")
	last.Close()
	w.waitFor("room for another", func() bool { _, err := w.dialContext(t.Context(), "tcp", "a.test:80"); return err == nil })
}
