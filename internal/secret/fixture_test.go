//go:build linux

package secret

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

// The value has marks that URLs, JSON and HTML each escape.
const (
	value = `made-up/Key+0123456789&"é=`
	site  = "https://example.com"
)

var placeholder = Placeholder("KEY")

// fixture is a store, and one TLS server on loopback that answers for every host.
type fixture struct {
	*testing.T
	*Store
	dir      string
	grants   []api.SecretGrant
	upstream *http.Transport
	ahead    atomic.Int64 // how far the store's clock is ahead

	mu   sync.Mutex
	seen []*http.Request
}

func newFixture(t *testing.T, handler http.HandlerFunc) *fixture {
	f := &fixture{T: t, dir: t.TempDir(), grants: []api.SecretGrant{{Name: "KEY"}}}
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		f.seen = append(f.seen, r)
		f.mu.Unlock()
		if handler != nil {
			handler(w, r)
		}
	}))
	t.Cleanup(server.Close)
	f.upstream = server.Client().Transport.(*http.Transport)
	f.upstream.TLSClientConfig.ServerName = "example.com"
	f.upstream.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, network, server.Listener.Addr().String())
	}
	f.restart()
	f.set(api.SecretSpec{Value: value, Query: []string{"key"}})
	return f
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (f *fixture) restart() {
	f.Store = must(Open(f.dir))
	f.Upstream = f.upstream
	f.now = func() time.Time { return time.Now().Add(time.Duration(f.ahead.Load())) }
}

func (f *fixture) advance(by time.Duration) { f.ahead.Add(int64(by)) }

func (f *fixture) set(spec api.SecretSpec) {
	if spec.Hosts == nil {
		spec.Hosts = []string{"example.com"}
	}
	must(f.Set(f.Context(), "KEY", spec))
}

// request takes its headers as pairs of a name and a value.
func (f *fixture) request(method, url string, headers ...string) *http.Request {
	request := must(http.NewRequestWithContext(f.Context(), method, url, nil))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	return request
}

func (f *fixture) bearer(path string) *http.Request {
	return f.request(http.MethodGet, site+path, "Authorization", "Bearer "+placeholder)
}

func (f *fixture) open(request *http.Request) *http.Response {
	f.Helper()
	response, _, err := f.RoundTrip(f.grants, f.upstream, request)
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { response.Body.Close() })
	return response
}

func (f *fixture) fetch(request *http.Request) (*http.Response, string) {
	f.Helper()
	response := f.open(request)
	return response, string(must(io.ReadAll(response.Body)))
}

// try makes a request with the placeholder.
func (f *fixture) try() error {
	response, _, err := f.RoundTrip(f.grants, f.upstream, f.bearer("/"))
	if err == nil {
		response.Body.Close()
	}
	return err
}

func (f *fixture) arrived() []*http.Request {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.seen
}

func (f *fixture) last() *http.Request { return f.arrived()[len(f.arrived())-1] }

// wantSent checks which value the next request carries.
func (f *fixture) wantSent(want string) {
	f.Helper()
	if err := f.try(); err != nil {
		f.Fatal(err)
	}
	if got := f.last().Header.Get("Authorization"); got != "Bearer "+want {
		f.Fatalf("the server got %q, want the value %q", got, want)
	}
}

// together makes n requests at once, and returns how many went through.
func (f *fixture) together(n int) int {
	var passed atomic.Int32
	var group sync.WaitGroup
	for range n {
		group.Go(func() {
			if f.try() == nil {
				passed.Add(1)
			}
		})
	}
	group.Wait()
	return int(passed.Load())
}
