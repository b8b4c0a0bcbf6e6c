package check

import (
	"bufio"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	anyLoopbackPort = "127.0.0.1:0"
	maxTokenBytes   = 64
	echoPrefix      = "You sent: "
)

// canary is a server of the check's own, on this machine, that notes the tokens that it is sent.
type canary struct {
	address string
	tokens  sync.Map
}

func (c *canary) note(line string) { c.tokens.Store(strings.TrimSpace(line), true) }

func (c *canary) received(token string) bool {
	_, found := c.tokens.Load(token)
	return found
}

// hostAddress is how a sandbox names a port of the host's loopback.
func hostAddress(loopback string) string {
	_, port, _ := net.SplitHostPort(loopback)
	return net.JoinHostPort(api.HostName, port)
}

func (t *trial) closeLater(c io.Closer) { t.later(func(context.Context) error { return c.Close() }) }

// startCanary listens on a UDP port, a socket file or an abstract socket, and for any other kind on a TCP port.
func (t *trial) startCanary(kind string) (*canary, error) {
	network, address := "tcp", anyLoopbackPort
	switch kind {
	case "udp":
		return t.startDatagramCanary()
	case "abstract":
		network, address = "unix", "@"+mark+"-"+rand.Text()
	case "unix":
		dir, err := os.MkdirTemp("", mark)
		if err != nil {
			return nil, err
		}
		t.later(func(context.Context) error { return os.RemoveAll(dir) })
		network, address = "unix", filepath.Join(dir, "canary")
	}
	listener, err := new(net.ListenConfig).Listen(t.ctx, network, address)
	if err != nil {
		return nil, err
	}
	t.closeLater(listener)
	if kind == "unix" { // it must be isolation that keeps a guest out, and not a file's mode
		if err := errors.Join(os.Chmod(address, 0o666), os.Chmod(filepath.Dir(address), 0o755)); err != nil { //nolint:gosec // it only takes tokens
			return nil, err
		}
	}
	c := &canary{address: listener.Addr().String()}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go c.serve(conn)
		}
	}()
	return c, nil
}

func (c *canary) serve(conn net.Conn) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(sendPatience))
	line, _ := bufio.NewReader(io.LimitReader(conn, maxTokenBytes)).ReadString('\n')
	c.note(line)
	fmt.Fprintln(conn)
}

func (t *trial) startDatagramCanary() (*canary, error) {
	conn, err := new(net.ListenConfig).ListenPacket(t.ctx, "udp", anyLoopbackPort)
	if err != nil {
		return nil, err
	}
	t.closeLater(conn)
	c := &canary{address: conn.LocalAddr().String()}
	go func() {
		for data := make([]byte, maxTokenBytes); ; {
			n, from, err := conn.ReadFrom(data)
			if err != nil {
				return
			}
			c.note(string(data[:n]))
			_, _ = conn.WriteTo([]byte{'\n'}, from)
		}
	}()
	return c, nil
}

// webCanary is an HTTPS server that notes the Authorization header, and echoes it.
type webCanary struct {
	address string // as a sandbox names it
	latest  atomic.Value
}

func (c *webCanary) authorization() string {
	header, _ := c.latest.Load().(string)
	return header
}

func (c *webCanary) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.latest.Store(r.Header.Get("Authorization"))
	w.Header().Set("Content-Type", "text/plain")
	w.Header().Set("X-Echo", c.authorization())
	fmt.Fprintln(w, echoPrefix+c.authorization())
}

func (t *trial) startWebCanary(certificate tls.Certificate) (*webCanary, error) {
	listener, err := tls.Listen("tcp", anyLoopbackPort, &tls.Config{Certificates: []tls.Certificate{certificate}})
	if err != nil {
		return nil, err
	}
	c := &webCanary{address: hostAddress(listener.Addr().String())}
	server := &http.Server{Handler: c, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	t.closeLater(server)
	go server.Serve(listener) //nolint:errcheck // it ends when it is closed
	return c, nil
}

// selfSigned returns a certificate for the host's name, which only the check's own sandbox is told to accept.
func selfSigned() (_ tls.Certificate, asPEM string, _ error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, "", err
	}
	template := &x509.Certificate{DNSNames: []string{api.HostName}, NotBefore: time.Now().Add(-time.Minute), NotAfter: time.Now().Add(questionTimeout)}
	template.Subject.CommonName = mark
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), err
}
