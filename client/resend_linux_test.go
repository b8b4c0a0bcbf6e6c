package client

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/unixsock"
)

// createPastADeath calls Create on a server whose first connection goes to dying.
func createPastADeath(t *testing.T, dying func(net.Conn)) error {
	home := t.TempDir()
	listener, err := unixsock.Listen("unix", filepath.Join(home, "daemon.sock"))
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			dying(conn)
			conn.Close()
		}
		// The request's own JSON will do for a sandbox's.
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }))
	}()
	c, err := New(WithHome(home), WithoutStart())
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	_, err = c.Create(t.Context(), api.CreateRequest{Name: "dev"})
	return err
}

func TestOnlyARequestThatWasNotReadIsSentAgain(t *testing.T) {
	if err := createPastADeath(t, func(conn net.Conn) { _, _ = conn.Read(make([]byte, 1)) }); err != nil {
		t.Errorf("an unread request failed: %v", err)
	}
	err := createPastADeath(t, func(conn net.Conn) {
		if request, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
			_, _ = io.Copy(io.Discard, request.Body)
		}
	})
	if !api.IsKind(err, api.Unavailable) {
		t.Errorf("a request that may have been carried out gave %v", err)
	}
}
