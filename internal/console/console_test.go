package console

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/paths"
)

const (
	ownHost   = "127.0.0.1:7234"
	ownOrigin = "http://" + ownHost
)

// loggedInConsole has no daemon, so a call that gets past the guards fails as unavailable.
func loggedInConsole(t *testing.T) (_ *console, token string) {
	t.Helper()
	c, err := client.New(client.WithHome(t.TempDir()), client.WithDialer(func(context.Context) (net.Conn, error) { return nil, errors.New("none") }))
	if err != nil {
		t.Fatal(err)
	}
	con := newConsole(c, paths.Dirs{}, fstest.MapFS{indexName: {Data: []byte("{{nonce}}")}})
	token, ok := con.logins.redeem(con.logins.newCode(time.Now()), time.Now())
	if !ok {
		t.Fatal("a new code was refused")
	}
	return con, token
}

// ask takes headers as name, value, name, value.
func ask(c *console, method, host, path string, headers ...string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(method, path, nil)
	for request.Host = host; len(headers) > 1; headers = headers[2:] {
		request.Header.Set(headers[0], headers[1])
	}
	reply := httptest.NewRecorder()
	c.ServeHTTP(reply, request)
	return reply
}

func TestEveryConsoleCallNeedsALogin(t *testing.T) {
	c, _ := loggedInConsole(t)
	for pattern := range c.calls() {
		code := c.logins.newCode(time.Now())
		token, _ := c.logins.redeem(c.logins.newCode(time.Now()), time.Now())
		method, path, _ := strings.Cut(strings.Replace(pattern, "{id}", "dev", 1), " ")
		status := func(name, value string) int {
			return ask(c, method, ownHost, path, "Origin", ownOrigin, name, value).Code
		}
		for _, wrong := range [][2]string{
			{"Accept", "*/*"}, {"Authorization", "Bearer "}, {"Authorization", "Bearer " + code}, {"Authorization", "Bearer " + token[1:]},
			{"Cookie", "token=" + token}, {"Sec-WebSocket-Protocol", socketProtocol + ", none"},
		} {
			if got := status(wrong[0], wrong[1]); got != http.StatusUnauthorized {
				t.Errorf("%s with %v: status %d", pattern, wrong, got)
			}
		}
		if status("Authorization", "Bearer "+token) == http.StatusUnauthorized {
			t.Errorf("%s refuses a good token", pattern)
		}
	}
}

func TestConsoleChecksHostAndOrigin(t *testing.T) {
	c, token := loggedInConsole(t)
	const passed = http.StatusServiceUnavailable
	for _, test := range []struct {
		method, host, origin string
		want                 int
	}{
		{"GET", ownHost, "", passed},
		{"DELETE", ownHost, ownOrigin, passed},
		{"DELETE", "localhost:9000", "http://localhost:9000", passed},
		{"DELETE", "[::1]:9000", "http://[::1]:9000", passed},
		{"GET", "rebound.example:7234", "", http.StatusMisdirectedRequest},
		{"DELETE", "rebound.example:7234", "http://rebound.example:7234", http.StatusMisdirectedRequest},
		{"GET", "127.0.0.1.example:7234", "", http.StatusMisdirectedRequest},
		{"GET", "127.0.0.1:1;script-src", "", http.StatusMisdirectedRequest},
		{"DELETE", ownHost, "", http.StatusForbidden},
		{"DELETE", ownHost, "null", http.StatusForbidden},
		{"GET", ownHost, "http://127.0.0.1:3000", http.StatusForbidden},
		{"GET", ownHost, "http://3000-abc.localhost:7234", http.StatusForbidden},
		{"GET", "3000-abc.localhost:7234", "", http.StatusNotFound},
	} {
		if got := ask(c, test.method, test.host, "/api/sandboxes/dev", "Origin", test.origin, "Authorization", "Bearer "+token).Code; got != test.want {
			t.Errorf("%+v: status %d", test, got)
		}
	}
}

func TestALoginLinkWorksOnceAndNotForLong(t *testing.T) {
	var l logins
	now := time.Now()
	fresh, stale := l.newCode(now), l.newCode(now)
	if _, ok := l.redeem(fresh, now.Add(codeLifetime-time.Second)); !ok {
		t.Error("a fresh code was refused")
	}
	for what, code := range map[string]string{"used": fresh, "unknown": "X", "empty": ""} {
		if _, ok := l.redeem(code, now); ok {
			t.Errorf("a code that is %s was taken", what)
		}
	}
	if _, ok := l.redeem(stale, now.Add(codeLifetime)); ok {
		t.Error("an old code was taken")
	}
}

func TestLogoutEndsTheTokenAndItsPreviews(t *testing.T) {
	c, token := loggedInConsole(t)
	previewHost := c.previews.label(preview{"dev", 3000, c.logins.sessions[digestOf(token)].ctx}) + previewDomain
	statuses := func() [2]int {
		return [2]int{ask(c, "GET", ownHost, "/api/secrets", "Authorization", "Bearer "+token).Code, ask(c, "GET", previewHost, "/").Code}
	}
	if got := statuses(); got != [2]int{http.StatusServiceUnavailable, http.StatusBadGateway} {
		t.Errorf("before: %v", got)
	}
	ask(c, "POST", ownHost, "/api/logout", "Origin", ownOrigin, "Authorization", "Bearer "+token)
	if got := statuses(); got != [2]int{http.StatusUnauthorized, http.StatusNotFound} {
		t.Errorf("after: %v", got)
	}
}
