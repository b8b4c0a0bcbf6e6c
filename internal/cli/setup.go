package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/termsafe"
)

// createWithSetup shows the set-up as it runs. If ctx ends first, the daemon removes the sandbox.
func (a *app) createWithSetup(ctx context.Context, request api.CreateRequest) (*api.Sandbox, error) {
	if err := a.refreshSecrets(ctx, request.Setup.Network.Secrets); err != nil {
		return nil, err
	}
	ran, command := "", termsafe.Line(request.Setup.Command)
	sandbox, err := a.client.CreateWithEvents(ctx, request, func(event api.CreateEvent) {
		switch {
		case event.Setup == api.SetupReused:
			a.sayf("using the saved set-up (--setup-again runs it anew)")
		case event.Setup == api.SetupStarted && event.Reason != "":
			ran = event.ID
			a.sayf("setting up again, since %s: %s", event.Reason, command)
		case event.Setup == api.SetupStarted:
			ran = event.ID
			a.sayf("setting up: %s", command)
		case event.Reason != "":
			a.sayf("the set-up's result is not saved, since %s", event.Reason)
		}
		_, _ = a.stderr.Write(event.Output) // as any command's output is
	})
	if a.abandoned = ran; err != nil && ran != "" && ctx.Err() == nil && api.IsKind(err, api.Conflict) {
		a.reportBlockedSetup(ctx, ran)
	}
	return sandbox, err
}

func (a *app) reportBlockedSetup(ctx context.Context, id string) {
	summary, err := a.client.NetSummary(ctx, id, api.NetLogQuery{Verdict: api.NetDeny})
	if err != nil || len(summary.Blocked) == 0 {
		return
	}
	a.sayf("the set-up's network was blocked (`paddock net log %s` has it all):", id)
	for _, blocked := range summary.Blocked[:min(len(summary.Blocked), maxBlockedLines)] {
		fmt.Fprintln(a.stderr, "  "+termsafe.Line(strings.Replace(describeBlocked(blocked), " --allow ", " --setup-allow ", 1)))
	}
}
