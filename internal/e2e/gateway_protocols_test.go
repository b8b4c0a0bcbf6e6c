//go:build linux

package e2e

import (
	"crypto/ed25519"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/net/websocket"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/lab"
)

// serveGitOverSSH lets anyone fetch from and push to one repository.
func serveGitOverSSH(e *Env, listener net.Listener, repository string) {
	_, key, _ := ed25519.GenerateKey(nil)
	signer, err := ssh.NewSignerFromKey(key)
	e.must(err)
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(signer)
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			_, offers, requests, err := ssh.NewServerConn(conn, config)
			if err != nil {
				return
			}
			go ssh.DiscardRequests(requests)
			for offer := range offers {
				serveGitSession(e, offer, repository)
			}
		}()
	}
}

func serveGitSession(e *Env, offer ssh.NewChannel, repository string) {
	channel, requests, err := offer.Accept()
	if err != nil {
		return
	}
	defer channel.Close()
	for request := range requests {
		if _ = request.Reply(request.Type == "exec", nil); request.Type != "exec" {
			continue
		}
		service := "upload-pack"
		if strings.Contains(string(request.Payload), "receive-pack") {
			service = "receive-pack"
		}
		command := e.HostCommand("git", service, repository)
		command.Stdout = channel
		git := command.Start()
		go func() { _, _ = io.Copy(git.Stdin, channel); git.Stdin.Close() }()
		_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(git.Wait().Status)}))
		return
	}
}

func TestGitOverSSH(t *testing.T) { eachLink(t, gitOverSSH) }

func gitOverSSH(t *testing.T, e *Env) {
	listener := e.Lab().Listen("git.example.com", 22)
	e.Shell("git init -q --bare ../origin.git; git clone -q ../origin.git ../first; cd ../first; git commit -q --allow-empty -m first; git push -q")
	go serveGitOverSSH(e, listener, filepath.Join(e.Root, "origin.git"))
	id := e.Create("--allow", "git.example.com:22", "-e", "GIT_SSH_COMMAND=ssh -o StrictHostKeyChecking=accept-new")
	guestShell(e, id, `set -e; git clone -q git@git.example.com:origin.git; cd origin
		git -c user.name=A -c user.email=a@example.invalid commit -q --allow-empty -m second; git push -q`).WantStatus(0)
	if log := e.Shell("git -C ../origin.git log --format=%s"); log != "second\nfirst\n" {
		t.Errorf("the server has %q", log)
	}
	awaitNetEvent(t, e, id, "the connection", func(event api.NetEvent) bool { return event.Port == 22 && event.BytesSent > 0 })
}

func TestPostgreSQL(t *testing.T) {
	e := NewOrdinary(t)
	l := e.Lab()
	servers, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if len(servers) == 0 {
		t.Fatal("PostgreSQL is missing: run `make test-deps`")
	}
	// The server wants its user to have an account, which the lab's mounts can give it.
	e.WriteFile("passwd", fmt.Sprintf("db:x:%d:%d::/:/bin/sh\n", e.UID, e.GID))
	server := e.HostCommand("unshare", "--map-root-user", "--mount", "sh", "-ec", fmt.Sprintf(`
		mount --bind passwd /etc/passwd
		exec unshare --map-user %d --map-group %d sh -ec '
			%[3]s/initdb --no-sync -A trust -D data >/dev/null
			echo "host all all all trust" >data/pg_hba.conf
			openssl req -x509 -newkey ed25519 -nodes -subj /CN=db -keyout data/server.key -out data/server.crt
			exec %[3]s/postgres -D data -k "" -c ssl=on -c fsync=off -c shared_buffers=1MB -h %[4]s'`,
		e.UID, e.GID, filepath.Dir(servers[0]), l.Addr("db.example.com"))).Start()
	server.Expect("ready to accept connections")
	defer func() { server.Signal(syscall.SIGINT); server.Wait() }()
	other := l.Serve("db.example.com", 5433, nil, nil)

	id := e.Create("--allow", "db.example.com:5432")
	const query = "psql 'host=db.example.com user=db dbname=postgres %s' -Atc 'select 6 * 7'"
	guestShell(e, id, fmt.Sprintf(query, "sslmode=require")).WantStdout("42\n")
	guestShell(e, id, fmt.Sprintf(query, "sslmode=disable")).WantStdout("42\n")
	guestShell(e, id, fmt.Sprintf(query, "port=5433")).WantStatus(2)
	awaitNetEvent(t, e, id, "the refusal", func(event api.NetEvent) bool {
		return event.Port == 5433 && event.Verdict == api.NetDeny && strings.Contains(event.Reason, "no rule")
	})
	if other.Connections() > 0 {
		t.Error("the unlisted port was reached")
	}
}

const echoFrames = `
import asyncio, websockets
async def main():
    async with websockets.connect("wss://live.example.com/socket") as socket:
        for frame in "text ✓", bytes(range(256)) * 1000:
            await socket.send(frame)
            print(await socket.recv() == frame)
asyncio.run(main())`

