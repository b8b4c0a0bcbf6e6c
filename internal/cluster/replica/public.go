//go:build linux

package replica

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/cluster"
	"github.com/paddock-sandbox/paddock/internal/e2b"
	"github.com/paddock-sandbox/paddock/internal/edge"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
	"github.com/paddock-sandbox/paddock/internal/team"
)

const maxCreateBytes = 4 << 20

// Mount puts on a replica's port all that a cluster serves of what `paddock serve` does, and returns its handler.
func (r *Replica) Mount(front *edge.Server, native http.Handler) http.Handler {
	front.Relay = http.HandlerFunc(r.serveInside)
	r.operators.Mount(front, native)
	r.mountVendors(front)
	front.Handle("/mcp", http.HandlerFunc(r.serveMCP))
	for _, pattern := range e2b.Routes() {
		switch method, path, _ := strings.Cut(pattern, " "); {
		case strings.HasPrefix(path, "/uploads/"):
			front.HandleKeyless(pattern, r.atHome(func(request *http.Request) string { return request.PathValue("team") }))
		case strings.HasPrefix(path, "/volumecontent/"):
			front.HandleKeyless(pattern, http.HandlerFunc(r.serveContent))
		case strings.HasPrefix(path, "/volumes") && method != http.MethodGet:
			front.Handle(pattern, http.HandlerFunc(r.serveVolumes))
		case strings.Contains(path, "{sandbox}"):
			front.Handle(pattern, http.HandlerFunc(r.serveSandbox))
		case strings.HasSuffix(path, "/sandboxes") && method == http.MethodPost:
			front.Handle(pattern, http.HandlerFunc(r.serveCreate))
		case strings.Contains(path, "/templates"): // a build's files and its log are on one node
			front.Handle(pattern, r.atHome(teamOf))
		default:
			front.Handle(pattern, http.HandlerFunc(r.serveAnywhere))
		}
	}
	front.HandleKeyless("/files", http.HandlerFunc(r.serveSigned))
	front.Handle("/", http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		edge.Fail(w, api.Errorf(api.NotFound, "a cluster has no route %s %s", request.Method, request.URL.EscapedPath()).
			WithHint("docs/kubernetes.md lists what needs one host."))
	}))
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		// A key that was made or revoked through another replica counts at once.
		bearer := strings.TrimPrefix(strings.ToLower(request.Header.Get("Authorization")), "bearer ")
		if request.Header.Get("X-Api-Key") != "" || strings.HasPrefix(bearer, "e2b_") || strings.HasPrefix(bearer, api.OperatorKeyPrefix) {
			_ = r.CatchUp(request.Context())
		}
		front.ServeHTTP(w, request)
	})
}

func teamOf(request *http.Request) string { return team.From(request.Context()).Name }

func failAPI(w http.ResponseWriter) func(error) {
	return func(err error) {
		if api.IsKind(err, api.Unavailable) {
			w.Header().Set("Retry-After", "1")
		}
		edge.Fail(w, err)
	}
}

func (r *Replica) serveAnywhere(w http.ResponseWriter, request *http.Request) {
	(&trip{Replica: r, choose: (*cluster.View).Any}).forward(w, request, failAPI(w))
}

func homeOf(key string) func(*cluster.View) *api.Member {
	return func(v *cluster.View) *api.Member { return v.Home(key) }
}

func (r *Replica) atHome(key func(*http.Request) string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		(&trip{Replica: r, choose: homeOf(key(request))}).forward(w, request, failAPI(w))
	})
}

// templateKeys lists what a request's template may be, in the order in which a node looks.
func templateKeys(team, ref string) []string {
	name, _, _ := strings.Cut(strings.TrimPrefix(ref, team+"/"), ":")
	return []string{cluster.TemplateKey(team, strings.ToLower(name)), cluster.TemplateKey("", strings.TrimSuffix(ref, ":default"))}
}

