//go:build linux

package egress

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"reflect"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/lab"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// exchange sends a request as it is written, and returns the reply.
func (w *world) exchange(conn net.Conn, request string) string {
	w.t.Helper()
	w.send(conn, request)
	return w.readReply(conn)
}

func (w *world) readReply(conn net.Conn) string {
	w.t.Helper()
	reply, err := http.ReadResponse(bufio.NewReader(byteByByte{conn}), nil)
	w.must(err)
	defer reply.Body.Close()
	text, err := httputil.DumpResponse(reply, true)
	w.must(err)
	return string(text)
}

// closing makes the gateway dial again for each request.
func closing() http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Connection", "close") }
}

func TestEveryRequestMustNameAnAllowedHost(t *testing.T) {
	w := newWorld(t, "a.test", "GET inspected.test/ok")
	plain, secure := w.HTTP("a.test", nil), w.HTTPS("inspected.test", nil)
	for host, conn := range map[string]net.Conn{"a.test": w.connect("a.test:80"), "inspected.test": w.connectTLS("inspected.test")} {
		good := "GET /ok HTTP/1.1\r\nHost: " + strings.ToUpper(host) + ".\r\n\r\n"
		wantIn(t, w.exchange(conn, good), "200 OK")
		for _, request := range []string{
			"GET /ok HTTP/1.1\r\nHost: b.test\r\n\r\n",
			"GET /ok HTTP/1.1\r\nHost: " + host + ":9999\r\n\r\n",
			"GET http://b.test/ok HTTP/1.1\r\nHost: " + host + "\r\n\r\n",
		} {
			wantIn(t, w.exchange(conn, request), "403", "Blocked by the Paddock sandbox")
		}
		wantIn(t, w.exchange(conn, good), "200 OK")
		wantIn(t, w.exchange(conn, "GET /ok HTTP/1.1\r\nHost: "+host+"\r\nHost: b.test\r\n\r\n"), "400")
	}
	wantIn(t, w.exchange(w.connect("a.test:80"), "CONNECT a.test:80 HTTP/1.1\r\nHost: a.test\r\n\r\n"), "403", "tunnel")
	if len(plain.Requests()) != 2 || len(secure.Requests()) != 2 {
		t.Errorf("the servers got %v and %v", plain.Requests(), secure.Requests())
	}
}

func TestNoRequestCanBeSmuggled(t *testing.T) {
	w := newWorld(t, "a.test")
	server := new(recorder)
	serveEach(w.Listen("a.test", 80), func(conn net.Conn) {
		for reader := bufio.NewReader(io.TeeReader(conn, server)); ; {
			request, err := http.ReadRequest(reader)
			if err != nil {
				return
			}
			_, _ = io.Copy(io.Discard, request.Body)
			fmt.Fprint(conn, "HTTP/1.1 204 No Content\r\n\r\n")
		}
	})
	const hidden = "GET / HTTP/1.1\r\nHost: b.test\r\n\r\n"
	for _, cover := range []string{
		"POST / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 37\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
		"GET / HTTP/1.1\r\nHost: a.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
		"GET / HTTP/1.1\r\nHost: a.test\r\nConnection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n\r\n",
	} {
		conn := w.connect("a.test:80")
		wantIn(t, w.exchange(conn, cover+hidden), "204")
		wantIn(t, w.readReply(conn), "403")
	}
	if got := server.String(); strings.Contains(got, "b.test") || strings.Contains(got, "h2c") || strings.Contains(got, "Length: 37") {
		t.Errorf("the server got %q", got)
	}
}

