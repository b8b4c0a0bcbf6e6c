//go:build linux

package egress

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"testing"
)

// scripted is a connection that reads a script and keeps what is written.
type scripted struct {
	net.Conn
	io.Reader
	written bytes.Buffer
}

func (c *scripted) Read(data []byte) (int, error)  { return c.Reader.Read(data) }
func (c *scripted) Write(data []byte) (int, error) { return c.written.Write(data) }

func helloFor(name string) []byte {
	conn := &scripted{Reader: new(bytes.Buffer)}
	_ = tls.Client(conn, &tls.Config{ServerName: name}).Handshake() // which fails once it has spoken
	return conn.written.Bytes()
}

// inRecords cuts a hello into records of that size.
func inRecords(hello []byte, size int) (records []byte) {
	for rest := hello[recordHeaderBytes:]; len(rest) > 0; {
		n := min(size, len(rest))
		records, rest = append(append(records, recordHandshake, 3, 1, byte(n>>8), byte(n)), rest[:n]...), rest[n:]
	}
	return records
}

var openings = map[string]protocol{
	"GET / HTTP/1.1\r\n":            plainHTTP,
	"\r\n\r\nget\t/  http/1.1":      plainHTTP,
	"GET http://other.test/\r\n":    plainHTTP,
	"PRI * HTTP/2.0\r\n":            plainHTTP,
	"\x16\x03\x01":                  tlsRecords,
	"\x16\x01\x00\x00\x10\x01":      tlsRecords,
	"\x15\x03\x03\x00\x02\x01":      tlsRecords,
	"\x00\x00\x00\x08\x04\xd2\x16/": postgresTLS,
	"\x00\x00\x00\x29\x00\x03":      opaque,
	"\x16\x01\x00\x00\x01\x00":      opaque, // MongoDB, by the chance of its length
	"SSH-2.0-OpenSSH_9 Debian\r\n":  opaque,
	"*1\r\n$4\r\nPING\r\n":          opaque,
	`{"url": "http://a"}`:           opaque,
	"GET key":                       undecided,
}

func TestSniffer(t *testing.T) {
	for opening, want := range openings {
		if got := new(sniffer).feed([]byte(opening)); got != want {
			t.Errorf("%q is %d, want %d", opening, got, want)
		}
	}
}

func FuzzSniffer(f *testing.F) {
	for opening := range openings {
		f.Add([]byte(opening + "\r\n\r\n"))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		whole, pieces := new(sniffer).feed(data), new(sniffer)
		for i := range data {
			pieces.feed(data[i : i+1])
		}
		if pieces.protocol != whole {
			t.Fatalf("%d at once, but %d in pieces", whole, pieces.protocol)
		}
		if _, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(data))); err == nil && whole != plainHTTP {
			t.Fatalf("a request was taken for %d", whole)
		}
	})
}

// FuzzHello checks that whatever name a real server would read, the gateway reads too, or refuses.
func FuzzHello(f *testing.F) {
	f.Add(helloFor("a.test"))
	f.Add(inRecords(helloFor("a.test"), 200))
	f.Add(append([]byte{recordAlert, 3, 1, 0, 2, 1, 112}, helloFor("a.test")...))
	f.Fuzz(func(t *testing.T, data []byte) {
		ours, err := readServerName(bytes.NewReader(data))
		_ = tls.Server(&scripted{Reader: bytes.NewReader(data)}, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			if kind := new(sniffer).feed(data); kind != tlsRecords || err == nil && ours != hello.ServerName {
				t.Errorf("a server reads %q; the gateway reads %q in protocol %d", hello.ServerName, ours, kind)
			}
			return nil, errors.New("enough")
		}}).Handshake()
	})
}
