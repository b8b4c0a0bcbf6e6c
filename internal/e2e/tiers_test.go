//go:build linux

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image/imagetest"
)

// tierJob fetches with a key, is refused elsewhere, builds what it got, and leaves every kind of change.
const tierJob = `curl -fsS -H "Authorization: Bearer $KEY" -o greeting.txt https://api.example.com/greeting
curl -fsS http://open.example.com/notes >>notes.txt
curl -sS https://closed.example.com/ 2>/dev/null || echo refused >>notes.txt
cc -o /tmp/count count.c && /tmp/count <greeting.txt >count.txt
rm obsolete.txt; mv docs manual; chmod +x tool.sh; ln -s notes.txt link`

func TestTheSameJobGivesTheSameDiffAndLogOnEveryTier(t *testing.T) {
	e := NewOrdinary(t)
	underRunc := os.Geteuid() == 0
	if underRunc {
		GiveSubordinateIDs(t, e.UID) // or a container would be started as a process is
	}
	for _, tier := range api.Tiers {
		e.AllowTier(tier)
	}
	l := e.Lab()
	service := l.HTTPS("api.example.com", nil)
	l.HTTP("open.example.com", nil)
	closed := l.HTTPS("closed.example.com", nil)
	e.WriteFile("count.c", "#include <stdio.h>\nint main(void) { int n = 0; while (getchar() != EOF) n++; printf(\"%d\\n\", n); }\n")
	e.Shell("mkdir docs; for f in notes.txt obsolete.txt tool.sh docs/page.md; do echo $f >$f; done; git init -q; git add .; git commit -qm start")
	setSecret(e, firstValue, "KEY", "--host", "api.example.com").WantStatus(0)

	var firstDiff, firstLog string
	for i, tier := range api.Tiers {
		e.Must("run", "--name", tier, "--isolation", tier, "--secret", "KEY", "--allow", "open.example.com", "--", "sh", "-ec", tierJob)
		if got := e.Inspect(tier).Isolation; got != tier || len(service.Requests()) != i+1 {
			t.Fatalf("asked for %s and got %s, after %d requests", tier, got, len(service.Requests()))
		}
		wantAuthorization(t, service, firstValue)
		if tier == api.ContainerTier && underRunc {
			e.Run("exec", tier, "--", "sudo", "id", "-u").WantStdout("0\n")
		}
		e.Must("stop", tier) // which completes the log
		diff, log := e.Must("diff", tier), verdicts(t, e, tier)
		if i == 0 {
			firstDiff, firstLog = diff, log
			Result{Stdout: diff + log, t: t}.WantInStdout("+hello from api.example.com", "+27\n", "+refused", "deleted file", "manual/page.md",
				"new mode 100755", "new file mode 120000", "api.example.com:443 allow GET /greeting 200 [KEY]", "closed.example.com:443 deny")
		} else if diff != firstDiff || log != firstLog {
			t.Errorf("%s gave\n%s\n%s\nand %s gave\n%s\n%s", tier, diff, log, api.Tiers[0], firstDiff, firstLog)
		}
	}
	if closed.Connections() > 0 {
		t.Error("the closed host was reached")
	}
}

// verdicts is a log less its times, sizes, order and repeats.
func verdicts(t *testing.T, e *Env, id string) string {
	var lines []string
	for line := range strings.Lines(e.Must("net", "log", "--json", id)) {
		var v api.NetEvent
		Result{Stdout: line, t: t}.JSON(&v)
		lines = append(lines, fmt.Sprintf("%s %s:%d %s %s %s %d %v %s", v.Kind, v.Host, v.Port, v.Verdict, v.Method, v.Path, v.Status, v.Secrets, v.Reason))
	}
	slices.Sort(lines)
	return strings.Join(slices.Compact(lines), "\n")
}

