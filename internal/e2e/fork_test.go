//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/store"
)

// nodeFetcher answers with a value of its memory, its clock, and what it fetched over a connection that it keeps.
const nodeFetcher = `
const value = crypto.randomUUID();
const get = () => fetch("https://api.example.com/").then(reply => reply.text());
require("http").createServer(async (_, out) => {
	const text = await get().catch(() => "failed");
	out.end(value + " " + Date.now() + " " + text);
}).listen(8000, "127.0.0.1");`

func TestNodeFetchesAfterPauseAndForkUnderItsOwnRules(t *testing.T) {
	e := NewOrdinary(t)
	e.Lab().HTTPS("api.example.com", nil)
	parent := e.Create("--allow", "api.example.com")
	e.Must("exec", "--detach", parent, "--", "node", "-e", nodeFetcher)
	const ask = "curl -fsS --max-time 60 http://127.0.0.1:8000"
	var first Result
	WaitFor(t, "the server", func() bool { first = guestShell(e, parent, ask); return first.Status == 0 })
	value := strings.Fields(first.Stdout)[0]
	wantFetch := func(id, want string) {
		t.Helper()
		early := time.Now().Add(-time.Second)
		got := strings.Fields(guestShell(e, id, ask).WantStatus(0).Stdout)
		millis, _ := strconv.ParseInt(got[1], 10, 64)
		if clock := time.UnixMilli(millis); got[0] != value || got[2] != want || clock.Before(early) || clock.After(time.Now().Add(time.Second)) {
			t.Fatalf("at %d, %s says %q", early.UnixMilli(), id, got)
		}
	}
	wantFetch(parent, "hello")
	forks := strings.Fields(e.Must("fork", "-n", "2", parent))
	e.Must("pause", parent)
	e.Must("net", "deny", forks[0], "api.example.com")
	wantFetch(forks[0], "failed")
	wantFetch(forks[1], "hello")
	wantFetch(parent, "hello")
	awaitNetEvent(t, e, forks[0], "the refusal", func(event api.NetEvent) bool { return event.Verdict == api.NetDeny })
	for _, id := range []string{parent, forks[1]} {
		if log := e.Must("net", "log", "--json", id); strings.Contains(log, `"`+string(api.NetDeny)+`"`) || !strings.Contains(log, "api.example.com") {
			t.Errorf("the log of %s is not its own:\n%s", id, log)
		}
	}
}

func TestWaitingOnARequestIsNotIdle(t *testing.T) {
	e := NewOrdinary(t)
	answer := make(chan struct{})
	model := e.Lab().HTTPS("model.example.com", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-answer:
			fmt.Fprint(w, "thought")
		case <-r.Context().Done():
		}
	}))
	id := e.Create("--idle", "2s", "--allow", "model.example.com")
	e.Must("exec", "--detach", id, "--", "curl", "-sS", "-o", "/tmp/answer", "https://model.example.com")
	WaitFor(t, "the request", func() bool { return model.Connections() > 0 })
	awaitState(t, e, e.Create("--idle", "3s"), api.Paused)
	if state := e.Inspect(id).State; state != api.Running {
		t.Fatalf("it is %s", state)
	}
	close(answer)
	awaitState(t, e, id, api.Paused)
	e.Run("exec", id, "--", "cat", "/tmp/answer").WantStdout("thought")
}

func TestAnEchoOverPipesGoesOnAfterAPause(t *testing.T) {
	e := NewOrdinary(t)
	id := e.Create()
	echo := e.Command("exec", id, "--", "cat").Start()
	echo.Send("first\n")
	echo.Expect("first")
	e.Must("pause", id)
	rest := strings.Repeat("x", 8192) + "\nshort\n"
	echo.Send(rest)
	if echo.Expect("short\n"); echo.Stdout() != "first\n"+rest {
		t.Errorf("got %q", echo.Stdout())
	}
	e.Must("rm", id)
	echo.Wait()
}

func TestAForkHasItsOwnTokenGitAndSync(t *testing.T) {
	e := New(t)
	e.Shell("echo one >theirs; echo one >mine; git init -q; git add .; git commit -qm first")
	parent := e.Create("--workspace", ".")
	e.Must("exec", parent, "--", "sh", "-c", "git status; echo two >>theirs")
	forks := strings.Fields(e.Must("fork", parent) + e.Must("fork", parent))
	e.Run("exec", forks[0], "--", "git", "status", "--short").WantStdout(" M theirs\n")
	e.WriteFile("mine", "synced\n")
	e.Must("sync", forks[0])
	e.WriteFile("mine", "continued\n")
	e.Run("run", "--continue", "--", "sh", "-c", "echo $PADDOCK_SANDBOX_ID").WantStdout(forks[1] + "\n")
	for id, want := range map[string]string{parent: "one\n", forks[0]: "synced\n", forks[1]: "continued\n"} {
		e.Run("exec", id, "--", "cat", "mine").WantStdout(want)
		e.Run("diff", "--name-only", id).WantStdout("theirs\n")
	}
	tokens := agentTokens(t, e)
	if a, b, c := tokens[parent], tokens[forks[0]], tokens[forks[1]]; a == b || a == c || b == c {
		t.Error("two sandboxes have one token")
	}
}

func TestAPooledGuestGetsANewToken(t *testing.T) {
	e := New(t)
	e.Environ = append(e.Environ, "PADDOCK_POOL_MEMORY=256M")
	e.Create()
	spare := awaitSpares(t, e, 1)[0]
	before := agentTokens(t, e)[spare]
	if id := e.Create(); id != spare || before == "" || agentTokens(t, e)[id] == before {
		t.Errorf("the pool had %s, and the create gave %s; or its token is the same", spare, id)
	}
	e.Must("exec", spare, "--", "true")
}

func agentTokens(t *testing.T, e *Env) map[string]string {
	t.Helper()
	tokens := map[string]string{}
	eachRecord(t, e, func(_ *store.Store, row store.Sandbox, details map[string]any) {
		tokens[row.ID], _ = details["token"].(string)
	})
	return tokens
}
