//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/batch"
	"github.com/paddock-sandbox/paddock/internal/image/imagetest"
)

// batchResults checks that no task has two lines, and that no sandbox is left.
func (e *Env) batchResults(name string) map[string]batch.Result {
	e.t.Helper()
	results := map[string]batch.Result{}
	for line := range strings.Lines(e.ReadFile(name)) {
		var result batch.Result
		e.must(json.Unmarshal([]byte(line), &result))
		if _, twice := results[result.ID]; twice {
			e.t.Errorf("%s has two results", result.ID)
		}
		results[result.ID] = result
	}
	if left := e.Sandboxes(); len(left) > 0 {
		e.t.Errorf("sandboxes are left: %v", left)
	}
	return results
}

func TestBatchJudgesEachTask(t *testing.T) {
	e := NewOrdinary(t)
	e.Lab().HTTPS("data.example.com", nil)
	e.WriteFile("fixtures/deep/input", "from the host\n")
	tasks := `{"id": "files", "files": {"a/b/run": {"text": "#!/bin/sh\ncat in/deep/input one/copy /tmp/x/y >out", "executable": true}, "in": {"from": "fixtures"}, "one/copy": {"from": "fixtures/deep/input"}, "/tmp/x/y": {"base64": "aGkK"}}, "command": "test ! -e judge && a/b/run", "check_files": {"judge": "cat out; echo $WHO"}, "check": ["sh", "judge"], "env": {"WHO": "me"}, "metadata": {"set": 2}}
{"id": "workdir", "workdir": "/tmp/job", "user": "root", "files": {"f": "x"}, "command": "test -e /tmp/job/f -a -e f -a $(id -u) = 0"}
{"id": "allowed", "policy": {"allow": ["data.example.com"]}, "command": "test ! -e out && curl -sS https://data.example.com/"}
{"id": "blocked", "command": "curl -sS https://data.example.com/"}
{"id": "check", "command": "true", "check": "exit 125"}
{"id": "disk", "limits": {"disk": "4M"}, "command": "head -c 20000000 /dev/zero >big"}
{"id": "slow", "limits": {"timeout": "1s"}, "command": "sleep 600"}
{"id": "image", "image": "nowhere", "command": "true"}
`
	e.WriteFile("tasks.jsonl", tasks+`{"command": "true", "policy": {"secrets": ["NONE"]}}`+"\n"+`{"command": "true", "policy": {"isolation": "process"}}`)
	e.Run("batch", "tasks.jsonl").WantStatus(125).WantStdout("").WantInStderr("line 9: there is no secret NONE", "line 10: the process tier")
	weak := e.Create("--isolation", "process")
	e.Must("stop", weak)
	e.Must("snapshot", "--files-only", weak, "weak")
	e.Must("rm", weak)
	e.WriteFile("tasks.jsonl", `{"command": "true", "image": "weak"}`)
	e.Run("batch", "tasks.jsonl").WantStatus(125).WantInStderr("line 1: the process tier")
	if e.Exists("tasks.results.jsonl") {
		t.Error("tasks ran before a bad line was named")
	}
	e.WriteFile("tasks.jsonl", tasks)
	e.Command("batch", "tasks.jsonl").StartPTY().Wait().WantStatus(125).WantInStdout("░ 0/8", "█ 8/8", "3 passed, 3 failed, 1 timed out, 1 refused")
	results := e.batchResults("tasks.results.jsonl")
	for id, want := range map[string]batch.Outcome{
		"files": batch.Passed, "workdir": batch.Passed, "allowed": batch.Passed, "blocked": batch.Failed, "check": batch.Failed, "disk": batch.Failed,
		"slow": batch.TimedOut, "image": batch.Refused,
	} {
		if got := results[id]; got.Outcome != want || got.Attempts != 1 {
			t.Errorf("%s: want %s at the first attempt; got %+v, %+v", id, want, got, got.Command)
		}
	}
	if got := results["files"]; got.Check.Output != "from the host\nfrom the host\nhi\nme\n" || string(got.Metadata) != `{"set":2}` {
		t.Errorf("got %+v, %s", got.Check, got.Metadata)
	}
	var again batch.Result
	if e.Run("batch", "--json", "tasks.jsonl").WantStatus(125).JSON(&again); again.ID != "image" || len(e.batchResults("tasks.results.jsonl")) != 8 {
		t.Errorf("only the task without a verdict should run again: %+v", again)
	}
}

// turnstile counts how often each task has begun, and holds it there until it is let through.
type turnstile struct {
	mu     sync.Mutex
	begun  map[string]int
	passes map[string]chan struct{}
}

func (s *turnstile) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.begun[r.URL.Path[1:]]++
	s.mu.Unlock()
	select {
	case <-s.passes[r.URL.Path[1:]]:
	case <-r.Context().Done():
	}
}

func (s *turnstile) await(t *testing.T, want map[string]int) {
	t.Helper()
	WaitFor(t, fmt.Sprint("the starts ", want), func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return maps.Equal(s.begun, want)
	})
}

