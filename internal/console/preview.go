package console

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
)

const (
	// previewDomain ends the host of each preview. Browsers take all such names to be loopback.
	previewDomain       = ".localhost"
	maxGuestHeaderBytes = 256 << 10
)

// previewPolicy keeps a guest's page from fetching through the browser what its sandbox may not reach.
const previewPolicy = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; form-action 'self'; " +
	"frame-ancestors 'self' http://127.0.0.1:* http://localhost:*"

// preview is a port of a sandbox, as one login may see it.
type preview struct {
	sandbox string
	port    int
	login   context.Context
}

// previews gives each preview a host, and so an origin and cookies, of its own.
// The host cannot be guessed, and stands in for the token, which a guest must never be sent.
type previews struct {
	mu      sync.Mutex
	byLabel map[digest]preview
	labels  map[preview]string
}

func (p *previews) label(target preview) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.labels == nil {
		p.byLabel, p.labels = map[digest]preview{}, map[preview]string{}
	}
	maps.DeleteFunc(p.labels, func(old preview, _ string) bool { return old.login.Err() != nil })
	maps.DeleteFunc(p.byLabel, func(_ digest, old preview) bool { return old.login.Err() != nil })
	if p.labels[target] == "" {
		p.labels[target] = strconv.Itoa(target.port) + "-" + strings.ToLower(rand.Text())
		p.byLabel[digestOf(p.labels[target])] = target
	}
	return p.labels[target]
}

func (p *previews) find(label string) (target preview, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	target, ok = p.byLabel[digestOf(label)]
	return target, ok && target.login.Err() == nil
}

func (c *console) openPreview(w http.ResponseWriter, r *http.Request) error {
	var request api.Port
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	if err := wire.CheckPort(request.Port); err != nil {
		return err
	}
	sandbox, err := c.client.Inspect(r.Context(), r.PathValue("id")) // a name could pass to another sandbox
	if err != nil {
		return err
	}
	login, _ := c.logins.find(r)
	_, port := splitHost(r.Host)
	return httpjson.Write(w, http.StatusOK, map[string]string{"url": "http://" + c.previews.label(preview{sandbox.ID, request.Port, login.ctx}) + previewDomain + port + "/"})
}

func (c *console) servePreview(w http.ResponseWriter, r *http.Request, label string) {
	target, ok := c.previews.find(label)
	if !ok {
		http.Error(w, "This preview has ended. Open it again from the console.", http.StatusNotFound)
		return
	}
	ctx, cancel := session{ctx: target.login}.bound(r.Context())
	defer cancel()
	_ = http.NewResponseController(w).EnableFullDuplex() // a server may answer while it still reads
	w.Header()["Content-Type"] = nil                     // the guest's, or none
	proxy := &httputil.ReverseProxy{
		Rewrite: func(pr *httputil.ProxyRequest) {
			pr.Out.URL.Scheme, pr.Out.URL.Host, pr.Out.URL.RawQuery = "http", "localhost:"+strconv.Itoa(target.port), pr.In.URL.RawQuery
		},
		// No connection is kept for later, since an open one keeps its sandbox awake.
		Transport: &http.Transport{
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
				return c.client.Dial(ctx, target.sandbox, target.port)
			},
			DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: maxGuestHeaderBytes,
		},
		ModifyResponse: confine, FlushInterval: -1, ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			http.Error(w, fmt.Sprintf("No web server answers on port %d of the sandbox.", target.port), http.StatusBadGateway)
		},
	}
	proxy.ServeHTTP(w, r.WithContext(ctx))
}

// reportDirective finds, in a policy, where the browser is to send reports. No policy holds those back.
var reportDirective = regexp.MustCompile(`(?i)(^|[;,])\s*report-(uri|to)[^;,]*`)

// confine adds to whatever policy the guest has sent, and takes out the headers that have the browser call another host.
func confine(reply *http.Response) error {
	for _, name := range []string{"Content-Security-Policy-Report-Only", "Report-To", "Reporting-Endpoints", "Nel"} {
		reply.Header.Del(name)
	}
	for i, policy := range reply.Header["Content-Security-Policy"] {
		reply.Header["Content-Security-Policy"][i] = reportDirective.ReplaceAllString(policy, "$1")
	}
	reply.Header.Add("Content-Security-Policy", previewPolicy)
	reply.Header.Set("Referrer-Policy", "same-origin")
	return nil
}
