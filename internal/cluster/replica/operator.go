//go:build linux

package replica

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/cluster"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Process is what a replica's socket says of, and does to, the replica itself.
type Process struct {
	Status func() api.DaemonStatus
	Server api.ServerStatus
	Stop   func()
}

// clusterWide are the native routes whose subjects all nodes share, so that any can serve them.
var clusterWide = []string{
	"/v1/teams", "/v1/teams/", "/v1/keys", "/v1/keys/", "/v1/images", "/v1/images/", "/v1/builds", "/v1/builds/",
	"GET /v1/schedules", "/v1/usage", "/v1/cost", "/v1/openapi.json", "/v1/secrets", "/v1/secrets/", "/v1/tiers", "/v1/tiers/",
}

// Operator returns the native API of a replica's socket and of operators' links: the whole cluster, as the command line sees it.
func (r *Replica) Operator(self Process) http.Handler {
	mux := http.NewServeMux()
	for pattern, answer := range map[string]func(*http.Request) (any, error){
		"GET /v1/daemon":       func(*http.Request) (any, error) { return self.Status(), nil },
		"POST /v1/daemon/stop": func(*http.Request) (any, error) { self.Stop(); return nil, nil },
		"GET /v1/server":       func(*http.Request) (any, error) { return self.Server, nil },
		"GET /v1/members":      func(request *http.Request) (any, error) { return r.Members(request.Context()) },
		"GET /v1/sandboxes":    r.listAll,
		"GET /v1/audit":        r.readAudit,
		"/":                    refuse,

		"POST /v1/sandboxes/{ref}/snapshots": refuse,
		"GET /v1/sandboxes/{ref}/move/":      refuse,
		"POST /v1/sandboxes/{ref}/move/":     refuse,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, request *http.Request) {
			if value, err := answer(request); err != nil {
				failNative(w)(err)
			} else {
				_ = httpjson.Write(w, http.StatusOK, value)
			}
		})
	}
	for _, pattern := range clusterWide {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, request *http.Request) {
			(&trip{Replica: r, purpose: cluster.PurposeOperator, choose: homeOf(audit.Local)}).forward(w, request, failNative(w))
		})
	}
	mux.HandleFunc("POST /v1/sandboxes", r.createAnywhere)
	for _, rest := range []string{"", "/"} {
		mux.HandleFunc("/v1/bases"+rest, r.serveBase)
		mux.HandleFunc("/v1/sandboxes/{ref}"+rest, r.serveOwn)
		mux.HandleFunc("/v1/schedules/{ref}"+rest, r.serveSchedule)
	}
	return mux
}

func failNative(w http.ResponseWriter) func(error) {
	return func(err error) { _ = httpjson.Write(w, api.AsError(err).Kind.HTTPStatus(), api.AsError(err)) }
}

func refuse(request *http.Request) (any, error) {
	return nil, api.Errorf(api.Unsupported, "a cluster's replica does not serve %s %s, which is about one host", request.Method, request.URL.EscapedPath()).
		WithHint("Run the command on a node. docs/kubernetes.md lists what a cluster does.")
}

func (r *Replica) serveOwn(w http.ResponseWriter, request *http.Request) {
	if id, err := r.resolve(request.Context(), "", "", request.PathValue("ref")); err != nil {
		failNative(w)(err)
	} else {
		r.toOwner(w, request, id)
	}
}

func (r *Replica) toOwner(w http.ResponseWriter, request *http.Request, id string) {
	fail := failNative(w)
	if request.URL.Query().Get("force") == "true" {
		fail = r.orKillLost(w, request, id, fail)
	} else if isRemoval(request) {
		fail = func(err error) {
			if errors.Is(err, errLost) {
				err = api.Errorf(api.Conflict, "sandbox %s is lost with its node, and may hold work that was not applied", id).
					WithHint("It comes back if the node does. To give it up, run `paddock rm --force %s`.", id)
			}
			failNative(w)(err)
		}
	}
	(&trip{Replica: r, purpose: cluster.PurposeOperator, sandbox: id}).forward(w, request, fail)
}

func (r *Replica) serveSchedule(w http.ResponseWriter, request *http.Request) {
	ref := request.PathValue("ref")
	schedules, err := cluster.Get(request.Context(), r.Member, r.Store.Schedules)
	for _, schedule := range schedules {
		if schedule.ID == ref || schedule.Name == ref {
			r.toOwner(w, request, schedule.Sandbox)
			return
		}
	}
	if err == nil {
		err = api.Errorf(api.NotFound, "there is no schedule %q", ref).WithHint("List them with `paddock schedule ls`.")
	}
	failNative(w)(err)
}

func (r *Replica) listAll(request *http.Request) (any, error) {
	rows, err := cluster.Get(request.Context(), r.Member, r.Store.Placements)
	all, view := []api.Sandbox{}, r.view.Load()
	for _, row := range rows {
		var t sandbox.Tenant
		if err := r.Secret.Unpack(row.ID, row.Details, &t); err != nil {
			return nil, err
		}
		if t.State, t.PID = row.State, 0; view.Node(row.Node) != nil {
			t.Node = view.Node(row.Node).Name
		}
		all = append(all, t.Sandbox)
	}
	return all, err
}

// readAudit merges the logs of the nodes, each of which records the calls that it has served.
func (r *Replica) readAudit(request *http.Request) (any, error) {
	question := &http.Request{Method: http.MethodGet, URL: &url.URL{Path: request.URL.Path, RawQuery: request.URL.RawQuery}, Header: http.Header{
		cluster.HeaderPurpose: {cluster.PurposeOperator},
	}}
	var mu sync.Mutex
	all := []api.AuditEvent{}
	err := r.eachNode(request.Context(), func(ctx context.Context, node *api.Member) error {
		reply, err := r.send(node, question.WithContext(ctx))
		if err != nil {
			return api.Errorf(api.Unavailable, "reading the log of node %s: %w", node.Name, err)
		}
		defer reply.Body.Close()
		if reply.StatusCode != http.StatusOK {
			failure := &api.Error{Kind: api.Internal, Message: reply.Status}
			_ = json.NewDecoder(reply.Body).Decode(failure) // or else the status says it
			return failure
		}
		var events []api.AuditEvent
		err = json.NewDecoder(reply.Body).Decode(&events)
		mu.Lock()
		defer mu.Unlock()
		all = append(all, events...)
		return err
	})
	slices.SortStableFunc(all, func(a, b api.AuditEvent) int { return a.Time.Compare(b.Time) })
	if limit, _ := strconv.Atoi(request.URL.Query().Get("limit")); limit > 0 {
		all = all[max(0, len(all)-limit):]
	}
	return all, err
}
