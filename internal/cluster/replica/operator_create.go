//go:build linux

package replica

import (
	"net/http"
	"net/url"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/cluster"
	"github.com/paddock-sandbox/paddock/internal/e2b"
)

// createAnywhere places one of the operator's own sandboxes. One with a project goes where that was sent.
func (r *Replica) createAnywhere(w http.ResponseWriter, request *http.Request) {
	t, fail := &trip{Replica: r, purpose: cluster.PurposeOperatorCreate}, failNative(w)
	var asked api.CreateRequest
	if err := t.peek(request, maxCreateBytes, &asked); err != nil {
		fail(err)
		return
	}
	if len(asked.Shares)+len(asked.Volumes) > 0 {
		fail(api.Errorf(api.Unsupported, "on a cluster, your own sandboxes cannot have --mount, --share or --volume, which would tie them to one node").
			WithHint("Work on a copy, and bring other files with `paddock cp`. A team's sandboxes can have volumes."))
		return
	}
	if asked.Name != "" {
		release, err := r.ClaimName(request.Context(), e2b.NameMark("", "", asked.Name), asked.Name)
		if err != nil {
			fail(err)
			return
		}
		defer release()
	}
	t.choose = func(v *cluster.View) *api.Member { return v.Place(cluster.TemplateKey("", asked.Image)) }
	if asked.Workspace != nil {
		t.choose = homeOf(string(asked.Workspace.Folder))
	}
	t.forward(w, request, fail)
}

// serveBase keeps a project's uploads on one node, so that only what has changed is sent again.
func (r *Replica) serveBase(w http.ResponseWriter, request *http.Request) {
	folder, _ := url.QueryUnescape(request.Header.Get(client.ForFolderHeader)) // any key will do
	query := request.URL.Query()
	query.Del("boot") // a node may share the caller's kernel, but not its files
	request.URL.RawQuery = query.Encode()
	t := &trip{Replica: r, purpose: cluster.PurposeOperator, sandbox: request.Header.Get(client.ForSandboxHeader), choose: homeOf(folder)}
	t.forward(w, request, failNative(w))
}
