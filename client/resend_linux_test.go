package client

import (
	"bufio"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/unixsock"
)

func readOneByte(conn net.Conn) { _, _ = conn.Read(make([]byte, 1)) }

func readRequest(conn net.Conn) {
	if request, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
		_, _ = io.Copy(io.Discard, request.Body)
	}
}

// pastADeath returns the client of a server whose first connection goes to dying, and the others to next.
func pastADeath(t *testing.T, dying func(net.Conn), next http.HandlerFunc) *Client {
	home := t.TempDir()
	listener, err := unixsock.Listen("unix", filepath.Join(home, "daemon.sock"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		if conn, err := listener.Accept(); err == nil {
			dying(conn)
			conn.Close()
		}
		_ = http.Serve(listener, next)
	}()
	c, err := New(WithHome(home), WithoutStart())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func TestOnlyARequestThatWasNotReadIsSentAgain(t *testing.T) {
	create := func(dying func(net.Conn)) error {
		// The request's own JSON will do for a sandbox's.
		c := pastADeath(t, dying, func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })
		_, err := c.Create(t.Context(), api.CreateRequest{Name: "dev"})
		return err
	}
	if err := create(readOneByte); err != nil {
		t.Errorf("an unread request failed: %v", err)
	}
	if err := create(readRequest); !api.IsKind(err, api.Unavailable) {
		t.Errorf("a request that may have been carried out gave %v", err)
	}
}

func TestACommandIsOfferedToTheNextDaemon(t *testing.T) {
	for wantQuery, dying := range map[string]func(net.Conn){"": readOneByte, "start=false": readRequest} {
		c := pastADeath(t, dying, func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusNotFound)
			_ = json.NewEncoder(w).Encode(api.Errorf(api.NotFound, "asked with ?%s", r.URL.RawQuery))
		})
		_, err := c.Exec(t.Context(), "dev", api.Command{}, Streams{})
		if want := "asked with ?" + wantQuery; err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
