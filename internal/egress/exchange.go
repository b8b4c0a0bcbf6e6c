//go:build linux

package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// abandonedWait is how long a request may stand still after its sender has closed. Over
// HTTP/1, one that has gone cannot be told from one that has only finished sending.
const abandonedWait = 5 * time.Second

// hiddenHTTP matches the upgrades after which further requests would pass unread.
var hiddenHTTP = regexp.MustCompile(`(?i)\b(h2c?|h3|http|tls)\b`)

// exchange is one request and its reply.
type exchange struct {
	*inspector
	// hosts must all allow the request. The last is the one that it names.
	hosts []policy.Destination
	asked policy.Request
	url   *url.URL

	verdict        policy.Verdict
	status         int
	secrets        []string
	err            error
	sent, received atomic.Int64
}

func (in *inspector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Clients go on in HTTP/1.1 when their offer is ignored, and Java makes one by default.
	if slices.ContainsFunc(r.Header["Upgrade"], hiddenHTTP.MatchString) {
		r.Header.Del("Upgrade")
	}
	x := &exchange{inspector: in, hosts: in.destinations(), url: in.urlFor(r)}
	x.asked = policy.Request{Method: r.Method, Target: x.url.RequestURI(), Header: r.Header}
	defer x.logRequest(time.Now())
	if x.err = x.admitRequest(r); x.err == nil {
		defer x.dismissRequest()
		x.forward(w, r)
	} else {
		x.fail(w, r, x.err)
	}
}

// urlFor returns where a request will be sent, with its path and query as the guest wrote them.
func (in *inspector) urlFor(r *http.Request) *url.URL {
	u := *r.URL
	u.Scheme, u.Host, u.User = "http", in.identity().String(), nil
	if in.secure {
		u.Scheme = "https"
	}
	// Package url would encode all of the path anew for the sake of one odd byte, and lose a %2F.
	var raw strings.Builder
	for _, c := range []byte(u.RawPath) {
		if c <= ' ' || c > '~' || strings.IndexByte("\"#<>\\^`{|}", c) >= 0 {
			fmt.Fprintf(&raw, "%%%02X", c)
		} else {
			raw.WriteByte(c)
		}
	}
	u.RawPath = raw.String()
	return &u
}

// admitRequest judges the request, and keeps it where a change of rules will find it.
func (x *exchange) admitRequest(r *http.Request) error {
	switch named := hostOf(r, x.identity()); {
	case named.Host() == "" || r.URL.Opaque != "":
		return refuse(x.to, "the request names no valid host")
	case r.Method == http.MethodConnect:
		return refuse(x.to, "a tunnel to "+named.String()+" would hide where the traffic goes")
	case x.via != nil && !x.secure && slices.Contains([]string{http.MethodTrace, "TRACK"}, strings.ToUpper(r.Method)):
		return refuse(x.to, "the host's proxy would repeat the request, with its own password")
	case named == x.identity():
	case x.secure || x.via != nil:
		// A secret is bound to the name that was verified, and a proxy would dial this one unchecked.
		return refuse(x.identity(), "the request names another host, "+named.String())
	default:
		x.hosts = append(x.hosts, named)
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	verdict, refused := x.judge(x.rules.Load())
	if refused != nil {
		return refused
	}
	if !take(x.requests) {
		return refuse(x.to, fmt.Sprintf("a sandbox has at most %d requests in progress", maxRequests))
	}
	x.verdict, x.exchanges[x] = verdict, struct{}{}
	return nil
}

func (x *exchange) dismissRequest() {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.exchanges, x)
	<-x.requests
}

// hostOf returns what a request names, in its Host or as an absolute URI. It has no host if that is malformed.
func hostOf(r *http.Request, dialled policy.Destination) policy.Destination {
	if r.Host == "" {
		return dialled
	}
	authority := url.URL{Host: r.Host}
	if authority.Port() == "" {
		return policy.To(authority.Hostname(), dialled.Port)
	}
	port, err := strconv.ParseUint(authority.Port(), 10, 16)
	if err != nil {
		return policy.Destination{}
	}
	return policy.To(authority.Hostname(), uint16(port))
}

func (x *exchange) judge(rules *Rules) (verdict policy.Verdict, _ *refusal) {
	for _, d := range x.hosts {
		if verdict = rules.Policy.Request(d, x.asked); !verdict.Allow {
			return verdict, &refusal{d, verdict}
		}
	}
	return verdict, nil
}