func TestATierDoesWhatItDeclaresAndRefusesTheRest(t *testing.T) {
	EachTier(t, func(t *testing.T, e *Env) {
		id := e.Create("--idle", "none")
		tier, err := e.Client().Tier(t.Context(), e.Inspect(id).Isolation)
		e.must(err)
		guestShell(e, id, "echo before >~/file; setsid sleep 600 >/dev/null 2>&1 & echo $! >~/pid").WantStatus(0)
		const alive = `cat ~/file; if grep -qsx sleep /proc/$(cat ~/pid)/comm; then echo alive; fi`

		files := strings.TrimSpace(e.Must("fork", "--files-only", id))
		guestShell(e, id, "echo after >~/file").WantStatus(0)
		guestShell(e, files, alive).WantStdout("before\n")

		if tier.Has(api.CanKeepMemory) {
			e.Must("pause", id)
			guestShell(e, strings.TrimSpace(e.Must("fork", id)), alive).WantStdout("after\nalive\n")
		} else {
			refusal := "the " + tier.Name + " tier cannot keep memory"
			e.Run("pause", id).WantStatus(1).WantInStderr(refusal, "paddock stop")
			e.Run("fork", id).WantStatus(1).WantInStderr(refusal, "--files-only")
			e.Run("snapshot", id, "saved").WantStatus(1).WantInStderr(refusal)
			e.Run("create", "--on-timeout", "pause").WantStatus(1).WantInStderr(refusal)
			idle := e.Create("--idle", "200ms")
			WaitFor(t, "an idle sandbox to freeze", func() bool { return e.Inspect(idle).State == api.Frozen })
			wantAnswers(e, idle)
		}
		guestShell(e, id, alive).WantStdout("after\nalive\n")
		e.Must("stop", id)
		guestShell(e, id, alive).WantStdout("after\n")
	})
}

func TestTheOperatorSetsTheWeakestTier(t *testing.T) {
	e := NewOrdinary(t)
	e.WriteFile("file", "")
	weak, running, strong := e.Create("--isolation", "process"), e.Create("--isolation", "process", "--workspace", "."), e.Create("--idle", "none")
	e.Must("stop", weak)
	guestShell(e, running, "echo kept >file").WantStatus(0)
	e.Must("daemon", "stop")
	e.WriteFile(e.PaddockHome+"/daemon.toml", "min-isolation = \"gvisor\"\ndefault-isolation = \"process\"\n")
	const refusal = "the operator allows nothing weaker than gvisor"
	e.Run("run", "--isolation", "container", "--", "echo", "ran").WantStatus(125).WantStdout("").WantInStderr(refusal)
	e.Run("exec", weak, "--", "echo", "ran").WantStatus(125).WantStdout("").WantInStderr(refusal)
	if got := e.Inspect(running); got.State != api.Stopped || got.PID != 0 || !strings.Contains(got.Reason, "min-isolation") {
		t.Errorf("a weak one that was running is %s: %s", got.State, got.Reason)
	}
	e.Run("diff", running).WantInStdout("+kept")
	if state := e.Inspect(strong).State; state != api.Running {
		t.Errorf("one that is strong enough is %s", state)
	}
	if got := e.Inspect(e.Create()).Isolation; got != api.GVisorTier {
		t.Errorf("the default is %s", got)
	}
	e.Run("doctor").WantInStdout("TIER", "process: "+refusal)
}

func TestATeamLosesAWeakTierWhenTheMinimumIsUnset(t *testing.T) {
	e := New(t)
	s := e.Serve("--min-isolation", api.ProcessTier, "--default-isolation", api.ProcessTier)
	e.WriteFile("small.tar", string(imagetest.Saved(t, imagetest.Image(t, v1.Config{}, imagetest.Busybox(t)))))
	e.Must("image", "import", "small.tar", "-t", api.BaseImage)
	team := teamCaller{t, s, s.Key}
	id := team.must("POST", "/v2/sandboxes", `{"timeout": 600}`)["sandboxID"].(string)
	connect := "/sandboxes/" + id + "/connect"
	e.Must("stop", id)
	team.must("POST", connect, `{"timeout": 600}`)
	s.Signal(syscall.SIGTERM)
	s.Wait().WantStatus(0)

	team.Server = e.Serve()
	const refusal = "no weaker than gvisor"
	e.Run("exec", id, "--", "echo", "ran").WantStatus(125).WantStdout("").WantInStderr(refusal)
	e.Must("stop", id)
	if status, reply := team.do("POST", connect, `{"timeout": 600}`); !strings.Contains(reply, refusal) {
		t.Errorf("connecting gave %d %s", status, reply)
	}
	if state := e.Inspect(id).State; state != api.Stopped {
		t.Errorf("it is %s", state)
	}
	e.Must("fork", "--files-only", id) // the copy is the operator's, who may use any tier
}

func TestE2BCoreOnEveryTier(t *testing.T) {
	for _, tier := range api.Tiers {
		t.Run(tier, func(t *testing.T) {
			e := New(t)
			e.UseTier(tier)
			e.UseBase()
			e.Lab().HTTPS("a.example.com", nil)
			e.Serve().Node("control/core.mjs").Run().WantStatus(0)
			if left := e.Sandboxes(); len(left) != 1 || left[0].Isolation != tier {
				t.Errorf("the SDK made %+v", left)
			}
		})
	}
}
