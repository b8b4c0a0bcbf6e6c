package console

import (
	"io/fs"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
	"github.com/paddock-sandbox/paddock/internal/paths"
)

const maxRequestBytes = 4 << 20

// ownHosts are the names that no one else's DNS can point here. Any port will do, as after `ssh -L`.
var ownHosts = []string{"127.0.0.1", "localhost", "::1"}

// console is one spell of serving. Its logins and previews end with it.
type console struct {
	client   *client.Client
	dirs     paths.Dirs
	routes   *http.ServeMux
	logins   logins
	previews previews
	reviews  reviews
}

func newConsole(c *client.Client, dirs paths.Dirs, page fs.FS) *console {
	con := &console{client: c, dirs: dirs, routes: http.NewServeMux()}
	con.routes.Handle("GET /{$}", index(page))
	con.routes.Handle("GET /assets/", http.StripPrefix("/assets", http.FileServerFS(page)))
	con.routes.Handle("POST /api/login", handler(con.logIn))
	for pattern, route := range con.calls() {
		con.routes.Handle(pattern, con.loggedIn(route))
	}
	return con
}

// calls lists all that a login allows. Nothing here reads or sets a secret, makes a key, or chooses a host path.
func (c *console) calls() map[string]handler {
	return map[string]handler{
		"POST /api/logout": c.logOut,

		"GET /api/sandboxes":                 c.listSandboxes,
		"GET /api/sandboxes/{id}":            about(c.client.Inspect),
		"DELETE /api/sandboxes/{id}":         c.removeSandbox,
		"POST /api/sandboxes/{id}/pause":     about(c.client.Pause),
		"POST /api/sandboxes/{id}/resume":    about(c.client.Resume),
		"POST /api/sandboxes/{id}/stop":      about(c.client.Stop),
		"POST /api/sandboxes/{id}/fork":      asking(c.client.Fork),
		"POST /api/sandboxes/{id}/snapshots": asking(c.client.Snapshot),

		"GET /api/sandboxes/{id}/processes": about(c.client.Processes),
		"GET /api/sandboxes/{id}/terminal":  c.terminal,
		"POST /api/sandboxes/{id}/screen":   about(c.startScreen),
		"GET /api/sandboxes/{id}/screen":    c.screen,
		"GET /api/sandboxes/{id}/folder":    c.listFolder,
		"GET /api/sandboxes/{id}/file":      c.readFile,
		"GET /api/sandboxes/{id}/ports":     about(c.client.Ports),
		"POST /api/sandboxes/{id}/previews": c.openPreview,

		"GET /api/sandboxes/{id}/network":   c.watchNetwork,
		"PATCH /api/sandboxes/{id}/network": asking(c.changeRules),

		"GET /api/sandboxes/{id}/changes":  about(c.countChanges),
		"POST /api/sandboxes/{id}/reviews": about(c.openReview),
		"POST /api/reviews/{id}/apply":     asking(c.applyReview),
		"DELETE /api/reviews/{id}":         about(c.closeReview),

		"GET /api/sandboxes/{id}/samples": measured(c.samples),
		"GET /api/usage":                  measured(c.usage),
		"GET /api/cost":                   measured(c.cost),

		"GET /api/images":              listing(c.client.Images),
		"GET /api/images/{id}/desktop": about(c.isDesktop),
		"GET /api/snapshots":           listing(c.client.Snapshots),
		"GET /api/secrets":             listing(c.client.Secrets),
	}
}

// ServeHTTP looks at the host first, so that a guest's page can reach nothing of the console from its origin.
func (c *console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name, _ := splitHost(r.Host)
	if label, isPreview := strings.CutSuffix(name, previewDomain); isPreview {
		c.servePreview(w, r, label)
		return
	}
	header := w.Header()
	header.Set("Content-Security-Policy", "sandbox; default-src 'none'") // the page itself replaces this
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("X-Frame-Options", "DENY")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	switch origin := r.Header.Get("Origin"); {
	case !slices.Contains(ownHosts, name):
		fail(w, http.StatusMisdirectedRequest, api.Errorf(api.Denied, "the console answers only as 127.0.0.1 or localhost"))
	case origin != "http://"+r.Host && (origin != "" || r.Method != http.MethodGet):
		fail(w, http.StatusForbidden, api.Errorf(api.Denied, "the console takes requests only from its own page"))
	default:
		c.routes.ServeHTTP(w, r)
	}
}

// splitHost returns a Host header's name, and its port with the colon, if it has a sound one.
func splitHost(host string) (name, port string) {
	name, port, err := net.SplitHostPort(host)
	if err != nil || port == "" || strings.Trim(port, "0123456789") != "" {
		return strings.ToLower(host), ""
	}
	return strings.ToLower(name), ":" + port
}

// handler is a route. An error that it returns becomes the reply.
type handler func(w http.ResponseWriter, r *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := h(w, r); err != nil {
		fail(w, api.AsError(err).Kind.HTTPStatus(), err)
	}
}

func fail(w http.ResponseWriter, status int, err error) {
	_ = httpjson.Write(w, status, api.AsError(err))
}

func readJSON(w http.ResponseWriter, r *http.Request, into any) error {
	return httpjson.Read(w, r, maxRequestBytes, "Reload the page.", into)
}