func (x *exchange) forward(w http.ResponseWriter, r *http.Request) {
	if r.ProtoMajor == 1 {
		_ = http.NewResponseController(w).EnableFullDuplex()
		ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
		defer cancel()
		defer context.AfterFunc(x.ctx, cancel)()
		defer context.AfterFunc(r.Context(), func() { x.whenStill(ctx, abandonedWait, cancel) })()
		r = r.WithContext(ctx)
	}
	proxy := httputil.ReverseProxy{
		Rewrite: x.rewrite, Transport: x, ErrorHandler: x.fail, FlushInterval: -1, BufferPool: pooledBuffers{}, ErrorLog: quiet,
		ModifyResponse: func(*http.Response) error {
			// An entry with no value keeps package http from making one up.
			w.Header()["Date"], w.Header()["Content-Type"] = nil, nil
			return nil
		},
	}
	x.err = errors.New("the reply broke off") // which ends ServeHTTP with a panic
	broken := x.err
	if proxy.ServeHTTP(w, r); errors.Is(x.err, broken) {
		x.err = nil
	}
}

// rewrite undoes what a reverse proxy does to requests of its own accord.
func (x *exchange) rewrite(r *httputil.ProxyRequest) {
	r.Out.URL, r.Out.Trailer = x.url, r.In.Trailer
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, ok := r.In.Header[name]; ok {
			r.Out.Header[name] = values
		}
	}
}

// RoundTrip sends the request to the server, by way of the sandbox's secrets.
func (x *exchange) RoundTrip(r *http.Request) (reply *http.Response, err error) {
	var transport http.RoundTripper = x.transports[min(max(r.ProtoMajor, 1), 2)]
	if r.Header.Get("Upgrade") != "" {
		transport = x.transports[0]
	}
	if r.Body != nil {
		r.Body = countedBody{r.Body, &x.sent}
	}
	transport = x.host.Secrets.Setting(x.rules.Load().Headers, x.identity(), transport)
	if grants := x.rules.Load().Grants; len(grants) > 0 {
		reply, x.secrets, err = x.host.Secrets.RoundTrip(grants, transport, r)
	} else {
		reply, err = transport.RoundTrip(r)
	}
	if api.IsKind(err, api.Denied) {
		return nil, refuse(x.identity(), err.Error())
	}
	if err != nil {
		return nil, err
	}
	if x.status = reply.StatusCode; x.status == http.StatusSwitchingProtocols {
		x.logRequest(time.Time{}) // now, for it may last for hours
	} else {
		reply.Body = countedBody{reply.Body, &x.received}
	}
	return reply, nil
}

func (x *exchange) fail(w http.ResponseWriter, _ *http.Request, err error) {
	if x.err = err; x.status == http.StatusSwitchingProtocols {
		return
	}
	var request, text string
	if refused, ok := errors.AsType[*refusal](err); ok && x.rules.Load().Policy.Inspects(refused.to) {
		request = x.asked.Method + " " + x.url.EscapedPath()
	}
	x.status, text = x.explain(w.Header(), x.to, request, err)
	w.WriteHeader(x.status)
	_, _ = io.WriteString(w, text)
}

// logRequest logs an upgrade when began is zero, and any other request at its end.
func (x *exchange) logRequest(began time.Time) {
	if x.status == http.StatusSwitchingProtocols && !began.IsZero() {
		return
	}
	to, verdict := x.hosts[len(x.hosts)-1], x.verdict
	if refused, ok := errors.AsType[*refusal](x.err); ok {
		to, verdict = refused.to, refused.verdict
	}
	x.log(api.NetRequest, to, verdict, func(event *api.NetEvent) {
		event.Protocol, event.Method, event.Path = x.url.Scheme, x.asked.Method, x.url.EscapedPath()
		event.Status, event.Secrets = x.status, x.secrets
		event.BytesSent, event.BytesReceived = x.sent.Load(), x.received.Load()
		if began.IsZero() {
			return
		}
		if event.DurationMS = time.Since(began).Milliseconds(); verdict.Allow && x.err != nil {
			event.Error = x.err.Error()
		}
	})
}

type countedBody struct {
	io.ReadCloser
	total *atomic.Int64
}

func (b countedBody) Read(data []byte) (int, error) {
	n, err := b.ReadCloser.Read(data)
	b.total.Add(int64(n))
	return n, err
}

type pooledBuffers struct{}

func (pooledBuffers) Get() []byte       { return copyBuffers.Get().(*[copyBytes]byte)[:] }
func (pooledBuffers) Put(buffer []byte) { copyBuffers.Put((*[copyBytes]byte)(buffer)) }
