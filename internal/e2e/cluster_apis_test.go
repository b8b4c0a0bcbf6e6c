//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

const loopbackReplica = "http://127.0.0.1:7233"

// apiStory has one replica on loopback, where a key may cross in the clear, and two nodes.
type apiStory struct {
	*labCluster
	replica, a, b *member
	cli           operator
	web           *Server
}

func newAPIStory(t *testing.T) *apiStory {
	if os.Getenv("PADDOCK_TEST_FULL") == "" {
		t.Skip("`make test-cluster` runs this")
	}
	s := &apiStory{labCluster: newLabCluster(t)}
	s.replica, s.a, s.b = s.member(api.RoleReplica, "api1"), s.member(api.RoleNode, "a"), s.member(api.RoleNode, "b")
	for _, m := range []*member{s.replica, s.a, s.b} {
		m.environ = append(m.environ, "PADDOCK_URL="+loopbackReplica, "PADDOCK_DOMAIN=localhost:7233", "PADDOCK_DENY_EGRESS=banned.example.com")
	}
	s.replica.environ = append(s.replica.environ, "PADDOCK_LISTEN=127.0.0.1:7233")
	s.cli = s.replica.start().command
	s.web = &Server{env: s.e, URL: loopbackReplica, HTTP: &http.Client{Transport: &http.Transport{DialContext: s.e.dialLoopback}}}
	s.a.start()
	return s
}

// TestClusterServesEveryAPI makes something through each API on node a, and uses it after a drain on node b.
func TestClusterServesEveryAPI(t *testing.T) {
	s := newAPIStory(t)
	s.cli.seed(s.e, smallBase(t))
	sdk := startSteps(t, s.e)
	afterwards := []func(){s.useCommandLine(), s.useVolumes(sdk), s.useVendors(), s.useMCP()}
	s.b.start()
	s.a.stop()
	WaitFor(t, "node b to take all", func() bool {
		var all []api.Sandbox
		s.cli.json(&all, "ls")
		return !slices.ContainsFunc(all, func(each api.Sandbox) bool { return each.Node != "b" })
	})
	s.a.start()
	for _, check := range afterwards {
		check()
	}
	s.loseVolumes(sdk)
}

func TestClusterChangesItsSecret(t *testing.T) {
	s := newAPIStory(t)
	s.b.start()
	s.cli.seed(s.e, smallBase(t))
	sdk, variables := startSteps(t, s.e), s.cli("env", "--no-base").Run().WantStatus(0).Stdout
	sdk.do("create", "box")
	s.cli("archive", sdk.do("create", "resting")).Run().WantStatus(0)
	next := strings.ToUpper(clusterSecret)
	s.e.WriteFile("old-secret", clusterSecret)
	s.e.WriteFile("next-secret", next)
	stranger := s.member(api.RoleReplica, "stranger")
	stranger.command("serve", "--cluster-secret", "next-secret").Run().WantStatus(1).WantInStderr("another secret")
	for _, lines := range []string{clusterSecret + "\r\n" + next, next + "\n" + clusterSecret, next} {
		s.e.WriteFile("secret", lines)
		for _, m := range []*member{s.a, s.replica, s.b} {
			m.stop()
			m.start()
			s.cli("ls").Run().WantStatus(0)
		}
		sdk.do("remembers", "box")
	}
	sdk.do("remembers", "resting")
	s.cli("env", "--no-base").Run().WantStdout(variables)
	stranger.command("serve", "--cluster-secret", "old-secret").Run().WantStatus(1).WantInStderr("another secret")
	for _, name := range []string{"box", "resting"} {
		sdk.do("kill", name)
	}
}

// TestClusterServesOtherSDKs runs one host's tests of those.
func TestClusterServesOtherSDKs(t *testing.T) {
	s := newAPIStory(t)
	s.b.start()
	s.e.UseBase()
	s.e.Must("image", "export", "base", "-o", "base.tar")
	base, err := os.Open(s.e.Path("base.tar"))
	s.e.must(err)
	defer base.Close()
	s.cli.seed(s.e, base)
	s.e.Lab().HTTPS("a.example.com", nil)
	s.e.Lab().HTTPS("b.example.com", nil)
	s.e.Lab().HTTPS("banned.example.com", nil)
	runVendors(t, s.web)
}

