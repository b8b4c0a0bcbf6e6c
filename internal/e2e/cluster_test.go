//go:build linux

package e2e

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/cluster"
)

// clusterStory is one cluster's life. Each chapter goes on from the one before.
type clusterStory struct {
	*labCluster
	api1, api2, a, b *member
	cli              operator
	sdk              *steps
	web              *Server
	// ids are those of the sandboxes, by the names that the steps know them by.
	ids map[string]string
}

func TestCluster(t *testing.T) {
	c := newLabCluster(t)
	s := &clusterStory{labCluster: c, ids: map[string]string{}, b: c.member(api.RoleNode, "b")}
	s.api1, s.api2 = c.member(api.RoleReplica, "api1").start(), c.member(api.RoleReplica, "api2").start()
	s.a, s.cli = c.member(api.RoleNode, "a").start(), s.api1.command
	s.web = &Server{env: c.e, URL: s.api2.url, HTTP: &http.Client{Transport: &http.Transport{DialContext: c.e.Lab().Dial}}}
	s.cli.seed(c.e, smallBase(t))
	s.sdk = startSteps(t, c.e)
	for _, chapter := range []func(){s.drain, s.shareTeams, s.keepStrangersOut, s.sitOutOutages, s.partition, s.crash, s.sumUsage} {
		chapter()
	}
}

func (s *clusterStory) create(name string, more ...any) string {
	s.ids[name] = s.sdk.do(append([]any{"create", name}, more...)...)
	return s.ids[name]
}

// drain ends with node a restarted and empty, and three sandboxes on b.
func (s *clusterStory) drain() {
	t, sdk, id := s.t, s.sdk, s.create("box", "base", "withSecret")
	sdk.do("makeHoldings", "box")
	sdk.do("run", "box", "mkdir site; echo served >site/index.html; httpd -p 8000 -h site")
	for name, script := range map[string]string{"long": "until [ -e ~/finish ]; do sleep 0.05; done", "due": "echo fired >>~/firings"} {
		s.cli("schedule", "add", "--name", name, id, "@yearly", "--", "sh", "-c", script).Run().WantStatus(0)
	}
	s.cli("schedule", "run", "--detach", "long").Run().WantStatus(0)
	s.b.start()
	s.cli.awaitSandbox(t, id, api.Running, "a")

	sdk.do("beginTraffic", "box")
	s.e.must(s.postgres.Exec("postgres", "UPDATE schedules SET next_at = extract(epoch FROM now()) WHERE name = 'due'"))
	s.a.stop()
	s.cli.awaitSandbox(t, id, api.Running, "b")
	sdk.do("remembers", "box")
	sdk.do("endTraffic", "box")

	sdk.do("files", "box", s.api2.url)
	s.e.Lab().Point("8000-"+id+"."+clusterDomain, s.e.Lab().Addr("api2.cluster.example.com"))
	if status, page := s.web.Call("GET", "http://8000-"+id+"."+clusterDomain, ""); page != "served\n" {
		t.Errorf("the port gave %d %q", status, page)
	}
	sdk.do("run", "box", "touch finish")
	for _, name := range []string{"long", "due"} {
		WaitFor(t, "the one run of "+name, func() bool {
			var runs []api.ScheduleRun
			s.cli.json(&runs, "schedule", "results", name)
			return len(runs) == 1 && runs[0].State == api.RunSucceeded
		})
	}
	sdk.want("fired", "run", "box", "cat firings")

	origin := s.e.Lab().HTTPS("sales.example.com", nil)
	sdk.do("useHoldings", "box")
	sdk.do("run", "box", "curl -fsS https://sales.example.com") // it trusts the gateway of the node that made it
	if !strings.Contains(fmt.Sprint(origin.Requests()), "made-up-key-7") {
		t.Errorf("the secret did not reach the other node: %v", origin.Requests())
	}
	s.create("resting")
	s.create("open", "base", "open")
	s.a.upgrade() // so that what later comes from b needs programs that a does not have
	s.a.start()
}

