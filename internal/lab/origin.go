//go:build linux

package lab

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"sync"
)

// maxRecordedBody is how much of a request's body an Origin keeps.
const maxRecordedBody = 1 << 20

// Request is one that reached an Origin.
type Request struct {
	Method, Host, Proto string
	URI                 string // as sent: the path and the query
	Header              http.Header
	// Body is the start of what the handler has read so far.
	Body []byte
}

// Origin is a web server that records what reaches it.
type Origin struct {
	handler http.Handler

	mu          sync.Mutex
	connections int
	requests    []Request
}

// HTTP serves host on port 80. A nil handler answers "hello from HOST\n".
func (l *Lab) HTTP(host string, handler http.Handler) *Origin {
	l.t.Helper()
	return l.Serve(host, 80, nil, handler)
}

// HTTPS serves host on port 443, in HTTP/1.1 and HTTP/2, with a certificate from the lab's CA.
func (l *Lab) HTTPS(host string, handler http.Handler) *Origin {
	l.t.Helper()
	return l.Serve(host, 443, l.TLS(host), handler)
}

// TLS returns a server's configuration for these names and addresses.
func (l *Lab) TLS(hosts ...string) *tls.Config {
	l.t.Helper()
	return &tls.Config{Certificates: []tls.Certificate{l.CA.Issue(hosts...)}, NextProtos: []string{"h2", "http/1.1"}}
}

// Serve serves host on any port, with TLS unless config is nil.
func (l *Lab) Serve(host string, port int, config *tls.Config, handler http.Handler) *Origin {
	l.t.Helper()
	if handler == nil {
		handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			fmt.Fprintf(w, "hello from %s\n", host)
		})
	}
	o := &Origin{handler: handler}
	listener := l.Listen(host, port)
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	server := &http.Server{Handler: http.HandlerFunc(o.serve), ConnState: o.count, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = server.Serve(listener) }()
	l.onClose(func() { server.Close() })
	return o
}

// Requests returns those that have arrived so far.
func (o *Origin) Requests() []Request {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.requests)
}

// Connections is how many have been accepted so far, with or without a request.
func (o *Origin) Connections() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.connections
}

func (o *Origin) count(_ net.Conn, state http.ConnState) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if state == http.StateNew {
		o.connections++
	}
}

func (o *Origin) serve(w http.ResponseWriter, r *http.Request) {
	o.mu.Lock()
	body := &recordedBody{ReadCloser: r.Body, origin: o, index: len(o.requests)}
	o.requests = append(o.requests, Request{Method: r.Method, Host: r.Host, Proto: r.Proto, URI: r.RequestURI, Header: r.Header.Clone()})
	o.mu.Unlock()
	recorded := *r
	recorded.Body = body
	o.handler.ServeHTTP(w, &recorded)
}

type recordedBody struct {
	io.ReadCloser
	origin *Origin
	index  int
}

func (b *recordedBody) Read(data []byte) (int, error) {
	n, err := b.ReadCloser.Read(data)
	b.origin.mu.Lock()
	defer b.origin.mu.Unlock()
	kept := &b.origin.requests[b.index].Body
	*kept = append(*kept, data[:min(n, maxRecordedBody-len(*kept))]...)
	return n, err
}
