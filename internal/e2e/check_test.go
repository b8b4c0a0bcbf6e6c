//go:build linux

package e2e

import (
	"bytes"
	"context"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/check"
)

func TestCheckPassesOfflineOnAFreshInstall(t *testing.T) {
	t.Parallel() // it mostly waits
	e := NewOrdinary(t)
	e.Lab()
	var report check.Report
	e.Run("check", "--json").WantStatus(0).JSON(&report)
	for _, answer := range report.Answers {
		if answer.Status != check.Pass || !strings.Contains(answer.Basis, check.Measured) {
			t.Errorf("got %+v", answer)
		}
	}
	if len(report.Answers) != 12 || len(e.Sandboxes()) > 0 || strings.Contains(e.Must("image", "ls"), "check") {
		t.Errorf("%d answers, and left behind: %v\n%s", len(report.Answers), e.Sandboxes(), e.Must("image", "ls"))
	}
	e.Run("check", "--only", "10", "--image", "missing|<b>", "--markdown").WantStatus(1).WantInStdout("| 10 | Does my own image run? | FAIL |", `missing\|\<b\>`)
	e.Run("check", "--only", "13").WantStatus(2).WantInStderr("1 to 12")
	// A weaker tier says what it lacks, and that is no failure.
	e.Run("check", "--isolation", api.ProcessTier, "--only", "1,4,5,8,9", "--json").WantStatus(0).JSON(&report)
	for i, want := range []check.Status{check.Limit, check.Limit, check.Pass, check.Pass, check.Limit} {
		if report.Answers[i].Status != want {
			t.Errorf("on the process tier, want %s, got %+v", want, report.Answers[i])
		}
	}
	e.Serve()
	e.Run("check", "--only", "11,12").WantStatus(0).WantInStdout("100% since", "E2B's API is served at")
}

// faulty is a real daemon with something amiss between it and the check. Each field that is set breaks one thing.
type faulty struct {
	*client.Client
	create func(*api.CreateRequest)
	// exec may change a command, or act before it.
	exec func(c *client.Client, id string, command *api.Command)
	// onHost runs each command on the host instead, where the probe is program.
	onHost  bool
	program string
	// lacks is left out of what the tier declares.
	lacks                                               string
	pauseStops, refusesPause, forksFiles, ignoresChange bool
	staleRecord, damagesExport, feignsPause, noSamples  bool
}

func (f faulty) Tier(ctx context.Context, name string) (api.Tier, error) {
	tier, err := f.Client.Tier(ctx, name)
	tier.Capabilities = slices.DeleteFunc(tier.Capabilities, func(c api.Capability) bool { return c.Name == f.lacks })
	return tier, err
}

func (f faulty) Create(ctx context.Context, request api.CreateRequest) (*api.Sandbox, error) {
	if f.create != nil {
		f.create(&request)
	}
	return f.Client.Create(ctx, request)
}

func (f faulty) Exec(ctx context.Context, id string, command api.Command, streams client.Streams) (*api.Exit, error) {
	if f.exec != nil {
		f.exec(f.Client, id, &command)
	}
	// The host's name means nothing on the host, and must not be asked of its DNS.
	argv := api.Strings(command.Argv)
	if !f.onHost || strings.Contains(strings.Join(argv, " "), api.HostName) {
		return f.Client.Exec(ctx, id, command, streams)
	}
	if slices.Contains(argv, check.ProbeCommand) {
		argv[0] = f.program
	}
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdout = streams.Stdout
	return &api.Exit{}, cmd.Run()
}

func (f faulty) Pause(ctx context.Context, id string) (*api.Sandbox, error) {
	switch {
	case f.refusesPause:
		return nil, api.Errorf(api.Unsupported, "it cannot")
	case f.feignsPause:
		return &api.Sandbox{State: api.Paused}, nil
	case f.pauseStops:
		return f.Stop(ctx, id)
	}
	return f.Client.Pause(ctx, id)
}

func (f faulty) UsageSamples(ctx context.Context, id string, since time.Time) ([]api.UsageSample, error) {
	switch {
	case f.noSamples:
		return nil, nil
	case f.feignsPause:
		return []api.UsageSample{{State: api.Paused}}, nil
	}
	return f.Client.UsageSamples(ctx, id, since)
}

func (f faulty) Fork(ctx context.Context, id string, request api.ForkRequest) ([]api.Sandbox, error) {
	request.FilesOnly = f.forksFiles
	return f.Client.Fork(ctx, id, request)
}

func (f faulty) ChangeNetwork(ctx context.Context, id string, change api.NetworkChange) (*api.Sandbox, error) {
	if f.ignoresChange {
		return f.Inspect(ctx, id)
	}
	return f.Client.ChangeNetwork(ctx, id, change)
}

func (f faulty) Availability(ctx context.Context) (api.Availability, error) {
	record, err := f.Client.Availability(ctx)
	if f.staleRecord {
		record.RecordedAt = record.RecordedAt.Add(-time.Hour)
	}
	return record, err
}