func (s *apiStory) useCommandLine() (afterwards func()) {
	t, e := s.t, s.e
	key := strings.TrimSpace(s.cli("key", "create", "--operator").Run().WantStatus(0).Stdout)
	far := operator(func(args ...string) *Command {
		command := e.Command(append([]string{"--host", loopbackReplica}, args...)...)
		command.Env = []string{"PADDOCK_KEY=" + key}
		return command
	})
	setSecret := func(value string, flags ...string) Result {
		command := far(append([]string{"secret", "set", "TOKEN", "--host", "sales.example.com"}, flags...)...)
		command.Stdin = strings.NewReader(value)
		return command.Run()
	}
	origin := e.Lab().HTTPS("sales.example.com", nil)
	wantSent := func(value string) {
		far("exec", "dev", "--", "sh", "-c", `curl -fsS -H "X-Api-Key: $TOKEN" https://sales.example.com`).Run().WantStatus(0)
		if requests := origin.Requests(); !strings.Contains(fmt.Sprint(requests[len(requests)-1]), value) {
			t.Errorf("%s did not arrive: %v", value, requests)
		}
	}
	setSecret("made-up-1", "--max-requests", "3").WantStatus(1).WantInStderr("a cluster's secret cannot")
	setSecret("made-up-1").WantStatus(0)
	e.Shell("mkdir project; cd project; git init -q; echo 1 >file; git add .; git commit -qm one")
	inProject := func(args ...string) Result {
		command := far(args...)
		command.Dir = e.Path("project")
		return command.Run()
	}
	inProject("run", "--image", "base", "--name", "dev", "--secret", "TOKEN", "--", "sh", "-c", "cat file; echo 2 >file").WantStatus(0).WantStdout("1\n")
	wantSent("made-up-1")
	far("create", "--image", "base", "--volume", "v:/mnt").Run().WantStatus(1).WantInStderr("tie them to one node")
	far("snapshot", "dev", "saved").Run().WantStatus(1).WantInStderr("does not serve")
	far("move", "dev", "--to", "local").Run().WantStatus(1).WantInStderr("does not serve")
	return func() {
		wantSent("made-up-1")
		setSecret("made-up-2").WantStatus(0)
		wantSent("made-up-2")
		for range 4 { // on either node
			far("create", "--image", "base", "--name", "dev").Run().WantStatus(1).WantInStderr("already a sandbox named")
		}
		e.WriteFile("project/more", "3\n")
		inProject("sync", "dev").WantStatus(0)
		far("exec", "dev", "--", "cat", "more").Run().WantStdout("3\n")
		inProject("diff", "dev").WantInStdout("-1\n+2\n")
		inProject("apply", "--yes", "dev").WantStatus(0)
		wantText(t, e.ReadFile("project/file"), "2\n")
		far("secret", "rm", "TOKEN").Run().WantStatus(0)
		s.b.command("secret", "ls", "--json").Run().WantStdout("[]\n")

		attached := far("exec", "dev", "--", "sh", "-c", "echo in; cat").Start()
		attached.Expect("in")
		var revoked []api.Key
		operator(s.a.command).json(&revoked, "key", "revoke", key)
		attached.Wait().WantStatus(125).WantInStderr("revoked")
		s.cli("audit", "--json").Run().WantInStdout(`"` + revoked[0].ID + `"`)
		s.cli("rm", "--force", "dev").Run().WantStatus(0)
		s.cli("create", "--image", "base", "--name", "dev").Run().WantStatus(0)
		s.cli("rm", "dev").Run().WantStatus(0)
	}
}

func (s *apiStory) useVolumes(sdk *steps) (afterwards func()) {
	(&Server{env: s.e}).Node("control/volumes.mjs").Run().WantStatus(0)
	sdk.do("makeVolume", "data")
	sdk.do("makeVolume", "unmounted")
	for _, name := range []string{"writer", "reader"} {
		sdk.do("create", name, "base", "", map[string]string{"/mnt/data": "data"})
	}
	sum := sdk.do("fillVolume", "data")
	// The file stays open through the move.
	sdk.do("run", "writer", `(exec 3>/mnt/data/log; echo before >&3; until [ -e say ]; do sleep 0.2; done; echo after >&3; touch said) >trouble 2>&1 &
		until [ -s /mnt/data/log ]; do sleep 0.05; done`)
	if said := sdk.do("snapshotFails", "writer"); !strings.Contains(said, "with volumes") {
		s.t.Errorf("the snapshot gave %s", said)
	}
	return func() {
		sdk.do("remembers", "writer")
		sdk.want("", "run", "writer", "touch say; for i in $(seq 600); do [ -e said ] && break; sleep 0.05; done; cat trouble; [ -e said ] || ps")
		sdk.want("before\nafter", "run", "reader", "cat /mnt/data/log")
		sdk.want("before\nafter\n", "readVolume", "data", "/log")
		sdk.want(sum, "run", "reader", "sha256sum </mnt/data/big | cut -c -64")
		sdk.want("unmounted", "readVolume", "unmounted", "/from-api")
		sdk.do("create", "late", "base", "", map[string]string{"/mnt/data": "data"})
		sdk.want("before\nafter", "run", "late", "cat /mnt/data/log")
		WaitFor(s.t, "the volumes to leave the bucket", func() bool { return len(s.bucket.keys("volumes/")) == 0 })
		s.a.command("volume", "ls", "--json").Run().WantStdout("[]\n")
	}
}