func TestNothingIsAddedOrLost(t *testing.T) {
	const target = "/a%2Fb//c;d?x=1;y=%zz&&"
	sent := http.Header{"X-Forwarded-For": {"1.2.3.4"}, "X-Twice": {"1", "2"}, "Te": {"trailers"}}
	answered := http.Header{"Set-Cookie": {"a=1", "b=2"}, "Content-Encoding": {"gzip"}}
	eachInspected(t, func(t *testing.T) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if !reflect.DeepEqual(r.Header, sent) || r.RequestURI != target || r.Host != "a.test" || r.Trailer.Get("Sum") != "in" {
				t.Errorf("the server got %s%s %v %v", r.Host, r.RequestURI, r.Header, r.Trailer)
			}
			for name, values := range answered {
				w.Header()[name] = values
			}
			w.Header()["Date"], w.Header()["Content-Type"] = nil, nil
			_, _ = w.Write(body)
			w.(http.Flusher).Flush()
			w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
		}
	}, func(t *testing.T, w *world, client *http.Client, url string) {
		request, _ := http.NewRequest(http.MethodPost, url+target, io.MultiReader(strings.NewReader("<html>")))
		request.Header, request.Trailer = sent.Clone(), http.Header{"Sum": {"in"}}
		request.Header.Set("User-Agent", "")
		reply, err := client.Do(request)
		w.must(err)
		defer reply.Body.Close()
		body, _ := io.ReadAll(reply.Body)
		if !reflect.DeepEqual(reply.Header, answered) || string(body) != "<html>" || reply.Trailer.Get("Grpc-Status") != "0" {
			t.Errorf("the guest got %v %q %v", reply.Header, body, reply.Trailer)
		}
	})
}

func echoing(*testing.T) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		for buffer := make([]byte, 1<<16); ; {
			n, err := r.Body.Read(buffer)
			_, _ = w.Write(buffer[:n])
			if w.(http.Flusher).Flush(); err != nil {
				return
			}
		}
	}
}

// Each piece must come back before the next is sent, so any buffering would hang.
func TestBodiesStreamBothWays(t *testing.T) {
	eachInspected(t, echoing, func(t *testing.T, w *world, client *http.Client, url string) {
		body, writer := io.Pipe()
		go fmt.Fprint(writer, "first")
		reply, err := client.Post(url, "text/event-stream", body)
		w.must(err)
		defer reply.Body.Close()
		w.expect(reply.Body, "first")
		for _, piece := range []string{"data: 1\n\n", strings.Repeat("large", 2<<20), "x"} {
			go fmt.Fprint(writer, piece)
			w.expect(reply.Body, piece)
		}
		w.setRules(api.Network{Allow: []string{"a.test"}, Deny: []string{"POST a.test"}})
		w.expectReset(reply.Body)
		writer.Close()
	})
}

type unreadable struct{ t *testing.T }

func (u unreadable) Read([]byte) (int, error) {
	u.t.Error("the body was asked for, though the server had refused it")
	return 0, io.EOF
}

func TestTheServerAnswersExpect(t *testing.T) {
	eachInspected(t, func(t *testing.T) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/full" {
				w.WriteHeader(http.StatusRequestEntityTooLarge)
			} else {
				echoing(t)(w, r)
			}
		}
	}, func(t *testing.T, w *world, client *http.Client, url string) {
		for path, body := range map[string]io.Reader{"/full": unreadable{t}, "/": strings.NewReader("body")} {
			if path == "/full" && strings.HasSuffix(t.Name(), "2") {
				continue // over HTTP/2, package http answers Expect before a handler can see it
			}
			request, _ := http.NewRequest(http.MethodPut, url+path, body)
			request.Header.Set("Expect", "100-continue")
			request.ContentLength = 4
			reply, err := client.Do(request)
			w.must(err)
			if got, _ := io.ReadAll(reply.Body); (path == "/") != (string(got) == "body") {
				t.Errorf("%s: %s %q", path, reply.Status, got)
			}
			reply.Body.Close()
		}
	})
}

func TestAReplyThatBreaksOffIsNotTakenForWhole(t *testing.T) {
	eachInspected(t, func(*testing.T) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, "half")
			w.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		}
	}, func(_ *testing.T, w *world, client *http.Client, url string) {
		if reply, err := client.Get(url); err == nil {
			defer reply.Body.Close()
			w.expectReset(reply.Body)
		}
	})
}

