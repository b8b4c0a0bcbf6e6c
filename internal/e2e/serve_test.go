//go:build linux

package e2e

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/api/openapi"
)

// want makes a call, and checks its status and that the reply holds part.
func (s *Server) want(status int, part, method, target string, headers ...string) string {
	s.env.t.Helper()
	got, reply := s.Call(method, target, "", headers...)
	if got != status || !strings.Contains(reply, part) {
		s.env.t.Fatalf("%s %s: %d %.600s\nwant %d with %q", method, target, got, reply, status, part)
	}
	return reply
}

func TestServeTakesOverAndLeavesSandboxesRunning(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		taken := e.Lab().Listen("127.0.0.1", 9000)
		job := e.Command("run", "--name", "mine", "--", "sh", "-c", "echo ready; read line; echo got $line").Start()
		job.Expect("ready")
		const pid = "paddock daemon status | grep PID"
		onDemand := e.Shell(pid)
		e.Run("serve", "--listen", taken.Addr().String()).WantStatus(1).WantInStderr("already in use", "--listen")
		e.Run("serve", "--tls-cert", "missing.pem").WantStatus(1).WantInStderr("--tls-key")
		e.Run("serve", "--default-egress", "open").WantStatus(2).WantInStderr("closed")
		if e.Shell(pid) != onDemand {
			t.Error("a server that could not start ended the daemon")
		}

		e.WriteFile(e.PaddockHome+"/daemon.toml", "listen = \"127.0.0.1:9001\"\n")
		s := e.Serve("--deny-egress", "POST example.com/x")
		for _, part := range []string{"serving on http://127.0.0.1:9001", "closed unless", "--default-egress public", "POST example.com/x"} {
			if !strings.Contains(s.Log(), part) {
				t.Errorf("the start-up text lacks %q", part)
			}
		}
		e.Run("serve", "--listen", "0").WantStatus(1).WantInStderr("running already")
		s.want(200, "ok", "GET", "/readyz")
		if got := e.Shell(`eval "$(paddock env --no-base)"; echo $E2B_API_KEY $E2B_DOMAIN`); got != s.Key+" localhost:9001\n" {
			t.Errorf("a second `env` gave %q", got)
		}
		s.want(502, "was not found", "GET", "http://80-"+e.Inspect("mine").ID+"."+s.Domain) // the operator's have no URLs

		// Ctrl-C reaches the whole process group.
		e.must(syscall.Kill(-s.PID(), syscall.SIGINT))
		s.Wait().WantStatus(0)
		job.Send("this\n")
		job.Wait().WantStatus(0).WantStdout("ready\ngot this\n")
	})
}

func TestKeysRateLimitsAuditAndMetrics(t *testing.T) {
	e := NewOrdinary(t)
	s := e.Serve("--log-format", "json", "--metrics-listen", "9100")
	s.Node("serve_key.mjs").Run().WantStatus(0)
	key := s.NewKey("red")
	s.want(401, `"code":401`, "GET", "/v2/sandboxes")
	s.want(401, "paddock env", "DELETE", "/sandboxes/stranger", "X-API-Key", key+"0")
	s.want(400, "hidden", "DELETE", "/sandboxes/none?hidden", "Authorization", "Bearer "+key)
	for _, native := range []string{"/v1/daemon", "/v1/keys", "/v1/metrics", "/metrics"} {
		s.want(404, "", "GET", native, "X-API-Key", key)
	}
	if status, _ := s.Call("POST", "/sandboxes", strings.Repeat(" ", 33<<20), "X-API-Key", key); status != 413 {
		t.Errorf("a huge body: status %d", status)
	}

	e.Must("team", "set", "red", "--memory", "2G")
	e.Run("team", "set", "red", "--rate", "1", "--json").WantStatus(0).WantInStdout(`"memory_bytes": 2147483648`)
	WaitFor(t, "the rate limit", func() bool { status, _ := s.Call("GET", "/none", "", "X-API-Key", key); return status == 429 })
	s.want(404, "", "GET", "/none", "X-API-Key", s.Key)
	e.Run("key", "revoke", "mistyped", key).WantStatus(1).WantInStderr("no such key", "revoked key")
	s.want(401, "", "GET", "/none", "X-API-Key", key)
	e.Run("key", "ls").WantStatus(0).WantInStdout("red", "revoked", "paddock env")

	var entry api.AuditEvent
	e.Run("audit", "--team", "red", "--json").WantStatus(0).JSON(&entry)
	all := e.Run("audit").WantStatus(0).WantInStdout("PUT /v1/teams/red", "POST /v1/keys/revoke", "red/"+entry.Key).Stdout
	if entry.Path != "/sandboxes/none" || entry.Status != 400 || strings.Contains(all, "stranger") || strings.Contains(all+s.Log(), key) {
		t.Errorf("the audit log has %+v in\n%s", entry, all)
	}
	s.want(200, `paddock_http_requests_total{code="429",plane="api",team="red"} 1`, "GET", "http://localhost:9100/metrics")
	for line := range strings.Lines(s.Log()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
	if e.Shell(`curl -fsS --unix-socket "$PADDOCK_HOME/daemon.sock" http://paddock/v1/openapi.json`) != string(openapi.Document) {
		t.Error("the schema that is served is not the committed one")
	}
}

func TestServeWithAWildcardCertificate(t *testing.T) {
	e := NewOrdinary(t)
	issue := func(hosts ...string) {
		pair := e.Lab().CA.Issue(hosts...)
		key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
		e.must(err)
		e.WriteFile("chain.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})))
		e.WriteFile("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	}
	issue("*.box.example")
	s := e.Serve("--domain", "box.example", "--tls-cert", "chain.pem", "--tls-key", "key.pem")
	if s.URL != "https://api.box.example:7233" || strings.Contains(s.Log(), "does not cover") {
		t.Errorf("it serves at %s", s.URL)
	}
	s.want(404, "no route", "GET", "/none", "X-API-Key", s.Key)
	s.want(502, "was not found", "GET", "https://80-none."+s.Domain)
	s.want(400, "HTTPS server", "GET", "http://localhost:7233/healthz")
	issue("*.box.example", "renewed.example")
	s.want(200, "ok", "GET", "https://renewed.example:7233/healthz")
}

// stream begins a request, and leaves its reply to be read.
func (s *Server) stream(url string, headers ...string) io.ReadCloser {
	s.env.t.Helper()
	request, err := http.NewRequestWithContext(s.env.t.Context(), http.MethodGet, url, nil)
	s.env.must(err)
	for ; len(headers) > 1; headers = headers[2:] {
		request.Header.Set(headers[0], headers[1])
	}
	reply, err := s.HTTP.Do(request)
	s.env.must(err)
	return reply.Body
}

func TestRunSaysWhenAPortOpens(t *testing.T) {
	e := NewOrdinary(t)
	const listen = `import socket, sys
kept = socket.create_server(("127.0.0.1", 3000)), socket.create_server(("::", 3001), family=socket.AF_INET6)
sys.stdin.readline()`
	job := e.Command("run", "--name", "dev", "--", "python3", "-c", listen).Start()
	job.Expect("`paddock port dev 3000` brings it to localhost:3000")
	job.Expect("port 3001 is open")
	job.Send("\n")
	if result := job.Wait().WantStatus(0).WantStdout(""); strings.Count(result.Stderr, "is open") != 2 {
		t.Errorf("it told of other ports:\n%s", result.Stderr)
	}
}
