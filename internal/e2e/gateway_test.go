//go:build linux

package e2e

import (
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

// guestShell runs a script in a sandbox.
func guestShell(e *Env, id, script string) Result {
	e.t.Helper()
	return e.Run("exec", id, "--", "bash", "-c", script)
}

// eachLink runs a test over the default tier's link, and over the host kernel's, started in both ways.
func eachLink(t *testing.T, test func(t *testing.T, e *Env)) {
	t.Run("default", func(t *testing.T) { test(t, NewOrdinary(t)) })
	eachLaunch(t, test)
}

// awaitNetEvent waits until a sandbox's log has an entry that match accepts.
func awaitNetEvent(t *testing.T, e *Env, id, what string, match func(api.NetEvent) bool) {
	t.Helper()
	WaitFor(t, "the log to show "+what, func() bool {
		for line := range strings.Lines(e.Must("net", "log", "--json", id)) {
			var event api.NetEvent
			if (Result{Stdout: line, t: t}).JSON(&event); match(event) {
				return true
			}
		}
		return false
	})
}

func TestGatewayPassesOnlyWhatIsAllowed(t *testing.T) {
	EachTier(t, func(t *testing.T, e *Env) {
		l := e.Lab()
		l.HTTP("open.example.com", nil)
		l.HTTPS("open.example.com", nil)
		narrow := l.HTTPS("narrow.example.com", nil)
		closedHTTP, closedHTTPS := l.HTTP("closed.example.com", nil), l.HTTPS("closed.example.com", nil)
		id := e.Create("--name", "box", "--allow", "open.example.com", "--allow", "GET narrow.example.com/public")

		guestShell(e, id, "curl -fsS http://open.example.com https://OPEN.example.com. https://narrow.example.com/public/a").
			WantStdout("hello from open.example.com\nhello from open.example.com\nhello from narrow.example.com\n")
		guestShell(e, id, "curl -sS -i http://closed.example.com").WantInStdout("403", "Blocked by the Paddock sandbox", "paddock net allow box")
		guestShell(e, id, "curl -sS https://closed.example.com").WantStatus(7)
		guestShell(e, id, "curl -sS -d x https://narrow.example.com/public/a").WantInStdout("POST /public/a on narrow.example.com")
		if closedHTTP.Connections()+closedHTTPS.Connections() > 0 || l.Asked("closed") || len(narrow.Requests()) != 1 {
			t.Errorf("something got out: DNS was asked %v, and the narrow host %v", l.Questions(), narrow.Requests())
		}
		awaitNetEvent(t, e, id, "the refusal", func(event api.NetEvent) bool {
			return event.Host == "closed.example.com" && event.Port == 443 && event.Verdict == api.NetDeny
		})
		awaitNetEvent(t, e, id, "the bytes", func(event api.NetEvent) bool {
			return event.Kind == api.NetClose && event.Port == 443 && event.BytesReceived > 0 && event.Error == ""
		})
	})
}
