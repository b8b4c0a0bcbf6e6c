//go:build linux

package replica

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/adapter"
	"github.com/paddock-sandbox/paddock/internal/cluster"
	"github.com/paddock-sandbox/paddock/internal/daytona"
	"github.com/paddock-sandbox/paddock/internal/e2b"
	"github.com/paddock-sandbox/paddock/internal/edge"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
	"github.com/paddock-sandbox/paddock/internal/vercel"
)

func (r *Replica) mountVendors(front *edge.Server) {
	for _, v := range []adapter.Vendor{daytona.API(), vercel.API()} {
		for _, pattern := range append(v.Patterns(), "/"+v.Name+"/") {
			front.Handle(pattern, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) { r.serveVendor(v, w, request) }))
		}
	}
	front.HandleKeyless(daytona.EventsRoute, http.HandlerFunc(r.serveAnywhere))
}

func (r *Replica) serveVendor(v adapter.Vendor, w http.ResponseWriter, request *http.Request) {
	fail := func(err error) {
		status, message := e2b.Explain(request, err)
		_ = httpjson.Write(w, status, v.Failure(status, message))
	}
	ref := request.PathValue("sandbox")
	if strings.HasSuffix(request.Pattern, "/snapshots") {
		ref = request.URL.Query().Get("name")
	}
	t := &trip{Replica: r, team: teamOf(request), choose: (*cluster.View).Any}
	var err error
	switch {
	case ref != "":
		t.sandbox, err = r.resolve(request.Context(), t.team, v.Name, ref)
		fail = r.orKillLost(w, request, t.sandbox, fail)
	case request.Method == http.MethodPost && strings.HasSuffix(strings.TrimSuffix(request.Pattern, "es"), "/sandbox"):
		var asked struct{ Snapshot, Image string }
		err = t.peek(request, maxCreateBytes, &asked)
		t.place(t.team, cmp.Or(asked.Snapshot, asked.Image, api.BaseImage))
	}
	if err != nil {
		fail(err)
		return
	}
	t.forward(w, request, fail)
}
