//go:build linux

package e2e

import (
	"encoding/csv"
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image/imagetest"
)

// scheduledSeconds sums the scheduler's own count for each thread of a sandbox, which the meter does not read.
func scheduledSeconds(e *Env, id string) (seconds float64) {
	pids := []string{fmt.Sprint(e.Inspect(id).PID)}
	for pid, argv := range e.Processes() {
		if strings.HasPrefix(argv, "paddock-disk") && strings.Contains(argv, id) {
			pids = append(pids, fmt.Sprint(pid))
		}
	}
	for i := 0; i < len(pids); i++ {
		threads, _ := filepath.Glob("/proc/" + pids[i] + "/task/*")
		for _, thread := range threads {
			var nanoseconds float64
			stat, _ := os.ReadFile(thread + "/schedstat")
			children, _ := os.ReadFile(thread + "/children")
			_, _ = fmt.Sscan(string(stat), &nanoseconds) // a thread that has gone shows as a shortfall
			seconds, pids = seconds+nanoseconds/1e9, append(pids, strings.Fields(string(children))...)
		}
	}
	return seconds
}

func usageOf(e *Env, args ...string) (report api.UsageReport) {
	e.t.Helper()
	e.Run(append([]string{"usage", "--json"}, args...)...).WantStatus(0).JSON(&report)
	return report
}

func TestUsageMatchesTheKernelAcrossACrash(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		const formula = `=HYPERLINK("x");+1`
		e.WriteFile(filepath.Join(e.PaddockHome, "daemon.toml"), "rate-cpu-hour = 3600\nhost-monthly = 40\n")
		began := time.Now()
		id := e.Create("--name", "dev", "--label", "project="+formula, "--idle", "none", "--memory", "512M")
		const burn = `i=0; while [ $i -lt 300000 ]; do i=$((i+1)); done`
		e.Must("exec", id, "--", "sh", "-ec", burn+`; head -c 20M /dev/urandom >big; head -c 100M /dev/zero >/dev/shm/held; sleep 1; rm /dev/shm/held; cat big`)
		agree := func(when string) api.UsageRow {
			t.Helper()
			before := scheduledSeconds(e, id)
			used := usageOf(e, "dev").Total
			after := scheduledSeconds(e, id)
			t.Logf("%s: metered %.3f s, scheduled %.3f to %.3f s", when, used.CPUSeconds, before, after)
			if before < 0.2 || used.CPUSeconds < 0.95*before || used.CPUSeconds > 1.05*after {
				t.Errorf("%s: the meter is more than 5%% off", when)
			}
			return used
		}
		used := agree("at first")
		if used.PeakMemoryBytes < 100<<20 || used.PeakMemoryBytes > 400<<20 || used.PeakDiskBytes < 20<<20 || used.PeakDiskBytes > 30<<20 ||
			used.SentBytes < 20<<20 || used.SentBytes > 30<<20 || used.ReceivedBytes > 2<<20 || math.Abs(used.Charge-used.CPUSeconds) > 1e-6 {
			t.Errorf("got %+v", used)
		}

		// The guest computes on while no daemon runs.
		e.Must("exec", "--detach", id, "--", "sh", "-c", burn+"; touch done")
		crashDaemon(t, e)
		WaitFor(t, "the work", func() bool {
			done, _ := filepath.Glob(filepath.Join(e.PaddockHome, "sandboxes", id, "layers/top/*/done"))
			deeper, _ := filepath.Glob(filepath.Join(e.PaddockHome, "sandboxes", id, "layers/top/*/*/done"))
			return len(done)+len(deeper) > 0
		})
		used = agree("after a crash")
		WaitFor(t, "a sample", func() bool {
			samples, err := e.Client().UsageSamples(t.Context(), "dev", time.Time{})
			return err == nil && len(samples) > 0 && samples[0].MemoryBytes > 0 && samples[0].DiskBytes >= 20<<20
		})

		e.Must("pause", id)
		fork := strings.TrimSpace(e.Must("fork", id))
		e.Must("rm", "--force", id, fork)
		last := usageOf(e, "dev").Total
		lived := last.StartingSeconds + last.RunningSeconds + last.FrozenSeconds + last.PausedSeconds
		if last.CPUSeconds < used.CPUSeconds || last.PausedSeconds == 0 || last.RunningSeconds < used.RunningSeconds || lived > time.Since(began).Seconds() {
			t.Errorf("after %s and its removal: %+v", time.Since(began), last)
		}
		table, err := csv.NewReader(strings.NewReader(e.Must("usage", "--by", "label", "--csv"))).ReadAll()
		if err != nil || len(table) != 2 || table[0][0] != "label:project" || table[1][0] != `'=HYPERLINK("x");'+1` || table[1][1] != "2" {
			t.Errorf("got %q, %v", table, err)
		}
		e.Run("usage").WantStatus(0).WantInStdout("dev", fork, "total", "CHARGE")
		e.Run("usage", "--by", "week").WantStatus(2).WantInStderr("label:KEY")
		for _, price := range []float64{-1, 1e308} {
			if _, err := e.Client().CostWith(t.Context(), api.UsageQuery{}, api.CostOptions{HostMonthlyUSD: price}); !api.IsKind(err, api.Invalid) {
				t.Errorf("a host at %g a month: %v", price, err)
			}
		}
		e.Run("usage", "nobody").WantStatus(1).WantInStderr("no sandbox")
		e.Run("cost", "dev").WantStatus(0).WantInStdout("1 sandbox, running for", "Daytona", "idle tails", "This host", "40.00", "as of 20")
	})
}

// On the host's own kernel, a shell's account of the children that it has waited for is the kernel's.
func TestUsageCountsProcessesThatHaveEnded(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		id := e.Create("--isolation", api.ProcessTier)
		before := usageOf(e).Total.CPUSeconds
		times := e.Must("exec", id, "--", "sh", "-c", `for n in 1 2 3 4; do (i=0; while [ $i -lt 300000 ]; do i=$((i+1)); done); done; times`)
		var kernel float64
		for word := range strings.FieldsSeq(times) {
			spent, err := time.ParseDuration(word)
			e.must(err)
			kernel += spent.Seconds()
		}
		e.Must("stop", id)
		const grain = 0.04 // each of the four times is cut to a hundredth of a second
		metered := usageOf(e).Total.CPUSeconds - before
		if t.Logf("metered %.3f s, and the kernel %.3f s", metered, kernel); metered < 0.95*kernel || metered > 1.05*kernel+grain {
			t.Error("the meter is more than 5% off")
		}
	})
}

func TestCostPricesAPlanWithNoDaemon(t *testing.T) {
	e := New(t)
	plan := []string{"cost", "--vcpu", "2", "--memory", "4GiB", "--hours", "176", "--cpu-busy", "0.25", "--json"}
	e2b := func() float64 {
		var quotes []map[string]any
		e.Run(plan...).WantStatus(0).WantInStderr("as of").JSON(&quotes)
		return math.Round(quotes[slices.IndexFunc(quotes, func(q map[string]any) bool { return q["provider"] == "E2B" })]["total_usd"].(float64))
	}
	listed := e2b()
	e.WriteFile(filepath.Join(e.PaddockHome, "prices.toml"), strings.Replace(e.Must("cost", "--print-prices"), "fee = 150", "fee = 100", 1))
	if replaced := e2b(); listed != 179 || replaced != 129 || e.Exists(e.dirs().Log()) {
		t.Errorf("E2B costs %g, and %g with a lower fee", listed, replaced)
	}
	e.Run("cost", "--vcpu", "2").WantStatus(2).WantInStderr("--hours")
	e.Run(append(plan, "--cpu-busy", "25")...).WantStatus(2).WantInStderr("25%")
}

func TestABudgetPausesATeamAndDeletesNothing(t *testing.T) {
	t.Parallel() // it mostly waits
	e := New(t)
	e.Run("team", "set", "default", "--budget", "1").WantStatus(1).WantInStderr("needs rates")
	e.Environ = append(e.Environ, "PADDOCK_RATE_SANDBOX_HOUR=3600")
	s := e.Serve()
	e.WriteFile("small.tar", string(imagetest.Saved(t, imagetest.Image(t, v1.Config{}, imagetest.Busybox(t)))))
	e.Must("image", "import", "small.tar", "-t", api.BaseImage)
	spender, other := teamCaller{t, s, s.Key}, teamCaller{t, s, s.NewKey("other")}
	id := spender.must("POST", "/v2/sandboxes", `{"timeout": 600}`)["sandboxID"].(string)
	bystander := other.must("POST", "/v2/sandboxes", `{"timeout": 600}`)["sandboxID"].(string)
	build := spender.must("POST", "/v3/templates", `{"name": "early"}`)
	e.Must("exec", "--detach", id, "--", "sleep", "4242")
	e.Must("team", "set", "default", "--budget", fmt.Sprint(usageOf(e, "--team", "default").Total.Charge+2))

	WaitFor(t, "the pause", func() bool { box := e.Inspect(id); return box.State == api.Paused && box.ExpiresAt.IsZero() })
	if reason := e.Inspect(id).Reason; !strings.Contains(reason, "budget") || e.Inspect(bystander).State != api.Running {
		t.Errorf("paused since %q; the other team's is %s", reason, e.Inspect(bystander).State)
	}
	for _, call := range [][2]string{
		{"/v2/sandboxes", `{"timeout": 600}`},
		{"/sandboxes/" + id + "/connect", `{"timeout": 600}`},
		{"/sandboxes/" + id + "/connect", `{"timeout": 600, "memory": false}`}, // which must leave the memory be
		{"/sandboxes/" + id + "/fork", `{}`},
		{"/v3/templates", `{"name": "late"}`},
		{fmt.Sprint("/v2/templates/", build["templateID"], "/builds/", build["buildID"]), `{"fromImage": "base"}`},
	} {
		if status, reply := spender.do("POST", call[0], call[1]); status != http.StatusTooManyRequests || !strings.Contains(reply, "budget") {
			t.Errorf("POST %s: %d %s", call, status, reply)
		}
	}
	e.Run("usage", "--by", "team").WantStatus(0).WantInStdout("default", "other").WantInStderr("so its sandboxes are paused")

	e.Must("team", "set", "default", "--budget", "100000")
	spender.must("POST", "/sandboxes/"+id+"/connect", `{"timeout": 600}`)
	e.Run("ps", id).WantStatus(0).WantInStdout("sleep 4242")
}

func TestNewRulesDoNotThawASandboxThatIsOverBudget(t *testing.T) {
	e := New(t)
	e.Environ = append(e.Environ, "PADDOCK_RATE_SANDBOX_HOUR=3600")
	s := e.Serve("--min-isolation", api.ContainerTier, "--default-isolation", api.ContainerTier) // which cannot pause
	e.WriteFile("small.tar", string(imagetest.Saved(t, imagetest.Image(t, v1.Config{}, imagetest.Busybox(t)))))
	e.Must("image", "import", "small.tar", "-t", api.BaseImage)
	id := teamCaller{t, s, s.Key}.must("POST", "/v2/sandboxes", `{"timeout": 600}`)["sandboxID"].(string)
	e.Must("team", "set", "default", "--budget", fmt.Sprint(usageOf(e).Total.Charge/2))
	WaitFor(t, "the freeze", func() bool { box := e.Inspect(id); return box.State == api.Frozen && box.ExpiresAt.IsZero() })

	e.Run("net", "allow", id, "GET example.com/a").WantStatus(1).WantInStderr("the rules apply", "budget")
	if state := e.Inspect(id).State; state != api.Frozen {
		t.Errorf("it is %s", state)
	}
}
