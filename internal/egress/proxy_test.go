//go:build linux

package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/lab"
)

// companyProxy serves HTTP and SOCKS5, and notes each destination and its credentials.
// Every name that it is asked for is the lab's origin.test.
func companyProxy(w *world, listener net.Listener) *recorder {
	asked := new(recorder)
	serveEach(listener, func(conn net.Conn) {
		reader := bufio.NewReader(conn)
		greet := greetHTTP
		if first, _ := reader.Peek(1); len(first) == 1 && first[0] == 5 {
			greet = greetSOCKS
		}
		address, credentials, start := greet(reader, conn)
		fmt.Fprintln(asked, credentials, address)
		_, port, _ := net.SplitHostPort(address)
		server, err := w.Dial(context.Background(), "tcp", "origin.test:"+port)
		if err != nil {
			return
		}
		defer server.Close()
		go func() { _, _ = io.Copy(server, io.MultiReader(strings.NewReader(start), reader)) }()
		_, _ = io.Copy(conn, server)
	})
	return asked
}

func greetHTTP(reader *bufio.Reader, conn net.Conn) (address, credentials, start string) {
	request, err := http.ReadRequest(reader)
	if err != nil {
		return "", "", ""
	}
	decoded, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(request.Header.Get("Proxy-Authorization"), "Basic "))
	if request.Method == http.MethodConnect {
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
		return request.Host, string(decoded), ""
	}
	return request.URL.Host, string(decoded), "GET / HTTP/1.1\r\nHost: origin.test\r\n\r\n"
}

func greetSOCKS(reader *bufio.Reader, conn net.Conn) (address, credentials, start string) {
	field := func(skip int) string {
		_, _ = reader.Discard(skip)
		size, _ := reader.ReadByte()
		data := make([]byte, size)
		_, _ = io.ReadFull(reader, data)
		return string(data)
	}
	field(1)
	fmt.Fprint(conn, "\x05\x02")
	credentials = field(1) + ":" + field(0)
	fmt.Fprint(conn, "\x01\x00")
	name, port := field(4), make([]byte, 2)
	_, _ = io.ReadFull(reader, port)
	fmt.Fprint(conn, "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00")
	return fmt.Sprintf("%s:%d", name, int(port[0])<<8|int(port[1])), credentials, ""
}

func TestCompanyProxies(t *testing.T) {
	for _, scheme := range []string{"http", "https", "socks5"} {
		t.Run(scheme, func(t *testing.T) {
			// Only the proxy knows the names below far.test.
			w := newWorld(t)
			listener := w.Listen("proxy.test", 3128)
			if scheme == "https" {
				listener = tls.NewListener(listener, w.TLS("proxy.test"))
			}
			asked := companyProxy(w, listener)
			variables := map[string]string{"all_proxy": scheme + "://me:p%40ss@proxy.test:3128", "NO_PROXY": "near.test"}
			w.host.Network.Proxies = ProxiesFrom(func(name string) string { return variables[name] })
			w.setRules(api.Network{Allow: []string{"a.far.test:*", "GET inspected.far.test:8443/x", "near.test", "rebound.test"}})
			w.Serve("origin.test", 8123, nil, nil)
			w.Serve("origin.test", 8443, w.TLS("a.far.test", "inspected.far.test"), nil)
			w.echo("origin.test", 22, "SSH-2.0\r\n")
			w.HTTP("near.test", nil)
			w.Point("rebound.test", lab.Private.Addr().Next())

			for _, url := range []string{"http://a.far.test:8123", "https://a.far.test:8443", "https://inspected.far.test:8443/x", "http://near.test"} {
				wantIn(t, w.get(url), "200 hello")
			}
			w.expect(w.connect("a.far.test:22"), "SSH-2.0\r\n")
			for _, url := range []string{"http://b.far.test:8123", "https://inspected.far.test:8443/y", "http://rebound.test"} {
				wantIn(t, w.get(url), "403")
			}
			const want = "me:p@ss a.far.test:8123\nme:p@ss a.far.test:8443\nme:p@ss inspected.far.test:8443\nme:p@ss a.far.test:22\n"
			if strings.Join(slices.Compact(slices.Collect(strings.Lines(asked.String()))), "") != want {
				t.Errorf("the proxy was asked for:\n%s", asked)
			}
		})
	}
}
