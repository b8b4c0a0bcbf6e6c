//go:build linux

package e2e

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

// echoServers echo on each kind of address, and say "bye" when the caller has finished.
const echoServers = `
import socket, threading
def echo(c):
    while data := c.recv(1 << 16):
        c.sendall(data)
    c.sendall(b"bye")
    c.close()
def serve(s):
    while True:
        threading.Thread(target=echo, args=(s.accept()[0],)).start()
for s in [socket.create_server(("127.0.0.1", 7001)), socket.create_server(("0.0.0.0", 7002)),
          socket.create_server(("::1", 7003), family=socket.AF_INET6)]:
    threading.Thread(target=serve, args=(s,)).start()
print("ready", flush=True)
`

func startEchoServers(t *testing.T, e *Env, ref string) {
	e.Must("exec", "--detach", ref, "--", "python3", "-c", echoServers)
	WaitFor(t, "the servers", func() bool { return e.Must("logs", ref) == "ready\n" })
}

// forwardPorts starts `paddock port`, and returns the addresses that it listens on.
func forwardPorts(t *testing.T, e *Env, args ...string) (_ *Process, addresses []string) {
	p := e.Command(append([]string{"port", "--json"}, args...)...).Start()
	p.Expect("]")
	var forwards []struct{ Address string }
	e.must(json.Unmarshal([]byte(p.Stdout()), &forwards))
	for _, f := range forwards {
		if host, _, _ := net.SplitHostPort(f.Address); host != "127.0.0.1" {
			t.Fatalf("listening on %s", f.Address)
		}
		addresses = append(addresses, f.Address)
	}
	return p, addresses
}

func dialLocal(t *testing.T, e *Env, address string) *net.TCPConn {
	conn, err := net.Dial("tcp", address)
	e.must(err)
	t.Cleanup(func() { conn.Close() })
	e.must(conn.SetDeadline(time.Now().Add(patience)))
	return conn.(*net.TCPConn)
}

func wantEcho(t *testing.T, conn net.Conn) {
	t.Helper()
	_, err := io.WriteString(conn, "ping\n")
	if line, readErr := bufio.NewReader(conn).ReadString('\n'); line != "ping\n" {
		t.Fatalf("got %q, %v, %v", line, err, readErr)
	}
}

func wantReset(t *testing.T, conn net.Conn) {
	t.Helper()
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
		t.Fatalf("want a reset, got %v", err)
	}
}

func TestPort(t *testing.T) {
	e := NewOrdinary(t)
	id := e.Create()
	startEchoServers(t, e, id)
	p, addresses := forwardPorts(t, e, id, "0:7001", "0:7002", "0:7003", "0:7004")
	sent := seededBytes(8 << 20)
	for _, address := range addresses[:3] {
		conn := dialLocal(t, e, address)
		wantEcho(t, conn)
		go func() {
			_, _ = conn.Write(sent)
			_ = conn.CloseWrite()
		}()
		if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, append(sent[:len(sent):len(sent)], "bye"...)) {
			t.Fatalf("%s: got %d bytes, %v", address, len(got), err)
		}
	}
	wantReset(t, dialLocal(t, e, addresses[3]))
	p.Expect("nothing listens on port 7004")

	_, taken, _ := net.SplitHostPort(addresses[0])
	e.Run("port", id, taken+":80").WantStatus(1).WantInStderr("in use", "0:80")
	e.Run("port", id, "70000").WantStatus(2).WantInStderr("65535")
	e.Run("port", id, "0:1023").WantStatus(2).WantInStderr("agent")
	c := e.Client()
	if _, err := c.Dial(t.Context(), id, 1023); !api.IsKind(err, api.Denied) {
		t.Errorf("the agent's port: %v", err)
	}
	direct, err := c.Dial(t.Context(), id, 7001)
	e.must(err)
	defer direct.Close()
	e.must(direct.SetReadDeadline(time.Now()))
	if _, err := direct.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a read past its deadline: %v", err)
	}
	e.must(direct.SetReadDeadline(time.Now().Add(patience)))
	wantEcho(t, direct)

	// A cut is never taken for the end of an answer, and the next connection works.
	cut := dialLocal(t, e, addresses[0])
	wantEcho(t, cut)
	crashDaemon(t, e)
	wantReset(t, cut)
	wantEcho(t, dialLocal(t, e, addresses[0]))

	e.Must("rm", id)
	if conn, err := net.Dial("tcp", addresses[0]); err == nil {
		conn.Close()
	}
	p.Wait().WantStatus(1).WantInStderr("has been removed")
}

func TestPortWakesASandboxAndKeepsItAwake(t *testing.T) {
	e := New(t)
	id := e.Create("--idle", "400ms")
	startEchoServers(t, e, id)
	_, addresses := forwardPorts(t, e, id, "0:7001")
	isPaused := func(ref string) func() bool { return func() bool { return e.Inspect(ref).State == api.Paused } }
	WaitFor(t, "the idle pause", isPaused(id))
	conn := dialLocal(t, e, addresses[0])
	wantEcho(t, conn)

	// A sandbox that began later and has no connection shows that the idle time has passed.
	WaitFor(t, "the control's pause", isPaused(e.Create("--idle", "800ms")))
	if state := e.Inspect(id).State; state != api.Running {
		t.Fatalf("with a connection open, it is %s", state)
	}
	e.Must("pause", id)
	wantReset(t, conn)

	conn = dialLocal(t, e, addresses[0])
	wantEcho(t, conn)
	conn.Close()
	WaitFor(t, "the idle pause after the last connection", isPaused(id))
}