func (s *clusterStory) shareTeams() {
	s.cli("team", "set", "small", "--sandboxes", "3").Run().WantStatus(0)
	key := strings.TrimSpace(s.cli("key", "create", "--team", "small").Run().WantStatus(0).Stdout)
	var made []string
	s.e.must(json.Unmarshal([]byte(s.sdk.do("burst", key, []string{s.api1.url, s.api2.url}, 8)), &made))
	if len(made) != 3 {
		s.t.Errorf("a quota of 3 let in %v", made)
	}
	s.cli(append([]string{"rm", "--force"}, made...)...).Run().WantStatus(0)
	for _, want := range []int{http.StatusOK, http.StatusUnauthorized} {
		if status, reply := s.web.Call("GET", "/v2/sandboxes", "", "X-Api-Key", key); status != want {
			s.t.Errorf("the other replica gave %d, and not %d: %s", status, want, reply)
		}
		s.cli("key", "revoke", key).Run().WantStatus(0)
	}
	s.cli("audit").Run().WantInStdout(s.ids["box"], s.ids["resting"], "/v1/keys/revoke")
	s.cli("volume", "ls").Run().WantStatus(1).WantInStderr("a cluster's replica does not serve")
}

func (s *clusterStory) keepStrangersOut() {
	t, e, l := s.t, s.e, s.e.Lab()
	e.WriteFile("other-secret", strings.ToUpper(clusterSecret))
	for file, want := range map[string]string{"secret": "200 OK", "": "403 Forbidden", "other-secret": "tls: "} {
		secure := &tls.Config{}
		if file != "" {
			secret, err := cluster.ReadSecret(e.Path(file))
			e.must(err)
			secure, err = secret.TLS("tester")
			e.must(err)
		}
		secure.InsecureSkipVerify = true // it is the node's check that is tested
		request, _ := http.NewRequest(http.MethodGet, "https://b.cluster.example.com:80/v1/sandboxes", nil)
		request.Header.Set(cluster.HeaderPurpose, cluster.PurposeOperator)
		reply, err := (&http.Transport{DialContext: l.Dial, TLSClientConfig: secure, DisableKeepAlives: true}).RoundTrip(request)
		got := fmt.Sprint(err)
		if err == nil {
			got = reply.Status
			reply.Body.Close()
		}
		if !strings.Contains(got, want) && (err == nil || file != "other-secret") { // a refusal may arrive as a reset
			t.Errorf("with %q a node answered %s", file, got)
		}
	}
	if status, reply := s.web.Call("GET", "/v1/sandboxes", "", "X-Api-Key", e.variable("E2B_API_KEY"), cluster.HeaderPurpose, cluster.PurposeOperator); status != 404 {
		t.Errorf("a team's key reached the operator's API: %s", reply)
	}
	stranger := s.member(api.RoleNode, "stranger")
	stranger.command("serve", "--cluster-secret", "other-secret").Run().WantStatus(1).WantInStderr("another secret")

	l.HTTP("open.example.com", nil)
	s.sdk.do("run", "open", "curl -fsS http://open.example.com/")
	for _, host := range []string{"api1.cluster.example.com", "a.cluster.example.com", "db.example.com"} {
		WaitFor(t, host+" to be closed", func() bool {
			s.sdk.do("run", "open", "curl -sS http://"+host+"/healthz || true")
			return strings.Contains(s.cli("net", "log", s.ids["open"]).Run().Stdout, l.Addr(host).String()+" is an address of the host")
		})
	}
}

func (e *Env) variable(name string) (value string) {
	for _, pair := range e.Environ {
		if rest, ok := strings.CutPrefix(pair, name+"="); ok {
			value = rest
		}
	}
	return value
}