// frames keeps a frame's type with its data.
var frames = websocket.Codec{
	Marshal:   func(v any) ([]byte, byte, error) { return v.([]byte)[1:], v.([]byte)[0], nil },
	Unmarshal: func(data []byte, kind byte, v any) error { *v.(*[]byte) = append([]byte{kind}, data...); return nil },
}

func liveOrigin(t *testing.T, l *lab.Lab) chan<- string {
	events, routes := make(chan string, 1), http.NewServeMux()
	routes.HandleFunc("/events", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for {
			select {
			case event := <-events:
				fmt.Fprintf(w, "data: %s\n\n", event)
				w.(http.Flusher).Flush()
			case <-r.Context().Done():
				return
			case <-t.Context().Done():
				return
			}
		}
	})
	routes.Handle("/socket", websocket.Server{Handler: func(socket *websocket.Conn) {
		for frame := []byte{}; frames.Receive(socket, &frame) == nil && frames.Send(socket, frame) == nil; {
		}
	}})
	l.HTTPS("live.example.com", routes)
	return events
}

func TestStreamsPassAndAreCutLive(t *testing.T) {
	eachLink(t, func(t *testing.T, e *Env) {
		events := liveOrigin(t, e.Lab())
		id := e.Create("--allow", "GET live.example.com")
		e.Run("exec", id, "--", "python3", "-c", echoFrames).WantStdout("True\nTrue\n")
		reader := e.Command("exec", id, "--", "curl", "-sSN", "https://live.example.com/events").Start()
		for _, event := range []string{"one", "two", "three"} {
			events <- event
			reader.Expect(event)
		}
		e.Must("net", "deny", id, "live.example.com/events")
		reader.Wait().WantInStderr("reset")

		// QUIC falls back only if it hears of the refusal.
		guestShell(e, id, "exec 3<>/dev/udp/live.example.com/443; echo >&3; cat <&3").WantInStderr("Connection refused")
	})
}

// holdConnection uses a connection and an address before and after it is told to go on.
const holdConnection = `
import os, socket, time
address = socket.gethostbyname("a.example.com")
def get(conn):
    conn.sendall(b"GET / HTTP/1.1\r\nHost: a.example.com\r\n\r\n")
    return conn.recv(9999).split()[1].decode()
held = socket.create_connection((address, 80))
with open("/tmp/report", "w", 1) as report:
    print(get(held), file=report)
    while not os.path.exists("/tmp/go"):
        time.sleep(0.02)
    try:
        get(held)
    except ConnectionError:
        print("reset", get(socket.create_connection((address, 80))), file=report)`

func TestRestoredGuestsKeepAddressesAndLoseConnections(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		e.Lab().HTTP("a.example.com", nil)
		id := e.Create("--allow", "a.example.com")
		e.Must("exec", "--detach", id, "--", "python3", "-c", holdConnection)
		guestShell(e, id, "until [ -s /tmp/report ]; do sleep 0.02; done").WantStatus(0)
		fork := strings.TrimSpace(e.Must("fork", id))
		e.Must("pause", id)
		e.Must("daemon", "stop")
		for _, each := range []string{id, fork} {
			guestShell(e, each, "touch /tmp/go; while pgrep python3 >/dev/null; do sleep 0.02; done; cat /tmp/report").WantStdout("200\nreset 200\n")
		}
	})
}

func TestHostSettingsReachTheGateway(t *testing.T) {
	eachLink(t, func(t *testing.T, e *Env) {
		l := e.Lab()
		listed, unlisted := lab.Private.Addr().Next(), lab.Private.Addr().Next().Next()
		l.Point("listed.example.com", listed)
		l.Point("unlisted.example.com", unlisted)
		l.Point("own.example.com", lab.HostAddr)
		l.HTTP("listed.example.com", nil)
		l.Serve("127.0.0.1", 11434, nil, nil)
		closed := []*lab.Origin{l.HTTP("unlisted.example.com", nil), l.HTTP("own.example.com", nil), l.HTTP("127.0.0.1", nil)}
		proxy := l.Serve("proxy.example.com", 3128, nil, nil)
		e.Environ = append(e.Environ, "PADDOCK_ALLOW_PRIVATE="+listed.String(), "http_proxy=proxy.example.com:3128", "no_proxy=example.com")
		id := e.Create("--allow", "*", "--allow", "far.example.org:8123", "--allow", api.HostName+":11434")

		guestShell(e, id, "curl -fsS http://listed.example.com http://"+api.HostName+":11434 http://far.example.org:8123/x").
			WantStdout("hello from listed.example.com\nhello from 127.0.0.1\nhello from proxy.example.com\n")
		for _, host := range []string{"unlisted.example.com", "own.example.com", api.HostName, unlisted.String(), "198.18.0.1"} {
			guestShell(e, id, "curl -sS http://"+host).WantInStdout("Blocked by the Paddock sandbox")
		}
		for _, origin := range closed {
			if origin.Connections() > 0 {
				t.Errorf("a closed address got %v", origin.Requests())
			}
		}
		if got := proxy.Requests(); len(got) != 1 || got[0].URI != "http://far.example.org:8123/x" {
			t.Errorf("the proxy got %v", got)
		}
	})
}
