//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/daytona"
	"github.com/paddock-sandbox/paddock/internal/vercel"
)

func TestOtherVendors(t *testing.T) {
	e := New(t)
	e.UseBase()
	l := e.Lab()
	a, banned := l.HTTPS("a.example.com", nil), l.HTTPS("banned.example.com", nil)
	l.HTTPS("b.example.com", nil)
	s := e.Serve("--deny-egress", "banned.example.com")
	runVendors(t, s)
	if banned.Connections() > 0 {
		t.Error("a key got past the operator's limits")
	}
	if !strings.Contains(fmt.Sprint(a.Requests()), "made-up-value") {
		t.Errorf("the header of a network rule did not arrive: %v", a.Requests())
	}
	if left := e.Sandboxes(); len(left) > 0 {
		t.Errorf("deleted sandboxes are still there: %v", left)
	}
	e.Run("audit", "--team", "default", "-n", "1000").WantInStdout("/daytona/sandbox").WantInStdout("/vercel/v3/sandboxes")
	wantVendorsApart(t, s)
}

func runVendors(t *testing.T, s *Server) {
	e, addressOfB := s.env, s.env.Lab().Addr("b.example.com").String()
	install := exec.CommandContext(t.Context(), "../../scripts/node22.sh") // `make test-deps` has done the work
	install.Stderr = os.Stderr
	node22, err := install.Output()
	e.must(err)

	// The first Node only starts the second, with its own environment.
	const launch = `process.exit(require('child_process').spawnSync(process.argv[1], process.argv.slice(2), { stdio: 'inherit' }).status ?? 1)`
	programs := []*Process{
		s.Node("vendors/daytona.mjs", addressOfB).Start(),
		s.Node("--input-type=commonjs", "-e", launch, strings.TrimSpace(string(node22)), "vendors/vercel.mjs", addressOfB).Start(),
	}
	for _, program := range programs {
		if result := program.Wait(); result.Status != 0 {
			t.Errorf("status %d:\n%s", result.Status, result.Stderr)
		}
	}
}

// wantVendorsApart tries every route on one team's things with another team's key, and with none.
func wantVendorsApart(t *testing.T, s *Server) {
	other := s.NewKey("other")
	call := func(key, method, target, body string, want int, hidden ...string) string {
		t.Helper()
		status, reply := s.Call(method, target, body, "Authorization", "Bearer "+key)
		if status != want || slices.ContainsFunc(hidden, func(text string) bool { return strings.Contains(reply, text) }) {
			t.Errorf("%s %s gave %d, not %d, or shows too much: %s", method, target, status, want, reply)
		}
		return reply
	}
	var made struct {
		ID                string
		Session, Snapshot struct{ ID string }
	}
	create := func(target, body string, into any) {
		t.Helper()
		s.env.must(json.Unmarshal([]byte(call(s.Key, "POST", target, body, http.StatusOK)), into))
	}
	create("/daytona/sandbox", `{"name": "ours"}`, &struct{ ID *string }{&made.ID})
	create("/vercel/v3/sandboxes", `{"name": "ours"}`, &made)
	create("/vercel/v2/sandboxes/sessions/"+made.Session.ID+"/snapshot", "", &made)

	for id, patterns := range map[string][]string{made.ID: daytona.API().Patterns(), made.Session.ID: vercel.API().Patterns()} {
		for _, pattern := range patterns {
			for _, ref := range []string{id, "ours"} {
				method, target, _ := strings.Cut(strings.NewReplacer("{sandbox}", ref, "{snapshot}", made.Snapshot.ID).Replace(pattern), " ")
				target = regexp.MustCompile(`\{\w+\}`).ReplaceAllString(target, "1")
				call("wrong", method, target, "", http.StatusUnauthorized)
				switch {
				case strings.Contains(pattern, "{sandbox}"):
					if reply := call(other, method, target, "", http.StatusNotFound); !strings.Contains(reply, ref+`\" was not found`) {
						t.Errorf("%s got as far as another team's sandbox: %s", pattern, reply)
					}
				case strings.Contains(pattern, "{snapshot}"):
					call(other, method, target, "", http.StatusNotFound)
				}
			}
		}
	}
	for list, item := range map[string]string{"/daytona/sandbox": made.ID, "/vercel/v2/sandboxes": made.Session.ID, "/vercel/v2/sandboxes/snapshots": made.Snapshot.ID} {
		call(other, "GET", list, "", http.StatusOK, item)
		if !strings.Contains(call(s.Key, "GET", list, "", http.StatusOK), item) {
			t.Errorf("%s does not show %s to its own team", list, item)
		}
	}
	call(other, "POST", "/daytona/sandbox", fmt.Sprintf(`{"snapshot": %q}`, made.Snapshot.ID), http.StatusNotFound)
	call(other, "POST", "/vercel/v3/sandboxes", fmt.Sprintf(`{"image": %q}`, made.Snapshot.ID), http.StatusNotFound)
	call(other, "POST", "/vercel/v3/sandboxes", fmt.Sprintf(`{"source": {"type": "snapshot", "snapshotId": %q}}`, made.Snapshot.ID), http.StatusNotFound)

	// A filter that is passed over would hand every sandbox to a loop that deletes.
	call(s.Key, "GET", "/vercel/v2/sandboxes?tags=job", "", http.StatusBadRequest)
	call(s.Key, "GET", "/vercel/v2/sandboxes?tags=a:1&tags=b:2", "", http.StatusBadRequest)

	s.env.Must("team", "set", "default", "--sandboxes", "2")
	call(s.Key, "POST", "/daytona/sandbox", "", http.StatusTooManyRequests)
	call(s.Key, "POST", "/vercel/v3/sandboxes", "", http.StatusTooManyRequests)
	call(other, "POST", "/daytona/sandbox", `{"name": "ours"}`, http.StatusOK, made.ID)
}
