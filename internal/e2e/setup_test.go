//go:build linux

package e2e

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/lab"
)

func storeSecretFor(e *Env, name, host string) {
	set := e.Command("secret", "set", name, "--host", host)
	set.Stdin = strings.NewReader("value-of-" + name)
	set.Run().WantStatus(0)
}

// streamingOrigin never ends a reply, and reports each connection that is cut.
func streamingOrigin(l *lab.Lab, host string) (origin *lab.Origin, cut chan struct{}) {
	cut = make(chan struct{}, 16)
	return l.HTTPS(host, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write([]byte("streaming\n"))
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
		cut <- struct{}{}
	})), cut
}

func TestSetupsAccessEndsBeforeTheCommandStarts(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		l := e.Lab()
		registry, model := l.HTTPS("registry.example.com", nil), l.HTTPS("model.example.com", nil)
		_, cut := streamingOrigin(l, "feed.example.com")
		storeSecretFor(e, "REGISTRY", "registry.example.com")
		storeSecretFor(e, "MODEL", "model.example.com")
		const probe = `echo "${REGISTRY:+registry}/${MODEL:+model}"
			curl -s -H "Authorization: Bearer ${REGISTRY:-$(cat /tmp/kept)}" https://registry.example.com/
			curl -s -H "Authorization: Bearer $MODEL" https://model.example.com/
			`
		e.Run("run", "--name", "box", "--secret", "MODEL", "--setup-secret", "REGISTRY", "--setup-allow", "feed.example.com",
			"--setup", probe+`echo $REGISTRY > /tmp/kept
				sudo setsid curl -sN https://feed.example.com/ > /tmp/feed 2>&1 &
				until [ -s /tmp/feed ]; do sleep 0.1; done`,
			"--", "sh", "-c", probe+`curl -s https://feed.example.com/; pgrep -x curl; cat /tmp/feed`).
			WantStatus(0).WantInStderr("registry/\nhello from registry").WantStdout("/model\nhello from model.example.com\nstreaming\n")
		WaitFor(t, "the set-up's connection to be cut", func() bool { return len(cut) == 1 })
		for name, origin := range map[string]*lab.Origin{"REGISTRY": registry, "MODEL": model} {
			if got := origin.Requests(); len(got) != 1 || got[0].Header.Get("Authorization") != "Bearer value-of-"+name {
				t.Errorf("%s's host got %v", name, got)
			}
		}
		if network := e.Inspect("box").Network; len(network.Allow) != 0 || len(network.Secrets) != 1 {
			t.Errorf("the sandbox kept %+v", network)
		}
	})
}

func TestFailedOrInterruptedSetupLeavesNothing(t *testing.T) {
	e := NewOrdinary(t)
	feed, cut := streamingOrigin(e.Lab(), "feed.example.com")
	for range 2 {
		e.Run("run", "--setup", "echo trying; curl -s https://feed.example.com/; exit 3", "--", "echo", "ran").
			WantStatus(125).WantStdout("").WantInStderr("trying", "status 3", "--setup-allow feed.example.com")
	}
	e.Run("run", "--timeout", "1s", "--setup", "sleep 600", "--", "true").WantStatus(125).WantInStderr("timed out")
	e.Run("run", "--setup-allow", "feed.example.com", "--", "true").WantStatus(125).WantInStderr("--setup")

	for i, interrupt := range []func(*Process){
		func(p *Process) { p.Signal(syscall.SIGINT) },
		func(p *Process) { p.Signal(syscall.SIGKILL) },
		func(*Process) { crashDaemon(t, e) },
	} {
		process := e.Command("run", "--name", "box", "--setup-allow", "feed.example.com", "--setup", "curl -sN https://feed.example.com/; true", "--", "echo", "ran").Start()
		process.Expect("streaming")
		interrupt(process)
		if result := process.Wait().WantStdout(""); result.Status == 0 {
			t.Errorf("an interrupted run succeeded: %s", result)
		}
		WaitFor(t, "the sandbox and its connection to go", func() bool { return len(e.Sandboxes()) == 0 && len(cut) == i+1 })
	}
	if got := len(feed.Requests()); got != 3 {
		t.Errorf("the allowed host got %d requests", got)
	}
}

func TestSetupRunsOnceAndHidesNothing(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		e.WriteFile(".gitignore", "deps/\n")
		e.WriteFile("package-lock.json", "1\n")
		e.WriteFile("main.txt", "one\n")
		e.WriteFile("generated.txt", "old\n")
		e.WriteFile("paddock.toml", `setup = "echo installing; mkdir deps; cp package-lock.json deps/lib; sudo touch /opt/tool; echo new >> generated.txt; git status -s"`)
		e.Shell("git init -q && git add -A && git commit -qm first && cp -a . ../other")
		run := func(dir string, wantRun bool, want string, flags ...string) {
			t.Helper()
			command := e.Command(append(append([]string{"run"}, flags...), "--", "sh", "-c", "cat /opt/tool deps/lib main.txt generated.txt; git status -s; echo spoilt > deps/lib")...)
			command.Dir = dir
			result := command.Run().WantStatus(0).WantStdout(want + " M generated.txt\n")
			if ran := strings.Contains(result.Stderr, "installing\n"); ran != wantRun {
				t.Fatalf("the set-up ran: %v\n%s", ran, result)
			}
		}
		run(".", true, "1\none\nold\nnew\n", "--rm")
		e.Shell("echo two > main.txt && git commit -qam second && paddock daemon stop")
		run(".", false, "1\ntwo\nold\nnew\n", "--name", "reused")
		if diff := e.Must("diff", "reused"); !strings.Contains(diff, "+new") || strings.Contains(diff, "main.txt") || strings.Contains(diff, "deps") {
			t.Errorf("the diff is:\n%s", diff)
		}
		run("../other", true, "1\none\nold\nnew\n", "--rm")
		run(".", true, "1\ntwo\nold\nnew\n", "--rm", "--setup-again")
		e.Shell("echo mine > generated.txt && git commit -qam third")
		run(".", true, "1\ntwo\nmine\nnew\n", "--rm")
		e.Shell("echo 2 > package-lock.json && git commit -qam fourth")
		run(".", true, "2\ntwo\nmine\nnew\n", "--rm")
		run(".", false, "2\ntwo\nmine\nnew\n", "--rm")
		e.Must("prune")
		run(".", true, "2\ntwo\nmine\nnew\n", "--rm")
		// Its result has long been replaced, and it still has its own.
		e.Must("stop", "reused")
		e.Run("exec", "reused", "--", "cat", "/opt/tool", "generated.txt").WantStatus(0).WantStdout("old\nnew\n")
	})
}
