//go:build linux

package edge

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"
)

const patience = time.Minute

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func listen(t *testing.T, change func(*Bounds), handler http.HandlerFunc) *Listener {
	t.Helper()
	bounds := DefaultBounds
	change(&bounds)
	l := must(Listen(t.Context(), "127.0.0.1:0", nil, bounds))
	t.Cleanup(l.Close)
	if handler != nil {
		l.Open(handler, func(context.Context) error { return nil })
	}
	return l
}

func send(t *testing.T, l *Listener, text string) net.Conn {
	t.Helper()
	conn := must(new(net.Dialer).DialContext(t.Context(), "tcp", l.Addr().String()))
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	_, _ = io.WriteString(conn, text) // the server may have hung up
	return conn
}

func get(path string) string { return "GET " + path + " HTTP/1.1\r\nHost: x\r\n\r\n" }

// status is 0 if the server hung up.
func status(t *testing.T, conn net.Conn) int {
	t.Helper()
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the server kept the connection, and did not answer")
	}
	if err != nil {
		return 0
	}
	defer reply.Body.Close()
	return reply.StatusCode
}

func usual(*Bounds) {}

func nothing(http.ResponseWriter, *http.Request) {}

func TestHeadersAndConnectionsAreBounded(t *testing.T) {
	l := listen(t, func(b *Bounds) { b.Connections = 2 }, nothing)
	for _, want := range []int{200, 200, 0} {
		if got := status(t, send(t, l, get("/"))); got != want {
			t.Errorf("with %d connections open: status %d, want %d", l.Connections(), got, want)
		}
	}
	if got := status(t, send(t, listen(t, usual, nothing), get("/"+strings.Repeat("a", 80<<10)))); got != 431 {
		t.Errorf("long headers: status %d", got)
	}
	hasty := listen(t, func(b *Bounds) { b.HeaderTime = 50 * time.Millisecond }, nothing)
	if got := status(t, send(t, hasty, "GET / HTTP/1.1\r\nHost: x\r\n")); got != 0 {
		t.Errorf("unfinished headers: status %d", got)
	}
}

func TestASlowBodyIsCutAndALongReplyIsNot(t *testing.T) {
	const brief = 300 * time.Millisecond
	l := listen(t, func(b *Bounds) { b.BodyTime = brief }, func(w http.ResponseWriter, r *http.Request) {
		if _, err := io.Copy(io.Discard, r.Body); err != nil {
			w.WriteHeader(http.StatusRequestTimeout)
			return
		}
		select {
		case <-r.Context().Done():
			w.WriteHeader(http.StatusGone)
		case <-time.After(2 * brief):
		}
	})
	const head = "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: "
	if got := status(t, send(t, l, head+"2\r\n\r\nhi")); got != 200 {
		t.Errorf("a whole body: status %d", got)
	}
	refusing := listen(t, func(b *Bounds) { b.BodyTime = brief }, nothing)
	status(t, send(t, refusing, head+"100\r\nE2b-Sandbox-Id: x\r\n\r\n")) // fails if an unread body holds the connection
	drip := send(t, l, head+"100\r\n\r\n")
	go func() {
		for range 100 {
			if _, err := drip.Write([]byte{'x'}); err == nil {
				time.Sleep(brief / 6)
			}
		}
	}()
	if got := status(t, drip); got == 200 {
		t.Error("a dripping body was waited for")
	}
}

func TestAClientThatDoesNotReadIsDropped(t *testing.T) {
	failed := make(chan error, 1)
	l := listen(t, func(b *Bounds) { b.WriteStall = 200 * time.Millisecond }, func(w http.ResponseWriter, _ *http.Request) {
		var err error
		for sent, chunk := 0, make([]byte, 1<<20); err == nil && sent < 256; sent++ {
			_, err = w.Write(chunk)
		}
		failed <- err
	})
	reply := must(http.ReadResponse(bufio.NewReader(send(t, l, get("/"))), nil))
	defer reply.Body.Close()
	select {
	case err := <-failed:
		if err == nil {
			t.Error("all was sent")
		}
	case <-time.After(patience):
		t.Error("the handler is still held")
	}
}

func TestHealthReadinessAndAGracefulStop(t *testing.T) {
	l := listen(t, func(b *Bounds) { b.DrainTime = patience }, nil)
	if live, ready := status(t, send(t, l, get("/healthz"))), status(t, send(t, l, get("/readyz"))); live != 200 || ready != 503 {
		t.Errorf("while starting: live %d, ready %d", live, ready)
	}
	early := send(t, l, get("/"))
	entered, finish := make(chan struct{}), make(chan struct{})
	l.Open(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { close(entered); <-finish }), func(context.Context) error { return nil })
	if ready := status(t, send(t, l, get("/readyz"))); ready != 200 {
		t.Errorf("once open: ready %d", ready)
	}
	<-entered
	go l.Drain(t.Context())
	if err := <-l.Failed(); !errors.Is(err, http.ErrServerClosed) {
		t.Errorf("it stopped accepting with %v", err)
	}
	close(finish)
	if got := status(t, early); got != 200 {
		t.Errorf("a request from before the start, in progress at the stop: status %d", got)
	}
}
