//go:build linux

package replica

import (
	"encoding/json"
	"net/http"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/cluster"
)

// createAnywhere places one of the operator's own sandboxes, which is how a batch spreads over the nodes.
func (r *Replica) createAnywhere(w http.ResponseWriter, request *http.Request) {
	t, fail := &trip{Replica: r, purpose: cluster.PurposeOperatorCreate}, failNative(w)
	if err := t.hold(request, maxCreateBytes); err != nil {
		fail(err)
		return
	}
	var asked api.CreateRequest
	_ = json.Unmarshal(t.body, &asked) // the node says what is wrong with it
	if asked.Name != "" || asked.Workspace != nil || len(asked.Shares)+len(asked.Volumes)+len(asked.Network.Secrets) > 0 {
		fail(api.Errorf(api.Unsupported, "a sandbox that may go to any node cannot have a name, a workspace, shares, volumes or secrets").
			WithHint("Run the command on a node."))
		return
	}
	request.RemoteAddr = audit.Local
	t.choose = func(v *cluster.View) *api.Member { return v.Place(cluster.TemplateKey("", asked.Image)) }
	t.forward(w, request, fail)
}
