//go:build linux

package secret

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/api"
)

// maxBasicCredentials bounds the texts that one request can add to its reply's search.
const maxBasicCredentials = 8

// RoundTrip sends a guest's request through upstream, which must verify the
// server's certificate for the host of the request's URL, and follow no redirect.
//
// If that host is one of a granted secret, the value goes in where the
// placeholder stands, and the reply is scrubbed, whether or not the request
// used the secret. Plain HTTP to its port 80 is scrubbed too, and never gets
// the value. Used names the secrets that went in, also with an error.
// The body of a 101 reply is an io.ReadWriteCloser. The request is not changed.
//
// An *api.Error of kind Denied means that a secret has expired or is used up.
// Every error is fit to be logged, and shown to the guest.
func (s *Store) RoundTrip(grants []api.SecretGrant, upstream http.RoundTripper, request *http.Request) (_ *http.Response, used []string, err error) {
	x := s.newExchange(grants, request)
	if x == nil {
		response, err := upstream.RoundTrip(request)
		return response, nil, err
	}
	return x.send(upstream, request, x.inject)
}

// send has inject put the secrets into a copy of the request, and scrubs them from the reply.
func (x *exchange) send(upstream http.RoundTripper, request *http.Request, inject func(*http.Request) ([]string, error)) (_ *http.Response, used []string, err error) {
	outbound := request.Clone(x.start(request.Context()))
	askForReadableReply(outbound)
	if used, err = inject(outbound); err != nil {
		x.end()
		if request.Body != nil {
			request.Body.Close()
		}
		return nil, nil, err
	}
	response, err := upstream.RoundTrip(outbound)
	if err == nil {
		x.noteStatus(response.StatusCode)
		response, err = x.scrubResponse(response, request)
	}
	if err != nil {
		err = x.explain(err)
		x.end()
		return nil, used, err
	}
	return response, used, nil
}

// exchange is one request to a host of some secrets, and its reply.
type exchange struct {
	store   *Store
	secrets []*bound
	ctx     context.Context
	lease   lease
	basic   []swap

	mu     sync.Mutex // guards search, and the secrets' searched
	search *matcher
}

// bound is a granted secret that may go to an exchange's host.
type bound struct {
	name, placeholder string
	entry             *entry
	sent              *record // whose value went into the request, if any did
	searched          *record // whose values the exchange's matcher has
}

func (s *Store) newExchange(grants []api.SecretGrant, request *http.Request) *exchange {
	to := destinationOf(request.URL.Host)
	switch {
	case request.URL.Scheme == "https":
	case to.port == httpPort:
		// A secret's host allows this port as well, and may repeat there what it was sent over HTTPS.
		to = destination{destinationOf(cmp.Or(request.Host, request.URL.Host)).host, httpsPort}
	default:
		return nil
	}
	x := &exchange{store: s, lease: lease{to: to}}
	for _, grant := range grants {
		if e := s.find(keyOf(grant)); e != nil && e.current() != nil && e.current().goesTo(x.lease.to) {
			x.secrets = append(x.secrets, &bound{name: grant.Name, placeholder: placeholderOf(grant), entry: e})
		}
	}
	if len(x.secrets) == 0 {
		return nil
	}
	return x
}

// start returns the context for the outbound request. A trace that is added
// later runs earlier, so the caller's own sees 1xx replies scrubbed.
func (x *exchange) start(ctx context.Context) context.Context {
	x.ctx, x.lease.cut = context.WithCancelCause(ctx)
	return httptrace.WithClientTrace(x.ctx, &httptrace.ClientTrace{
		Got1xxResponse: func(_ int, header textproto.MIMEHeader) error {
			x.scrubHeader(http.Header(header))
			return nil
		},
	})
}

// end may be repeated.
func (x *exchange) end() {
	for _, b := range x.secrets {
		b.entry.endLease(&x.lease)
	}
	x.lease.cut(nil)
}

// mayCarrySecrets rules out plain HTTP, the methods that ask for an echo or a tunnel,
// and a Host header that would have a shared front end pass the request elsewhere.
func (x *exchange) mayCarrySecrets(request *http.Request) bool {
	if request.URL.Scheme != "https" || slices.Contains([]string{http.MethodTrace, "TRACK", http.MethodConnect}, strings.ToUpper(request.Method)) {
		return false
	}
	return request.Host == "" || destinationOf(request.Host).host == x.lease.to.host
}

func (x *exchange) inject(request *http.Request) (used []string, _ error) {
	if !x.mayCarrySecrets(request) {
		return nil, nil
	}
	var wanted []*bound
	for _, b := range x.secrets {
		look := substitution{placeholder: b.placeholder, value: b.placeholder}
		twice := slices.ContainsFunc(wanted, func(other *bound) bool { return other.placeholder == b.placeholder })
		if twice || !look.apply(request, b.entry.current()) {
			continue
		}
		if err := b.entry.usable(b.name, x.store.now()); err != nil {
			return nil, err
		}
		if err := x.store.freshen(b.entry, b.name); err != nil {
			return nil, err
		}
		wanted = append(wanted, b)
	}
	for _, b := range wanted {
		rec, err := x.store.spend(b.entry, b.name, &x.lease)
		if err != nil {
			return nil, err
		}
		change := substitution{placeholder: b.placeholder, value: rec.Value}
		change.apply(request, rec)
		x.addBasic(change.basic)
		b.sent, used = rec, append(used, b.name)
	}
	return used, nil
}

// addBasic has echoed credentials turn back into exactly what the guest sent.
// Beyond the bound they are still found, by the value's own base64 forms.
func (x *exchange) addBasic(made []swap) {
	for _, s := range made {
		// Credentials may hold two secrets, and then have been made in two steps.
		if at := slices.IndexFunc(x.basic, func(earlier swap) bool { return earlier.from == s.to }); at >= 0 {
			x.basic[at].from = s.from
		} else if len(x.basic) < maxBasicCredentials && len(s.from) <= 2*maxValueBytes {
			x.basic = append(x.basic, s)
		}
	}
}

func (x *exchange) noteStatus(status int) {
	for _, b := range x.secrets {
		if status == http.StatusUnauthorized && b.sent != nil {
			b.entry.noteRejection(b.sent)
		}
	}
}

// matcher finds the value that was sent, and those that the secrets have now.
func (x *exchange) matcher() *matcher {
	x.mu.Lock()
	defer x.mu.Unlock()
	if !slices.ContainsFunc(x.secrets, func(b *bound) bool { return b.searched != b.entry.current() }) {
		return x.search
	}
	var swaps []swap
	for _, s := range x.basic {
		swaps = append(swaps, encodedSwaps(s.from, s.to)...)
	}
	for _, b := range x.secrets {
		b.searched = b.entry.current()
		swaps = append(swaps, b.searched.spellings(b.placeholder)...)
		if b.sent != nil && b.sent != b.searched {
			swaps = append(swaps, b.sent.spellings(b.placeholder)...)
		}
	}
	x.search = newMatcher(swaps)
	return x.search
}

// explain makes an error of the exchange fit to be shown.
func (x *exchange) explain(err error) error {
	if x.revoked() {
		return errRevoked
	}
	return x.matcher().scrubError(err)
}

func (x *exchange) revoked() bool { return errors.Is(context.Cause(x.ctx), errRevoked) }