func TestBatchRetriesAndResumes(t *testing.T) {
	e := New(t)
	gate := &turnstile{begun: map[string]int{}, passes: map[string]chan struct{}{}}
	tasks := ""
	for _, id := range []string{"a", "b", "c", "d"} {
		gate.passes[id] = make(chan struct{})
		tasks += fmt.Sprintf(`{"id": %q, "command": "curl -sS https://gate.example.com/%[1]s && echo done"}`+"\n", id)
	}
	e.Lab().HTTPS("gate.example.com", gate)
	e.WriteFile("tasks.jsonl", tasks)
	start := func() *Process {
		return e.Command("batch", "-j", "1", "--allow", "gate.example.com", "tasks.jsonl").Start()
	}

	first := start()
	gate.await(t, map[string]int{"a": 1})
	e.Run("batch", "tasks.jsonl").WantStatus(125).WantInStderr("another batch")
	close(gate.passes["a"])
	gate.await(t, map[string]int{"a": 1, "b": 1})
	first.Signal(syscall.SIGKILL)
	first.Wait()
	close(gate.passes["b"]) // it ends while no batch is there to see it

	second := start()
	gate.await(t, map[string]int{"a": 1, "b": 1, "c": 1})
	second.Signal(syscall.SIGINT)
	second.Expect("stopping")
	second.Wait().WantStatus(130)
	if results := e.batchResults("tasks.results.jsonl"); len(results) != 2 || results["b"].Command.Output != "done\n" {
		t.Fatalf("want the results of a and b; got %+v", results)
	}

	close(gate.passes["c"])
	third := start()
	gate.await(t, map[string]int{"a": 1, "b": 1, "c": 2, "d": 1})
	e.must(syscall.Kill(e.Sandboxes()[0].PID, syscall.SIGKILL)) // its kernel
	gate.await(t, map[string]int{"a": 1, "b": 1, "c": 2, "d": 2})
	close(gate.passes["d"])
	third.Wait().WantStatus(0).WantInStderr("4 passed")
	if d := e.batchResults("tasks.results.jsonl")["d"]; d.Attempts != 2 || !strings.Contains(d.Retried[0], "crashed") {
		t.Errorf("want a second attempt after the crash; got %+v", d)
	}
}

func TestUnusedImagesAreEvicted(t *testing.T) {
	e, registry := withRegistry(t)
	e.Environ = append(e.Environ, "PADDOCK_IMAGE_BUDGET=30M")
	shared, tasks := imagetest.Busybox(t), ""
	for i := range 5 {
		own := []imagetest.Entry{imagetest.File("own", strings.Repeat(fmt.Sprint(i), 10<<20))}
		registry.Put(fmt.Sprint("library/task:", i), imagetest.Image(t, v1.Config{}, shared, own))
		tasks += fmt.Sprintf(`{"image": "task:%d", "command": "test $(head -c 1 /own) = %[1]d"}`+"\n", i)
	}
	e.Create("--image", "task:0")
	e.Must("image", "pull", "task:1")
	e.Must("image", "tag", "task:1", "mine")
	e.WriteFile("tasks.jsonl", tasks)
	e.Run("batch", "-j", "1", "--retries", "0", "tasks.jsonl").WantStatus(0)

	// The oldest is in use, the next is the user's own, and two fit.
	WaitFor(t, "the eviction", func() bool {
		var images []api.Image
		var names []string
		e.Run("image", "ls", "--json").JSON(&images)
		for _, image := range images {
			names = append(names, image.Names...)
		}
		slices.Sort(names)
		return slices.Equal(names, []string{"mine:latest", "task:0", "task:1", "task:4"})
	})
	e.Run("run", "--image", "task:2", "--", "head", "-c", "1", "/own").WantStdout("2")
}

func TestBatchSpreadsOverACluster(t *testing.T) {
	c := newLabCluster(t)
	cli := operator(c.member(api.RoleReplica, "api1").start().command)
	c.member(api.RoleNode, "a").start()
	c.member(api.RoleNode, "b").start()
	var probes []string
	WaitFor(t, "the replica to know both nodes", func() bool {
		id := strings.TrimSpace(cli("create").Run().Stdout)
		probes = append(probes, id)
		return cli.sandbox(id).Node == "b" || len(probes) == 20
	})
	cli(append([]string{"rm", "--force"}, probes...)...).Run()
	tasks := c.e.Root + "/tasks.jsonl"
	c.e.WriteFile(tasks, strings.Repeat(`{"files": {"in": "x"}, "command": "until [ -e go ]; do sleep 0.1; done", "check": "grep x in"}`+"\n", 4))
	running := cli("batch", "--retries", "0", tasks).Start()
	var sandboxes []api.Sandbox
	WaitFor(t, "all the tasks at once", func() bool {
		cli.json(&sandboxes, "ls")
		return running.Ended() || len(slices.DeleteFunc(sandboxes, func(s api.Sandbox) bool { return s.State != api.Running })) == 4
	})
	nodes := map[string]bool{}
	for _, sandbox := range sandboxes {
		nodes[sandbox.Node] = true
		cli("exec", "--detach", sandbox.ID, "--", "touch", "go").Run()
	}
	running.Wait().WantStatus(0).WantInStderr("4 passed")
	if cli.json(&sandboxes, "ls"); len(nodes) != 2 || len(sandboxes) > 0 {
		t.Errorf("want both nodes used, and no sandbox left; got %v and %v", nodes, sandboxes)
	}
}

func TestACreateThatWaitsTooLongLeavesNoOrphan(t *testing.T) {
	e, registry := withRegistry(t)
	registry.Put("library/task:1", imagetest.Image(t, v1.Config{}, imagetest.Busybox(t)))
	e.Must("image", "pull", "task:1")
	busy := e.Create("--idle", "none")
	hold(e, busy, 100)
	restartWithCap(e, 5, "PADDOCK_MEMORY_WAIT=1s")
	e.Must("daemon", "stop")
	s := e.Serve()
	create := func() (int, string) {
		return s.Call("POST", "/v2/sandboxes", `{"templateID": "task:1"}`, "X-API-Key", s.Key)
	}
	if status, reply := create(); status != http.StatusServiceUnavailable || !strings.Contains(reply, "busy") || len(e.Sandboxes()) != 1 {
		t.Errorf("on a full host: %d %s, and %v", status, reply, e.Sandboxes())
	}
	e.Must("rm", busy)
	WaitFor(t, "a create once there is room", func() bool { status, _ := create(); return status == http.StatusCreated })
}