// place makes the trip that of a team's new sandbox.
func (t *trip) place(team, template string) {
	keys := templateKeys(team, template)
	t.purpose, t.choose = cluster.PurposeCreate, func(v *cluster.View) *api.Member { return v.Place(keys...) }
}

func (r *Replica) serveCreate(w http.ResponseWriter, request *http.Request) {
	var asked struct {
		TemplateID   string
		VolumeMounts []json.RawMessage
	}
	t := &trip{Replica: r}
	if err := t.peek(request, maxCreateBytes, &asked); err != nil {
		edge.Fail(w, err)
		return
	}
	t.place(teamOf(request), cmp.Or(asked.TemplateID, api.BaseImage))
	if len(asked.VolumeMounts) > 0 && len(r.volumes.of(teamOf(request))) > 0 {
		t.purpose, t.volumesOf = "", teamOf(request) // a node that is being drained takes it, and moves it with the rest
	}
	if key := request.Header.Get("Idempotency-Key"); key != "" {
		t.choose = homeOf(key) // only a node can tell that it has seen the key
	}
	t.forward(w, request, failAPI(w))
}

func (r *Replica) serveSandbox(w http.ResponseWriter, request *http.Request) {
	t := &trip{Replica: r, sandbox: request.PathValue("sandbox"), team: teamOf(request)}
	t.forward(w, request, r.orKillLost(w, request, t.sandbox, failAPI(w)))
}

// removal matches the routes at which DELETE removes a sandbox.
var removal = regexp.MustCompile(`/sandbox(es)?/\{\w+\}$`)

func isRemoval(request *http.Request) bool {
	return request.Method == http.MethodDelete && removal.MatchString(request.Pattern)
}

// orKillLost lets the removal of a lost sandbox succeed.
func (r *Replica) orKillLost(w http.ResponseWriter, request *http.Request, id string, fail func(error)) func(error) {
	return func(err error) {
		if errors.Is(err, errLost) && isRemoval(request) {
			var killed bool
			killed, err = cluster.Get(request.Context(), r.Member, func(ctx context.Context) (bool, error) { return r.Store.KillLost(ctx, id) })
			if killed && err == nil {
				w.WriteHeader(http.StatusNoContent)
				return
			}
			err = cmp.Or[error](err, api.Errorf(api.Unavailable, "the sandbox's node has just returned").WithHint("Try again."))
		}
		fail(err)
	}
}

func (r *Replica) serveInside(w http.ResponseWriter, request *http.Request) {
	r.toInside(w, request, edge.TargetOf(request.Context()).SandboxID)
}

// serveSigned serves a signed URL, which names no sandbox.
func (r *Replica) serveSigned(w http.ResponseWriter, request *http.Request) {
	if request.Method != http.MethodOptions && request.URL.Query().Has("signature") {
		if id, _ := r.search(request.Context(), signerQuestion(request)); id != "" {
			r.toInside(w, request, id)
			return
		}
	}
	r.serveAnywhere(w, request) // which answers a browser's question, or refuses
}

// toInside words failures as a node would: the SDKs know a dead sandbox by 502 and "not found".
func (r *Replica) toInside(w http.ResponseWriter, request *http.Request, id string) {
	(&trip{Replica: r, purpose: cluster.PurposeInside, sandbox: id}).forward(w, request, func(err error) {
		status, message := api.AsError(err).Kind.HTTPStatus(), err.Error()
		if status == http.StatusNotFound {
			if status = http.StatusBadGateway; !errors.Is(err, errLost) {
				message = e2b.ErrGone.Message
			} else {
				message = "The sandbox was not found: " + message[strings.Index(message, errLost.Error()):]
			}
		}
		body := map[string]any{"code": status, "message": message, "sandboxId": id, "port": edge.TargetOf(request.Context()).Port}
		if request.Header.Get("Connect-Protocol-Version") != "" {
			body["code"] = "unavailable"
		}
		_ = httpjson.Write(w, status, body)
	})
}
