//go:build linux

// Package registry moves images between OCI registries and the store.
package registry

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image/imagestore"
	"github.com/paddock-sandbox/paddock/internal/version"
)

// None, as the default registry, means that a name must have its registry in it.
const None = "none"

// Client reaches registries for one store.
type Client struct {
	Store *imagestore.Store
	// Default is the registry of names that have none, or None. If empty, it is Docker Hub.
	Default string
	// As, if set, is the name that a pulled image gets in place of its own.
	As string
	// Transport, if set, carries the requests.
	Transport http.RoundTripper
	// Known, unless it is nil, names the only stored images whose blobs a pull need not fetch.
	Known []string
}

// Host returns the registry that a name leads to.
func (c *Client) Host(ref string) (string, error) {
	parsed, err := c.parse(ref)
	if err != nil {
		return "", err
	}
	return parsed.Context().RegistryStr(), nil
}

func (c *Client) parse(ref string) (name.Reference, error) {
	if _, err := imagestore.NormalName(ref); err != nil {
		return nil, err
	}
	first, _, nested := strings.Cut(ref, "/")
	hasHost := nested && (strings.ContainsAny(first, ".:") || first == "localhost")
	switch {
	case hasHost || c.Default == "":
	case c.Default == None:
		return nil, api.Errorf(api.NotFound, "%q names no registry, and the daemon has no default one", ref).
			WithHint("Write REGISTRY/NAME, or set registry in daemon.toml.")
	case nested:
		ref = c.Default + "/" + ref
	default: // as Docker asks its mirrors
		ref = c.Default + "/library/" + ref
	}
	parsed, err := name.ParseReference(ref)
	if err != nil {
		return nil, api.Errorf(api.Invalid, "%w", err)
	}
	return parsed, nil
}

func (c *Client) options(ctx context.Context, ref name.Reference, auth *api.RegistryAuth) []remote.Option {
	login := authn.Anonymous
	if auth != nil && auth.Registry == ref.Context().RegistryStr() {
		login = authn.FromConfig(authn.AuthConfig{
			Username: auth.Username, Password: auth.Password, IdentityToken: auth.IdentityToken, RegistryToken: auth.RegistryToken,
		})
	}
	return []remote.Option{
		remote.WithContext(ctx), remote.WithAuth(login), remote.WithTransport(patient{cmp.Or(c.Transport, remote.DefaultTransport)}),
		remote.WithUserAgent("paddock/" + version.Version + " (" + runtime.GOARCH + ")"),
		remote.WithRetryBackoff(remote.Backoff{Duration: firstPause, Factor: 3, Jitter: 0.1, Steps: attempts}),
	}
}

// explain says what a failure with a registry means for the user.
func explain(ctx context.Context, doing string, ref name.Reference, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if _, known := errors.AsType[*api.Error](err); known {
		return err
	}
	host := ref.Context().RegistryStr()
	if answer, ok := errors.AsType[*transport.Error](err); ok {
		switch answer.StatusCode {
		case http.StatusUnauthorized, http.StatusForbidden:
			return api.Errorf(api.Denied, "%s refused the %s of %s", host, doing, ref).
				WithHint("Check the name. If it is private, log in with `docker login %s`, or a tool that writes the same file.", host)
		case http.StatusNotFound:
			return api.Errorf(api.NotFound, "%s has no image %s", host, ref).WithHint("Check the name and the tag.")
		case http.StatusTooManyRequests:
			return api.Errorf(api.Exhausted, "%s is limiting your requests", host).WithHint("Try again later, or log in for a higher limit.")
		}
	}
	return api.Errorf(api.Unavailable, "the %s of %s failed: %.1000s", doing, ref, err.Error()).
		WithHint("Check that the daemon can reach %s, and try again.", host)
}

const (
	attempts   = 4
	firstPause = 300 * time.Millisecond
	// maxRetryAfter is the longest that a rate limit is waited out.
	maxRetryAfter = 20 * time.Second
	stallTimeout  = time.Minute
)

var errStalled = errors.New("the registry sent nothing for a minute")

// patient waits as long as a rate limit asks, gives up a download that has
// stalled, and keeps logins off plain HTTP unless the registry is on this machine.
type patient struct{ next http.RoundTripper }

func (p patient) RoundTrip(request *http.Request) (*http.Response, error) {
	if host := request.URL.Hostname(); request.URL.Scheme != "https" && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return nil, errors.New("only a registry on this machine may use plain HTTP")
	}
	if request.Method != http.MethodGet {
		return p.next.RoundTrip(request)
	}
	ctx, cancel := context.WithCancelCause(request.Context())
	timer := time.AfterFunc(stallTimeout, func() { cancel(errStalled) })
	reply, err := p.next.RoundTrip(request.WithContext(ctx))
	if err != nil {
		timer.Stop()
		cancel(err)
		return nil, err
	}
	if wait, err := time.ParseDuration(reply.Header.Get("Retry-After") + "s"); err == nil && reply.StatusCode == http.StatusTooManyRequests && wait <= maxRetryAfter {
		_ = pause(ctx, wait) // the caller then tries again
	}
	reply.Body = &watchedBody{reply.Body, timer, cancel}
	return reply, nil
}

type watchedBody struct {
	io.ReadCloser
	timer  *time.Timer
	cancel context.CancelCauseFunc
}

func (b *watchedBody) Read(into []byte) (int, error) {
	b.timer.Reset(stallTimeout)
	return b.ReadCloser.Read(into)
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	b.timer.Stop()
	return b.ReadCloser.Close()
}

func pause(ctx context.Context, wait time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(wait):
		return nil
	}
}