func (f faulty) ExportImage(ctx context.Context, source api.ImageSource) (io.ReadCloser, error) {
	archive, err := f.Client.ExportImage(ctx, source)
	if err != nil || !f.damagesExport {
		return archive, err
	}
	defer archive.Close()
	data, err := io.ReadAll(archive)
	return io.NopCloser(bytes.NewReader(bytes.ReplaceAll(data, []byte(`"linux"`), []byte(`"xunil"`)))), err
}

func TestCheckFailsWhenAPromiseIsBroken(t *testing.T) {
	e := New(t)
	daemon, program := e.Client(), filepath.Join(e.bin, "paddock")
	rootMayAllow := func(c *client.Client, id string, command *api.Command) {
		if argv := api.Strings(command.Argv); command.User == "root" && argv[3] == "tcp" && strings.HasPrefix(argv[4], api.HostName) {
			_, _ = c.ChangeNetwork(t.Context(), id, api.NetworkChange{Allow: argv[4:5]}) // without it the case fails
		}
	}
	hogFails := func(_ *client.Client, _ string, command *api.Command) {
		if slices.Contains(command.Argv, "384") {
			command.Argv = []api.Text{"false"}
		}
	}
	var cases sync.WaitGroup
	turns := make(chan struct{}, 4)
	for _, c := range []struct {
		question int
		fault    faulty
		status   check.Status
		says     string
	}{
		{3, faulty{create: func(r *api.CreateRequest) { r.IdleMS = api.NeverIdle }}, check.Fail, "was not paused"},
		{3, faulty{feignsPause: true, create: func(r *api.CreateRequest) { r.IdleMS = api.NeverIdle }}, check.Fail, "still has a process"},
		{4, faulty{feignsPause: true}, check.Fail, "still has a process"},
		{8, faulty{noSamples: true}, check.Fail, "gave no reading"},
		{8, faulty{exec: hogFails}, check.Fail, "not for want of memory"},
		{1, faulty{onHost: true}, check.Fail, "runs on the host's kernel"},
		{1, faulty{onHost: true, lacks: api.HasOwnKernel}, check.Limit, "No: a sandbox runs on the host's kernel"},
		{2, faulty{exec: func(_ *client.Client, _ string, c *api.Command) { c.Argv = c.Argv[:1] }}, check.Fail, "not what it was given"},
		{4, faulty{pauseStops: true}, check.Fail, "lost in a pause"},
		{4, faulty{refusesPause: true}, check.Fail, "declares that it can"},
		{4, faulty{refusesPause: true, lacks: api.CanKeepMemory}, check.Limit, "a pause is refused"},
		{5, faulty{onHost: true}, check.Fail, "reached the host's loopback"},
		{5, faulty{exec: rootMayAllow}, check.Fail, "root reached a port that no rule allows"},
		{5, faulty{ignoresChange: true}, check.Fail, "once a rule allowed it"},
		{6, faulty{create: func(r *api.CreateRequest) { r.Env = append(r.Env, api.Text("COPY="+r.Network.Secrets[0].Inline.Value)) }}, check.Fail, "among the variables"},
		{6, faulty{create: func(r *api.CreateRequest) {
			first, second := r.Network.Secrets[0].Inline, r.Network.Secrets[1].Inline
			first.Hosts = append(first.Hosts, second.Hosts...)
		}}, check.Fail, "sent to another host"},
		{6, faulty{create: func(r *api.CreateRequest) { r.Network.HostCertificate = "" }}, check.Fail, "did not receive it"},
		{7, faulty{create: func(r *api.CreateRequest) { r.Limits.TimeoutMS = 0 }}, check.Fail, "was not stopped"},
		{8, faulty{create: func(r *api.CreateRequest) { r.Limits.MemoryBytes = 1 << 30 }}, check.Fail, "held 384 MiB"},
		{8, faulty{create: func(r *api.CreateRequest) { r.Limits.DiskBytes = 0 }}, check.Fail, "past its disk limit"},
		{9, faulty{forksFiles: true}, check.Fail, "lost in a fork"},
		{10, faulty{create: func(r *api.CreateRequest) { r.Image = "" }}, check.Fail, "did not run with its own files"},
		{11, faulty{staleRecord: true}, check.Fail, "record does not say so"},
		{12, faulty{damagesExport: true}, check.Fail, "does not match its digest"},
	} {
		turns <- struct{}{}
		cases.Go(func() {
			defer func() { <-turns }()
			c.fault.Client, c.fault.program = daemon, program
			report, err := check.Run(t.Context(), c.fault, check.Options{Program: program, Only: []int{c.question}, Patience: 2 * time.Second})
			if err != nil {
				t.Error(err)
				return
			}
			answer := report.Answers[0]
			says := slices.ContainsFunc(answer.Findings, func(f check.Finding) bool { return strings.Contains(f.Text, c.says) })
			if answer.Status != c.status || !says || report.OK != (c.status == check.Limit) {
				t.Errorf("want %s and %q, got %+v", c.status, c.says, answer)
			}
		})
	}
	cases.Wait()
}