// loseVolumes cuts off their node. No second copy is made, and they come back with it unless they were destroyed.
func (s *apiStory) loseVolumes(sdk *steps) {
	for _, name := range []string{"writer", "reader"} {
		sdk.do("kill", name)
	}
	s.b.cutOff(true)
	sdk.do("volumesAreAway", "data")
	s.b.cutOff(false)
	s.cli.awaitReady(s.t, "b")
	sdk.want("data", "readVolume", "data", "/from-api")

	s.b.cutOff(true)
	sdk.do("volumesAreAway", "data")
	if said := sdk.do("destroyFails", "data"); !strings.Contains(said, "is mounted in sandbox") {
		s.t.Errorf("destroying the volume of a lost sandbox gave %s", said)
	}
	sdk.do("kill", "late")
	sdk.do("destroyVolume", "data")
	sdk.do("destroyVolume", "unmounted")
	sdk.do("makeVolume", "anew")
	s.b.cutOff(false)
	s.cli.awaitReady(s.t, "b")
	s.b.stop()
	s.b.start()
	WaitFor(s.t, "the destroyed volumes to leave the disk", func() bool { return s.b.command("volume", "ls", "--json").Run().Stdout == "[]\n" })
	sdk.want("anew", "readVolume", "anew", "/from-api")
}

// call wants a status, and that the reply has each text.
func (s *apiStory) call(method, target, body string, want int, texts ...string) string {
	s.t.Helper()
	status, reply := s.web.Call(method, target, body, "Authorization", "Bearer "+s.e.variable("E2B_API_KEY"),
		"Content-Type", "application/json", "Accept", "application/json, text/event-stream")
	for _, text := range append(texts, "") {
		if status != want || !strings.Contains(reply, text) {
			s.t.Fatalf("%s %s gave %d, not %d with %q: %s", method, target, status, want, text, reply)
		}
	}
	return reply
}

func (s *apiStory) useVendors() (afterwards func()) {
	s.call("POST", "/daytona/sandbox", `{"name": "ours"}`, http.StatusOK)
	s.call("POST", "/vercel/v3/sandboxes", `{"name": "ours"}`, http.StatusOK)
	s.call("POST", "/daytona/toolbox/ours/process/execute", `{"command": "echo kept >/tmp/note"}`, http.StatusOK)
	return func() {
		s.call("POST", "/daytona/toolbox/ours/process/execute", `{"command": "cat /tmp/note"}`, http.StatusOK, "kept")
		for range 8 { // on either node
			s.call("POST", "/daytona/sandbox", `{"name": "ours"}`, http.StatusConflict, "named")
			s.call("GET", "/daytona/sandbox", "", http.StatusOK, `"ours"`)
			s.call("GET", "/vercel/v2/sandboxes", "", http.StatusOK, `"ours"`)
			s.call("GET", "/vercel/v2/sandboxes/snapshots?name=ours", "", http.StatusOK)
		}
		s.call("DELETE", "/vercel/v2/sandboxes/ours", "", http.StatusOK)
		s.call("GET", "/vercel/v2/sandboxes/ours", "", http.StatusNotFound, "not_found")
		s.call("DELETE", "/daytona/sandbox/ours", "", http.StatusOK)
	}
}

func (s *apiStory) useMCP() (afterwards func()) {
	tool := func(name, arguments string, texts ...string) string {
		s.t.Helper()
		var reply struct {
			Result struct{ Content []struct{ Text string } }
		}
		message := fmt.Sprintf(`{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": %q, "arguments": {%s}}}`, name, arguments)
		s.e.must(json.Unmarshal([]byte(s.call("POST", "/mcp", message, http.StatusOK, texts...)), &reply))
		return reply.Result.Content[0].Text
	}
	id := tool("create_sandbox", "")
	on := `"sandbox": "` + id + `"`
	tool("run_command", on+`, "command": "echo earlier >note"`)
	snapshot := tool("snapshot", on)
	tool("run_command", on+`, "command": "echo later >note"`)
	return func() {
		tool("run_command", on+`, "command": "cat note"`, "later")
		for range 4 { // which drops the snapshots of sandboxes that are gone, and on node a must not take this one for gone
			tool("remove_sandbox", `"sandbox": "`+tool("create_sandbox", "")+`"`, "Removed")
			tool("list_sandboxes", "", id)
		}
		tool("rollback", on+`, "snapshot": "`+snapshot+`"`, "is back at")
		tool("run_command", on+`, "command": "cat note"`, "earlier")
		tool("remove_sandbox", on, "Removed")
		tool("run_command", on+`, "command": "true"`, "there is no sandbox")
	}
}
