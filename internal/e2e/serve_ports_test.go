//go:build linux

package e2e

import (
	"bufio"
	"encoding/json"
	"io"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image/imagetest"
)

// guestServer answers with the request's head. It echoes after an upgrade, and /stream waits for /tmp/go half way.
const guestServer = `#!/bin/sh
head=$(while read -r line && [ ${#line} -gt 1 ]; do echo "$line"; done)
case $head in
*websocket*) printf 'HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n'; exec cat ;;
*/stream*) printf 'HTTP/1.1 200 OK\r\n\r\nfirst\n'; until [ -e /tmp/go ]; do sleep 0.05; done; echo last ;;
*/nonsense*) echo nonsense ;;
*) printf 'HTTP/1.1 200 OK\r\n\r\n%s\n' "$head" ;;
esac
`

type webSandbox struct{ SandboxID, EnvdAccessToken, TrafficAccessToken, Domain string }

func (w webSandbox) url(port string) string {
	return "http://" + port + "-" + w.SandboxID + "." + w.Domain
}

func (s *Server) webSandbox(options string) (w webSandbox) {
	e := s.env
	e.t.Helper()
	status, reply := s.Call("POST", "/v2/sandboxes", `{"templateID":"base","timeout":900,`+options+`}`, "X-API-Key", s.Key)
	if err := json.Unmarshal([]byte(reply), &w); err != nil || status != 201 {
		e.t.Fatalf("creating a sandbox: %d %s", status, reply)
	}
	e.Must("exec", "--detach", w.SandboxID, "--", "nc", "-ll", "-p", "8000", "-e", "/server")
	e.Must("exec", "--detach", w.SandboxID, "--", "httpd", "-f", "-p", "127.0.0.1:8001", "-h", "/www")
	for _, port := range []string{"8000", "8001"} {
		WaitFor(e.t, "the guest's server", func() bool {
			status, _ := s.Call("GET", w.url(port), "", "E2B-Traffic-Access-Token", w.TrafficAccessToken)
			return status == 200
		})
	}
	return w
}

func TestPortURLs(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		e.Lab()
		e.importImage("base", v1.Config{}, append(imagetest.Busybox(t),
			imagetest.File("server", guestServer).With(0o755, 0), imagetest.File("www/index.html", "on loopback")))
		s := e.Serve()
		open := s.webSandbox(`"autoPause":true,"autoResume":{"enabled":true}`)
		e.HostCommand("/usr/bin/curl", "-fsS", open.url("8001")).Run().WantStatus(0).WantStdout("on loopback") // with no DNS
		s.want(502, "port is not open", "GET", open.url("8002"))
		s.want(502, "port is not open", "GET", open.url("1023"))
		s.want(502, "no valid answer", "GET", open.url("8000")+"/nonsense")
		checkOriginsAreApart(t, s, open)
		checkStreams(t, s, open)

		s.want(204, "", "POST", "/sandboxes/"+open.SandboxID+"/pause", "X-API-Key", s.Key)
		s.want(200, "on loopback", "GET", open.url("8001"))

		private := s.webSandbox(`"network":{"allowPublicTraffic":false,"maskRequestHost":"inner:${PORT}"}`)
		token := []string{"E2B-Traffic-Access-Token", private.TrafficAccessToken}
		s.want(403, "token", "GET", private.url("8000"))
		s.want(403, "token", "GET", private.url("8000"), token[0], private.EnvdAccessToken)
		if seen := s.want(200, "Host: inner:8000", "GET", private.url("8000"), token...); strings.Contains(seen, token[1]) {
			t.Errorf("the guest saw its traffic token:\n%s", seen)
		}
		s.want(204, "", "POST", "/sandboxes/"+private.SandboxID+"/pause", "X-API-Key", s.Key)
		s.want(502, "was not found", "GET", private.url("8000"), token...)
		if state := e.Inspect(private.SandboxID).State; state != api.Paused {
			t.Errorf("without auto-resume, a request left it %s", state)
		}
		e.Run("audit", "--team", "default").WantStatus(0).WantInStdout(open.SandboxID + "\n")
	})
}

func checkOriginsAreApart(t *testing.T, s *Server, w webSandbox) {
	t.Helper()
	for _, path := range []string{"/v2/sandboxes?a;b", "/healthz"} {
		seen := s.want(200, "GET "+path+" HTTP", "GET", w.url("8000")+path, "X-API-Key", s.Key, "Authorization", "Bearer "+s.Key,
			"X-Access-Token", w.EnvdAccessToken, "Cookie", "own=1", "E2b-Sandbox-Id", w.SandboxID, "E2b-Sandbox-Port", "49983")
		if strings.Contains(seen, s.Key) || strings.Contains(seen, w.EnvdAccessToken) || !strings.Contains(seen, "own=1") {
			t.Errorf("the guest saw:\n%s", seen)
		}
	}
	s.want(200, "X-Api-Key: the-guests-own", "GET", w.url("8000"), "X-API-Key", "the-guests-own")
	s.want(404, "--domain", "GET", "http://8000-"+w.SandboxID+".other.example:7233/v2/sandboxes", "X-API-Key", s.Key)
	s.want(400, w.url("8000"), "GET", "/", "E2b-Sandbox-Id", w.SandboxID, "E2b-Sandbox-Port", "8000")
}

func checkStreams(t *testing.T, s *Server, w webSandbox) {
	t.Helper()
	socket := s.stream(w.url("8000"), "Connection", "Upgrade", "Upgrade", "websocket")
	defer socket.Close()
	_, err := io.WriteString(socket.(io.Writer), "both ways\n")
	if line, _ := bufio.NewReader(socket).ReadString('\n'); err != nil || line != "both ways\n" {
		t.Errorf("after an upgrade: %q, %v", line, err)
	}
	body := s.stream(w.url("8000") + "/stream")
	defer body.Close()
	lines := bufio.NewReader(body)
	first, _ := lines.ReadString('\n')
	s.env.Must("exec", w.SandboxID, "--", "touch", "/tmp/go")
	if rest, err := io.ReadAll(lines); err != nil || first+string(rest) != "first\nlast\n" {
		t.Errorf("a stream: %q, %q, %v", first, rest, err)
	}
}
