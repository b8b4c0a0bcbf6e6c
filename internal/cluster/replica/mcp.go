//go:build linux

package replica

import (
	"cmp"
	"net/http"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/cluster"
	"github.com/paddock-sandbox/paddock/internal/edge"
)

// serveMCP sends each message to the node of the sandbox that it names. There is no session to keep.
func (r *Replica) serveMCP(w http.ResponseWriter, request *http.Request) {
	var message struct {
		Params struct {
			Name      string
			Arguments struct{ Sandbox string }
		}
	}
	t, query := &trip{Replica: r, team: teamOf(request), choose: (*cluster.View).Any}, request.URL.Query()
	if err := t.peek(request, sdk.DefaultMaxLineLength, &message); err != nil {
		edge.Fail(w, err)
		return
	}
	if message.Params.Name == "create_sandbox" {
		t.place(t.team, cmp.Or(query.Get("image"), api.BaseImage))
	} else {
		t.sandbox = cmp.Or(message.Params.Arguments.Sandbox, query.Get("sandbox"))
	}
	t.forward(w, request, func(err error) {
		if t.sandbox != "" && api.IsKind(err, api.NotFound) { // a node words that for the model
			t.sandbox = ""
			t.forward(w, request, failAPI(w))
		} else {
			failAPI(w)(err)
		}
	})
}
