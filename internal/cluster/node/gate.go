//go:build linux

package node

import (
	"context"
	"net/http"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/cluster"
	"github.com/paddock-sandbox/paddock/internal/e2b/envd"
	"github.com/paddock-sandbox/paddock/internal/edge"
	"github.com/paddock-sandbox/paddock/internal/observed"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Gate returns the handler of the node's port, where replicas bring what callers have sent them.
func (n *Node) Gate(public, native http.Handler) http.Handler {
	signer, operator := envd.Signer(n.sandboxes), n.Operator(native)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !cluster.IsMember(r.TLS) {
			w.Header().Set("Connection", "close")
			edge.Fail(w, api.Errorf(api.Denied, "this is a node of a cluster, which serves only its members").WithHint("Use the address of the replicas."))
			return
		}
		id, purpose, next := r.Header.Get(cluster.HeaderSandbox), r.Header.Get(cluster.HeaderPurpose), n.inStep(public)
		volumesOf := r.Header.Get(cluster.HeaderVolumes)
		r = asItCame(r)
		switch purpose {
		case cluster.PurposeSigner:
			w.Header().Set(cluster.HeaderSandbox, signer(r))
			return
		case cluster.PurposeOwns:
			next = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set(cluster.HeaderSandbox, id) })
		case cluster.PurposeOperator:
			next = operator
		case cluster.PurposeInside:
			next = public
		case cluster.PurposeOperatorCreate:
			w, next = reportingWriter{w, n}, operator
			fallthrough
		case cluster.PurposeCreate:
			defer n.creating.Add(-1)
			if n.creating.Add(1); n.isDraining() {
				sendElsewhere(w, nil)
				return
			}
		}
		switch {
		case id != "":
			serveAdmitted(w, r, n.admit, id, next)
		case volumesOf != "":
			serveAdmitted(w, r, n.admitToVolumes, volumesOf, next)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// asItCame undoes what the hop has changed.
func asItCame(r *http.Request) *http.Request {
	r = r.WithContext(r.Context())
	if r.RemoteAddr = r.Header.Get(cluster.HeaderRemote); r.Header.Get(cluster.HeaderScheme) != "https" {
		r.TLS = nil
	}
	if key := r.Header.Get(cluster.HeaderOperator); key != "" {
		r = r.WithContext(audit.WithCaller(r.Context(), api.AuditEvent{Key: key, Remote: r.RemoteAddr}))
	}
	for name := range r.Header {
		if strings.HasPrefix(name, cluster.HeaderPrefix) && name != envd.ResumeHeader {
			delete(r.Header, name)
		}
	}
	return r
}

// sendElsewhere leaves the wording of any failure to the replica, which knows the caller's protocol.
func sendElsewhere(w http.ResponseWriter, failure error) {
	reason := "-"
	if failure != nil {
		reason = failure.Error()
	}
	w.Header().Set(cluster.HeaderElsewhere, reason)
	w.WriteHeader(http.StatusMisdirectedRequest)
}

// inStep has a call see all that was done on any node before it, and all nodes see
// what it did before its reply begins. In an outage it goes on with what this node knows.
func (n *Node) inStep(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = n.CatchUp(r.Context())
		observed.Serve(w, r, next, func(int) {
			if r.Method != http.MethodGet {
				_ = n.flush(r.Context())
			}
		})
	})
}

// reportingWriter is for a reply that has begun before it names the sandbox that was made.
type reportingWriter struct {
	http.ResponseWriter
	node *Node
}

func (w reportingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w reportingWriter) Write(data []byte) (int, error) {
	_ = w.node.flush(w.node.alive) // or else it is reported later
	return w.ResponseWriter.Write(data)
}

// Operator is the native API of a node, on its own socket too.
func (n *Node) Operator(native http.Handler) http.Handler {
	next := n.inStep(native)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r)
		if r.Method != http.MethodGet && (strings.HasPrefix(r.URL.Path, "/v1/images") || r.URL.Path == "/v1/builds") {
			n.attempt("sharing images", n.syncImages) // before the reply ends
		}
	})
}

func serveAdmitted(w http.ResponseWriter, r *http.Request, admit func(context.Context, string, *call) (func(), error), id string, next http.Handler) {
	ctx, cut := context.WithCancelCause(r.Context())
	defer cut(nil)
	c := &call{cut: cut}
	leave, err := admit(ctx, id, c)
	if leave == nil {
		sendElsewhere(w, err)
		return
	}
	defer leave()
	observed.Serve(w, r.WithContext(ctx), next, func(int) {
		w.Header().Del(cluster.HeaderElsewhere) // a guest's server must not steer the replica
		c.resumable.Store(envd.Resumable(r))
	})
}

// admit returns nil unless the sandbox is this node's. Only for one at rest does it have to ask.
func (n *Node) admit(ctx context.Context, id string, c *call) (leave func(), err error) {
	for asked := false; ; asked = true {
		if leave, err = n.doors.enter(ctx, id, c); err != nil {
			return nil, err
		}
		t, here := n.sandboxes.Lasting(id)
		if here && (asked || t.State != api.Archived) {
			return leave, nil
		}
		if leave(); asked || here && n.passOn(ctx, t) {
			return nil, nil
		}
		if here, err = n.settle(ctx, id, true); !here {
			return nil, err
		}
	}
}

// passOn gives up an archived sandbox that another node has more room to wake, or whose volumes have gone.
func (n *Node) passOn(ctx context.Context, t sandbox.Tenant) bool {
	if hasTeamVolumes(t) {
		held, err := n.takeVolumes(ctx, t.Team)
		return !held && err == nil && n.move(n.alive, t.ID) == nil
	}
	if !isMovable(t) || cluster.HasRoom(n.load()) {
		return false
	}
	others, err := n.others(ctx)
	if better := others.Place(); err != nil || better == nil || !cluster.HasRoom(better.Load) {
		return false
	}
	return n.move(n.alive, t.ID) == nil
}
