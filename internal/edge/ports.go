package edge

import (
	"cmp"
	"context"
	"crypto/subtle"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/team"
)

const (
	trafficTokenHeader = "E2b-Traffic-Access-Token"
	previewTokenHeader = "X-Daytona-Preview-Token" //nolint:gosec // a header's name
	// maxPortRequests keeps one sandbox's visitors from taking all of the server's connections.
	maxPortRequests     = 1024
	maxGuestHeaderBytes = 256 << 10
)

// PortRules say how requests to a sandbox's own servers are treated.
type PortRules struct {
	// TrafficToken, if set, must come with each request.
	TrafficToken string
	// AccessToken is the sandbox's other token. Neither is passed on to the guest.
	AccessToken string
	// MaskHost, if set, replaces the Host. ${PORT} in it stands for the port.
	MaskHost string
	// HTTPSPorts are those on which the guest speaks TLS.
	HTTPSPorts []int
}

// Ports passes requests to the servers in sandboxes.
type Ports struct {
	// Rules fails for a sandbox that is gone, or is not to be reached by URL.
	Rules func(sandboxID string) (PortRules, error)
	// Dial wakes the sandbox if need be. It fails as api.Conflict if nothing listens.
	Dial func(ctx context.Context, sandboxID string, port int) (net.Conn, error)

	mu   sync.Mutex
	open map[string]int // requests in progress, by sandbox
}

func (p *Ports) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	target := TargetOf(r.Context())
	rules, err := p.Rules(target.SandboxID)
	if err != nil {
		badGateway(w, target, err.Error())
		return
	}
	if token := rules.TrafficToken; token != "" && subtle.ConstantTimeCompare([]byte(token), []byte(trafficToken(r))) != 1 {
		Fail(w, api.Errorf(api.Denied, "this sandbox's ports need its traffic access token").WithHint("Send it in the header %s or %s.", trafficTokenHeader, previewTokenHeader))
		return
	}
	defer p.count(target.SandboxID, -1)
	if p.count(target.SandboxID, +1) > maxPortRequests {
		w.Header().Set("Retry-After", "1")
		Fail(w, api.Errorf(api.Exhausted, "this sandbox has %d requests in progress already", maxPortRequests))
		return
	}
	// A server may answer while it still reads.
	_ = http.NewResponseController(w).EnableFullDuplex()
	w.Header()["Content-Type"] = nil // the guest's, or none
	proxy := &httputil.ReverseProxy{
		Rewrite: func(pr *httputil.ProxyRequest) { rules.rewrite(pr, target) }, Transport: p.transport(target),
		FlushInterval: -1, ErrorLog: httpLog(),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { p.explain(w, target, err) },
	}
	proxy.ServeHTTP(w, r)
}

func trafficToken(r *http.Request) string {
	return cmp.Or(r.Header.Get(trafficTokenHeader), r.Header.Get(previewTokenHeader))
}

func (p *Ports) count(id string, change int) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open == nil {
		p.open = map[string]int{}
	}
	if p.open[id] += change; p.open[id] == 0 {
		delete(p.open, id)
	}
	return p.open[id]
}

// transport keeps no connection for later, since an open one keeps its sandbox awake.
func (p *Ports) transport(target Target) http.RoundTripper {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return p.Dial(ctx, target.SandboxID, target.Port)
		},
		DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: maxGuestHeaderBytes,
		// The connection can lead nowhere but to the guest, whose certificate is its own making.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
	}
}

func (rules PortRules) rewrite(pr *httputil.ProxyRequest, target Target) {
	out, port := pr.Out, strconv.Itoa(target.Port)
	out.URL.Scheme, out.URL.Host, out.URL.RawQuery = "http", "localhost:"+port, pr.In.URL.RawQuery
	if slices.Contains(rules.HTTPSPorts, target.Port) {
		out.URL.Scheme = "https"
	}
	if rules.MaskHost != "" {
		out.Host = strings.ReplaceAll(rules.MaskHost, "${PORT}", port)
	}
	pr.SetXForwarded()
	out.Header.Del(trafficTokenHeader)
	// By value and not by name, for a guest's server may have an X-API-Key of its own.
	for name, values := range out.Header {
		if slices.ContainsFunc(values, rules.isPrivate) {
			delete(out.Header, name)
		}
	}
}

func (rules PortRules) isPrivate(value string) bool {
	holds := func(token string) bool { return token != "" && strings.Contains(value, token) }
	return team.HoldsKey(value) || holds(rules.TrafficToken) || holds(rules.AccessToken)
}

// explain uses the words by which E2B's clients tell the cases apart. What the guest said is left out.
func (p *Ports) explain(w http.ResponseWriter, target Target, err error) {
	slog.Debug("a request to a port failed", "sandbox", target.SandboxID, "port", target.Port, "error", err)
	switch _, gone := p.Rules(target.SandboxID); {
	case gone != nil:
		badGateway(w, target, gone.Error())
	case api.IsKind(err, api.Conflict), api.IsKind(err, api.Denied):
		badGateway(w, target, "The sandbox is running but port is not open")
	default:
		badGateway(w, target, "The server in the sandbox gave no valid answer")
	}
}

func badGateway(w http.ResponseWriter, target Target, message string) {
	reply(w, http.StatusBadGateway, map[string]any{"code": http.StatusBadGateway, "message": message, "sandboxId": target.SandboxID, "port": target.Port})
}
