//go:build linux

package e2e

import (
	"net/http"
	"testing"
)

func TestAProxyIsNotAskedForAnEcho(t *testing.T) {
	e := NewOrdinary(t)
	proxy := e.Lab().Serve("proxy.example.com", 3128, nil, nil)
	e.Environ = append(e.Environ, "http_proxy=http://me:madeup@proxy.example.com:3128")
	id := e.Create("--allow", "far.example.org")
	guestShell(e, id, "curl -sS http://far.example.org/").WantStdout("hello from proxy.example.com\n")
	guestShell(e, id, "curl -sS -X TRACE -H 'Max-Forwards: 0' http://far.example.org/").WantInStdout("Blocked by the Paddock sandbox")
	if got := proxy.Requests(); len(got) != 1 || got[0].Method != http.MethodGet || got[0].Header.Get("Proxy-Authorization") == "" {
		t.Errorf("the proxy got %v", got)
	}
}
