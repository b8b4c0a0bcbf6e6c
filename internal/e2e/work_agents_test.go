//go:build linux && work

package e2e

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/lab"
)

// Faults of this kind show once in dozens of starts, so each run is a whole one, in a new sandbox.
func TestWorkAgents(t *testing.T) {
	runs, err := strconv.Atoi(cmp.Or(os.Getenv("PADDOCK_TEST_AGENT_RUNS"), "100"))
	if err != nil || runs < 1 {
		t.Fatal("PADDOCK_TEST_AGENT_RUNS must be a number above 0")
	}
	for _, agent := range agents {
		t.Run(agent.argv[0], func(t *testing.T) {
			everywhere(t, func(t *testing.T, e *Env) {
				key := "made-up-" + rand.Text()
				var model atomic.Pointer[lab.Model] // one serves a bounded number of turns
				withAgents(t, e).HTTPS(agent.host, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { model.Load().ServeHTTP(w, r) }))
				e.Environ = append(e.Environ, agent.variable+"="+key)
				passed := 0
				for range runs {
					model.Store(&lab.Model{Command: agentEdit, Accepts: func(got string) bool { return got == key }})
					run := e.Command(slices.Concat([]string{"run", "--name", "job", "--timeout", "10m", "--"}, agent.argv, []string{"edit the notes"})...)
					run.Timeout = workPatience
					result, diff := run.Run(), e.Run("diff", "job")
					if result.Status == 0 && strings.Contains(result.Stdout, lab.ModelAnswer) && strings.Count(diff.Stdout, "+edited\n") == 1 {
						passed++
					} else {
						t.Errorf("%s\n%s", result, diff)
					}
					e.Must("rm", "--force", "job")
				}
				t.Logf("%d of %d runs passed", passed, runs)
			})
		})
	}
}
