//go:build linux

package lab

import (
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// The one account of every Registry.
const (
	RegistryUser     = "lab-user"
	RegistryPassword = "made-up-registry-password"
)

// Fault is what goes wrong with one download of a blob.
type Fault int

// The faults.
const (
	Cut       Fault = iota + 1 // the connection ends half way
	Corrupt                    // one byte is wrong
	Stall                      // half comes, and then nothing
	RateLimit                  // 429, with Retry-After
)

// Registry is an OCI registry that works like the public ones. Every call needs a
// token from auth.HOST, and blobs come by a redirect to blobs.HOST. Anyone gets a
// token to pull, except under private/. A push needs the account.
type Registry struct {
	Host string
	// API, Auth and Blobs record what reached each host.
	API, Auth, Blobs *Origin

	lab   *Lab
	inner http.Handler
	// anonymous and account are the two tokens.
	anonymous, account string

	mu     sync.Mutex
	faults map[string][]Fault // by digest
}

// Registry serves one at https://HOST.
func (l *Lab) Registry(host string) *Registry {
	l.t.Helper()
	r := &Registry{
		Host: host, lab: l, inner: registry.New(registry.Logger(log.New(io.Discard, "", 0))),
		anonymous: rand.Text(), account: rand.Text(), faults: map[string][]Fault{},
	}
	r.API = l.HTTPS(host, http.HandlerFunc(r.serveAPI))
	r.Auth = l.HTTPS("auth."+host, http.HandlerFunc(r.serveToken))
	r.Blobs = l.HTTPS("blobs."+host, http.HandlerFunc(r.serveBlob))
	return r
}

// Put stores an image or an index as HOST/path, with no request that is recorded.
func (r *Registry) Put(path string, image remote.Taggable) {
	r.lab.t.Helper()
	r.lab.must(remote.Push(r.reference(path), image, remote.WithTransport(direct{r.inner}), remote.WithAuth(authn.Anonymous)))
}

// Get returns what is stored as HOST/path.
func (r *Registry) Get(path string) *remote.Descriptor {
	r.lab.t.Helper()
	found, err := remote.Get(r.reference(path), remote.WithTransport(direct{r.inner}), remote.WithAuth(authn.Anonymous))
	r.lab.must(err)
	return found
}

func (r *Registry) reference(path string) name.Reference {
	r.lab.t.Helper()
	ref, err := name.ParseReference(r.Host + "/" + path)
	r.lab.must(err)
	return ref
}

// Break sets what goes wrong with the next downloads of a blob, a fault each.
func (r *Registry) Break(digest string, faults ...Fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults[digest] = faults
}

func (r *Registry) nextFault(digest string) (fault Fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if pending := r.faults[digest]; len(pending) > 0 {
		fault, r.faults[digest] = pending[0], pending[1:]
	}
	return fault
}

func (r *Registry) serveToken(w http.ResponseWriter, request *http.Request) {
	token := r.anonymous
	if user, password, given := request.BasicAuth(); given {
		if user != RegistryUser || password != RegistryPassword {
			http.Error(w, "wrong password", http.StatusUnauthorized)
			return
		}
		token = r.account
	}
	fmt.Fprintf(w, `{"token": %q}`, token)
}

func (r *Registry) serveAPI(w http.ResponseWriter, request *http.Request) {
	token, path := strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer "), request.URL.Path
	public := (request.Method == http.MethodGet || request.Method == http.MethodHead) && !strings.HasPrefix(path, "/v2/private/")
	switch {
	case token != r.account && (token != r.anonymous || !public):
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="https://auth.%[1]s/token",service="%[1]s"`, r.Host))
		http.Error(w, `{"errors": [{"code": "UNAUTHORIZED"}]}`, http.StatusUnauthorized)
	case request.Method == http.MethodGet && strings.Contains(path, "/blobs/sha256:"):
		w.Header().Set("Location", "https://blobs."+r.Host+path)
		w.WriteHeader(http.StatusTemporaryRedirect)
	default:
		r.inner.ServeHTTP(w, request)
	}
}

func (r *Registry) serveBlob(w http.ResponseWriter, request *http.Request) {
	fault := r.nextFault(request.URL.Path[strings.LastIndex(request.URL.Path, "/")+1:])
	if fault == 0 {
		r.inner.ServeHTTP(w, request)
		return
	}
	if fault == RateLimit {
		w.Header().Set("Retry-After", "0")
		http.Error(w, `{"errors": [{"code": "TOOMANYREQUESTS"}]}`, http.StatusTooManyRequests)
		return
	}
	whole := httptest.NewRecorder()
	r.inner.ServeHTTP(whole, request)
	data := whole.Body.Bytes()
	w.Header().Set("Content-Length", strconv.Itoa(len(data)))
	if fault == Corrupt {
		data[len(data)/2] ^= 1
		_, _ = w.Write(data)
		return
	}
	_, _ = w.Write(data[:len(data)/2])
	if _ = http.NewResponseController(w).Flush(); fault == Stall {
		<-request.Context().Done()
	}
	panic(http.ErrAbortHandler)
}

// direct hands requests to a handler, with no network.
type direct struct{ handler http.Handler }

func (d direct) RoundTrip(request *http.Request) (*http.Response, error) {
	served := request.Clone(request.Context())
	if served.Body == nil {
		served.Body = http.NoBody
	}
	defer served.Body.Close()
	recorder := httptest.NewRecorder()
	d.handler.ServeHTTP(recorder, served)
	reply := recorder.Result()
	reply.Request = request
	return reply, nil
}