func (s *clusterStory) sitOutOutages() {
	t, sdk := s.t, s.sdk
	s.postgres.Stop()
	sdk.do("createFails", "database is not answering")
	s.b.command("archive", s.ids["box"]).Run().WantStatus(1).WantInStderr("database is not answering") // it could not wake again
	sdk.do("remembers", "box")
	sdk.want("found", "runThrough", "resting", s.api2.url, "sleep 7; echo found") // by a search, and for longer than a lease
	s.e.must(s.postgres.Resume())
	for _, m := range []*member{s.api1, s.api2, s.a, s.b} {
		WaitFor(t, "the members' return", func() bool { return m.command("cluster", "ls").Run().Status == 0 })
	}
	sdk.want("box open resting", "listed")

	// Without the bucket a node cannot drain. It keeps its sandboxes, with their memory, for its next start.
	refuse := func(w http.ResponseWriter, _ *http.Request) bool { w.WriteHeader(http.StatusForbidden); return true }
	s.bucket.during(refuse, func() {
		s.cli("archive", s.ids["box"]).Run().WantStatus(1)
		sdk.do("remembers", "box")
		s.b.stop()
	})
	alone := s.e.Command("serve")
	alone.Env = []string{"PADDOCK_HOME=" + s.b.home}
	alone.Run().WantStatus(1).WantInStderr("belongs to a node of a cluster")
	s.b.start()
	for _, name := range []string{"box", "open", "resting"} {
		sdk.do("remembers", name)
		s.cli.awaitSandbox(t, s.ids[name], api.Running, "b")
	}
}

func (s *clusterStory) partition() {
	t, sdk, resting := s.t, s.sdk, s.ids["resting"]
	s.cli("archive", resting).Run().WantStatus(0)
	awaitOffer(t, s.postgres, resting)
	s.keepArchiveFromOutsider(resting)
	s.b.cutOff(true)
	sdk.do("isLost", "box")
	sdk.do("remembers", "resting")
	s.cli.awaitSandbox(t, resting, api.Running, "a")
	s.cli.awaitSandbox(t, s.ids["box"], api.Lost, "b")
	sdk.want("resting", "listed")
	sdk.do("kill", "open")
	s.cli("rm", s.ids["box"]).Run().WantStatus(1).WantInStderr("may hold work", "--force")

	// Node b still reaches the bucket, and still believes that the archive is its own.
	s.b.command("exec", s.ids["box"], "--", "true").Run().WantStatus(0)
	s.b.command("exec", resting, "--", "true").Run().WantStatus(125).WantInStderr("database is not answering")
	s.b.command("archive", "wake", resting).Run().WantStatus(1).WantInStderr("neither wakes nor deletes")
	s.b.command("rm", "--force", resting).Run().WantStatus(1)

	s.b.cutOff(false)
	WaitFor(t, "node b to keep only what is its own", func() bool {
		var kept []api.Sandbox
		operator(s.b.command).json(&kept, "ls")
		return len(kept) == 1 && kept[0].ID == s.ids["box"]
	})
	s.cli.awaitSandbox(t, s.ids["box"], api.Running, "b")
	sdk.do("remembers", "box")
	sdk.want("box resting", "listed")
}

// keepArchiveFromOutsider gives the cluster's bucket to a host that is no member.
func (s *clusterStory) keepArchiveFromOutsider(id string) {
	s.e.Must("daemon", "stop")
	defer s.e.Must("daemon", "stop")
	for _, verb := range []string{"wake", "rm"} {
		outsider := s.e.Command("archive", verb, id)
		outsider.Env = append(s.bucket.Env(), "PADDOCK_BUCKET_ENDPOINT=http://127.0.0.1:9000")
		outsider.Run().WantStatus(1).WantInStderr("belongs to a cluster")
	}
}

// crash kills a node's daemon alone. Its sandboxes go on, and the next one adopts them.
func (s *clusterStory) crash() {
	s.a.Signal(syscall.SIGKILL)
	s.a.Wait()
	s.a.start()
	s.sdk.do("remembers", "resting")
}

func (s *clusterStory) sumUsage() {
	for _, name := range []string{"box", "resting"} {
		s.sdk.do("kill", name)
	}
	var report api.UsageReport
	operator(s.api2.command).json(&report, "usage")
	for name, id := range s.ids {
		if !slices.ContainsFunc(report.Rows, func(row api.UsageRow) bool { return row.Sandbox == id && row.CPUSeconds > 0 }) {
			s.t.Errorf("the usage leaves out %s: %+v", name, report)
		}
	}
	WaitFor(s.t, "an empty bucket", func() bool {
		keys, err := s.bucket.Keys(s.t.Context(), "")
		return err == nil && !slices.ContainsFunc(keys, func(key string) bool { return !strings.HasPrefix(key, "images/") && !strings.HasPrefix(key, "builds/") })
	})
}