func TestUpgradesPassAndAreCut(t *testing.T) {
	w := newWorld(t, "GET a.test/socket")
	w.HTTPS("a.test", http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
		conn, buffered, _ := http.NewResponseController(rw).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.Copy(conn, buffered)
	}))
	conn := w.connectTLS("a.test")
	wantIn(t, w.exchange(conn, "GET /socket HTTP/1.1\r\nHost: a.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"), "101")
	for _, frame := range []string{"\x81\x02hi", "\x82\x03\x00\xff\x00"} {
		w.send(conn, frame)
		w.expect(conn, frame)
	}
	w.setRules(api.Network{Allow: []string{"GET a.test/other"}})
	w.expectReset(conn)
}

func TestAHalfClosedRequestGetsItsReply(t *testing.T) {
	w := newWorld(t, "a.test")
	w.HTTP("a.test", nil)
	conn := w.connect("a.test:80")
	w.send(conn, "GET / HTTP/1.0\r\n\r\n")
	w.must(closeWrite(conn))
	got, err := io.ReadAll(conn)
	w.must(err)
	wantIn(t, string(got), "200 OK", "hello from a.test")
}

func TestHTTP2WithoutTLS(t *testing.T) {
	w := newWorld(t, "GET a.test:50051/ok")
	server := &http.Server{Protocols: new(http.Protocols), Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})}
	server.Protocols.SetUnencryptedHTTP2(true)
	listener := w.Listen("a.test", 50051)
	go func() { _ = server.Serve(listener) }()
	for path, want := range map[string]int{"/ok": 200, "/other": 403} {
		reply, err := w.client(2).Get("http://a.test:50051" + path)
		w.must(err)
		if reply.Body.Close(); reply.StatusCode != want {
			t.Errorf("%s: %s", path, reply.Status)
		}
	}
}

func TestOnlyHostsWithRulesAreInspectedAndThoseAreVerified(t *testing.T) {
	w := newWorld(t, "plain.test", "GET good.test/x", "GET unknown.test/x", "GET misnamed.test/x")
	w.HTTPS("plain.test", nil)
	w.HTTPS("good.test", nil)
	for host, ca := range map[string]*lab.CA{"plain.test": w.CA, "good.test": w.ca} {
		if err := tls.Client(w.connect(host+":443"), &tls.Config{ServerName: host, RootCAs: ca.Pool}).Handshake(); err != nil {
			t.Errorf("%s: %v", host, err)
		}
	}
	wantIn(t, w.get("https://good.test/x"), "200")
	for host, certificate := range map[string]tls.Certificate{"unknown.test": w.ca.Issue("unknown.test"), "misnamed.test": w.CA.Issue("good.test")} {
		impostor := w.Serve(host, 443, &tls.Config{Certificates: []tls.Certificate{certificate}}, nil)
		if wantIn(t, w.get("https://"+host+"/x"), "502", "certificate"); len(impostor.Requests()) > 0 {
			t.Errorf("%s got a request", host)
		}
	}
}

// FuzzRequestTarget checks that what is judged is what the server reads.
func FuzzRequestTarget(f *testing.F) {
	for _, target := range []string{"/a%2Fb|c?d", "http://b.test//x", "*", "/\xff#y"} {
		f.Add(target, "a.test")
	}
	in := &inspector{flow: &flow{to: policy.To("a.test", 80)}}
	f.Fuzz(func(t *testing.T, target, host string) {
		request, err := http.ReadRequest(bufio.NewReader(strings.NewReader("GET " + target + " HTTP/1.1\r\nHost: " + host + "\r\n\r\n")))
		if err != nil || request.URL.Opaque != "" || hostOf(request, in.to) != in.to {
			return
		}
		var wire strings.Builder
		out := &http.Request{Method: http.MethodGet, URL: in.urlFor(request), Host: request.Host}
		if out.Write(&wire) != nil {
			return
		}
		read, err := http.ReadRequest(bufio.NewReader(strings.NewReader(wire.String())))
		if err == nil && (read.RequestURI != out.URL.RequestURI() || hostOf(read, in.to) != in.to) {
			t.Fatalf("judged %q, but sent %q", out.URL.RequestURI(), wire.String())
		}
	})
}
