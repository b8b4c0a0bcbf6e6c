//go:build linux

package egress

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

const maxProxyReplyBytes = 64 << 10

var proxyPorts = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}

// Proxies chooses the company proxy for a destination. The zero value chooses none.
type Proxies struct {
	choose func(*url.URL) (*url.URL, error)
}

// ProxiesFrom reads HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY, in either case.
func ProxiesFrom(getenv func(string) string) Proxies {
	get := func(name string) string { return cmp.Or(getenv(name), getenv(strings.ToLower(name))) }
	all := get("ALL_PROXY")
	config := httpproxy.Config{HTTPProxy: cmp.Or(get("HTTP_PROXY"), all), HTTPSProxy: cmp.Or(get("HTTPS_PROXY"), all), NoProxy: get("NO_PROXY")}
	return Proxies{choose: config.ProxyFunc()}
}

// via returns the proxy for plain HTTP, or else for all other traffic. It is nil for none.
func (p Proxies) via(d policy.Destination, plain bool) *url.URL {
	if p.choose == nil || d.Name == api.HostName {
		return nil
	}
	scheme := "https"
	if plain {
		scheme = "http"
	}
	chosen, _ := p.choose(&url.URL{Scheme: scheme, Host: d.String()}) // it fails only under CGI
	return chosen
}

func (p Proxies) any(d policy.Destination) bool {
	return p.via(d, true) != nil || p.via(d, false) != nil
}

func isSOCKS(via *url.URL) bool { return strings.HasPrefix(via.Scheme, "socks") }

// dialProxy connects to the proxy itself, which the operator chose and no rule applies to.
func (n *Network) dialProxy(ctx context.Context, via *url.URL) (net.Conn, error) {
	port, known := proxyPorts[via.Scheme]
	if !known {
		return nil, fmt.Errorf("the host's proxy is of the kind %q, and not http, https or socks5", via.Scheme)
	}
	conn, err := n.Dial(ctx, "tcp", net.JoinHostPort(via.Hostname(), cmp.Or(via.Port(), port)))
	if err != nil {
		return nil, fmt.Errorf("reaching the host's proxy: %w", err)
	}
	if via.Scheme != "https" {
		return conn, nil
	}
	secure := tls.Client(conn, &tls.Config{ServerName: via.Hostname(), RootCAs: n.Roots})
	if err := secure.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, fmt.Errorf("reaching the host's proxy: %w", err)
	}
	return secure, nil
}

// tunnel connects to d through a proxy.
func (n *Network) tunnel(ctx context.Context, via *url.URL, d policy.Destination) (net.Conn, error) {
	conn, err := n.dialProxy(ctx, via)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	if isSOCKS(via) {
		err = askSOCKS(conn, via, d)
	} else {
		err = askCONNECT(conn, via, d)
	}
	if !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("the host's proxy: %w", err)
	}
	return conn, nil
}

func askCONNECT(conn net.Conn, via *url.URL, d policy.Destination) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: d.String()}, Host: d.String(), Header: http.Header{}}
	if via.User != nil {
		password, _ := via.User.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(via.User.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	reply, err := http.ReadResponse(bufio.NewReader(byteByByte{io.LimitReader(conn, maxProxyReplyBytes)}), request) //nolint:bodyclose // its body is the tunnel
	if err == nil && reply.StatusCode/100 != 2 {
		err = errors.New("it answered " + reply.Status)
	}
	return err
}

// byteByByte keeps a buffer from taking the first words of a server that speaks first.
type byteByByte struct{ io.Reader }

func (r byteByByte) Read(data []byte) (int, error) { return r.Reader.Read(data[:min(len(data), 1)]) }

func askSOCKS(conn net.Conn, via *url.URL, d policy.Destination) error {
	dialer, err := proxy.FromURL(via, dialled{conn})
	if err == nil {
		_, err = dialer.Dial("tcp", d.String())
	}
	return err
}

// dialled is a proxy.Dialer whose connection is already made.
type dialled struct{ conn net.Conn }

func (d dialled) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }
