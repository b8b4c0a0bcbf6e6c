//go:build linux

package e2e

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/guest/standin"
)

// useStandIn gives the Env programs of its own, with a stand-in for the guest agent.
func useStandIn(e *Env) {
	e.t.Helper()
	bin := filepath.Join(e.Root, "bin")
	e.must(exec.Command("cp", "-R", e.bin, bin).Run())
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-o", filepath.Join(bin, "paddock-guest"), "../guest/standin/agent")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	e.must(build.Run())
	e.bin = bin
}

// callsOfTheAgent are the daemon's routes that reach a sandbox's agent, each taken to its end.
func callsOfTheAgent(ctx context.Context, c *client.Client, id string) []func() {
	drain := func(r io.ReadCloser, err error) {
		if err == nil {
			defer r.Close()
			defer context.AfterFunc(ctx, func() { r.Close() })()
			_, _ = io.Copy(io.Discard, r)
		}
	}
	command, archive := api.Command{Argv: []api.Text{"true"}}, api.ArchiveRequest{Path: "/"}
	input := func() io.Reader { return strings.NewReader(strings.Repeat("x", 4<<20)) }
	return []func(){
		func() { _, _ = c.Exec(ctx, id, command, client.Streams{Stdin: input(), Stdout: io.Discard}) },
		func() { _, _ = c.Attach(ctx, id, "p", api.AttachRequest{Mode: api.Follow}, client.Streams{}) },
		func() { _, _ = c.Spawn(ctx, id, command) },
		func() { _, _ = c.Processes(ctx, id) },
		func() { _ = c.Signal(ctx, id, "p", "INT") },
		func() { _, _ = c.Kill(ctx, id, "p") },
		func() { _, _ = c.Ports(ctx, id) },
		func() { _, _ = c.ListFolder(ctx, id, "/") },
		func() { _, _ = c.WriteTar(ctx, id, archive, input()) },
		func() { drain(c.ReadTar(ctx, id, archive)) },
		func() { drain(c.Dial(ctx, id, 80)) },
	}
}

func TestABadAgentCannotCrashBlockOrBloatTheDaemon(t *testing.T) {
	if os.Getenv("PADDOCK_TEST_FULL") == "" {
		t.Skip("this floods the daemon, and runs in `make soak`")
	}
	const mostGrowthKiB = 512 << 10 // for 200 calls at once, each of which may hold a frame of 4 MiB
	e := New(t)
	useStandIn(e)
	c := e.Client()
	e.Must("rm", e.Create())
	base, baseKiB := holdingsOf(t, e, c), daemonMemoryKiB(e, c, "VmHWM")
	ids := map[string]string{}
	for _, manner := range slices.Sorted(maps.Keys(standin.Manners)) {
		ids[manner] = e.Create("--env", standin.Variable+"="+manner, "--idle", "none")
	}
	var callers sync.WaitGroup
	bounded, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for manner, id := range ids {
		callers.Go(func() {
			// Some callers give up, and some would wait for ever.
			brief, cancel := context.WithTimeout(bounded, 5*time.Second)
			defer cancel()
			for _, call := range slices.Concat(callsOfTheAgent(brief, c, id), callsOfTheAgent(bounded, c, id)) {
				callers.Go(call)
			}
			<-brief.Done()
			if _, err := c.Stop(bounded, id); err != nil {
				t.Errorf("stopping the agent that %s: %v", manner, err)
			}
		})
	}
	if callers.Wait(); bounded.Err() != nil {
		t.Error("a call outlasted its sandbox")
	}
	e.Must(append([]string{"rm", "--force"}, slices.Collect(maps.Values(ids))...)...)
	peakKiB := daemonMemoryKiB(e, c, "VmHWM")
	if t.Logf("the daemon's peak went from %d to %d KiB", baseKiB, peakKiB); peakKiB > baseKiB+mostGrowthKiB {
		t.Error("the daemon has swollen")
	}
	var now holdings
	if !eventually(patience, func() bool {
		c.Close()
		now = holdingsOf(t, e, c)
		now.diskKiB = 0 // the log tells of the bad answers
		return now.within(base)
	}) {
		t.Errorf("from %+v\nto   %+v", base, now)
	}
}

// daemonMemoryKiB reads a field of the daemon's status in /proc.
func daemonMemoryKiB(e *Env, c *client.Client, field string) (kib int64) {
	status, err := c.DaemonStatus(e.t.Context())
	e.must(err)
	_, rest, _ := strings.Cut(e.ReadFile(fmt.Sprintf("/proc/%d/status", status.PID)), field+":")
	_, err = fmt.Sscan(rest, &kib)
	e.must(err)
	return kib
}

// A copy from a crashed sandbox has it to itself, so one that stalls must not keep it for ever.
func TestAStalledCopyCannotKeepACrashedSandbox(t *testing.T) {
	e := New(t)
	c := e.Client()
	id := e.Create()
	e.Must("exec", id, "--", "truncate", "-s", "64M", "/tmp/large")
	crashProcess(t, e, e.Inspect(id).PID)
	awaitState(t, e, id, api.Crashed)
	unread, err := c.ReadTar(t.Context(), id, api.ArchiveRequest{Path: "/tmp/large"})
	e.must(err)
	defer unread.Close()
	e.Must("rm", "--force", id)
	if _, err := io.Copy(io.Discard, unread); err == nil {
		t.Error("a copy that was cut short passed for a whole one")
	}
	if traces := e.Traces(id); len(traces) > 0 {
		t.Errorf("left behind: %q", traces)
	}
}
