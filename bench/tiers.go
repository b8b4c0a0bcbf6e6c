//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

func init() {
	register("tier-start", measureTierStarts)
	register("tier-work", measureTierWork)
}

// measureTierStarts has the pool off, so every start is a cold one.
func measureTierStarts(l *lab) ([]result, error) {
	cold, bare, err := l.newPair()
	if err != nil {
		return nil, err
	}
	runc, err := l.newRunc()
	if err != nil {
		return nil, err
	}
	modules, err := output(exec.CommandContext(l.ctx, "scripts/node-deps.sh"))
	if err != nil {
		return nil, err
	}
	var wholeRuns, process, container, gvisor, bwrap, srt, runcRun, runscRun samples
	create := func(times *samples, tier string) func() error {
		return func() error { return cold.timeCreate(times, api.CreateRequest{Isolation: tier}) }
	}
	timed := func(times *samples, work func() error) func() error {
		return func() error { return times.timed(work) }
	}
	steps := []func() error{
		timed(&wholeRuns, func() error {
			_, err := cold.cli("run", "--no-workspace", "--isolation", api.ProcessTier, "--", "true")
			return err
		}),
		timed(&bwrap, func() error {
			return l.do("bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "true")
		}),
		timed(&srt, func() error { return l.do(filepath.Join(modules, ".bin/srt"), "true") }),
		create(&process, api.ProcessTier),
		create(&container, api.ContainerTier), timed(&runcRun, runc),
		create(&gvisor, api.GVisorTier), timed(&runscRun, bare.runTrue),
	}
	if err := repeat(l.rounds+1, steps...); err != nil {
		return nil, err
	}
	const wholeRun = "process: whole `run -- true`"
	// The first round probes each tier.
	return []result{
		{name: wholeRun, unit: "ms", ours: wholeRuns[1:], peerName: "srt true", peer: srt[1:], maxRatio: 0.15},
		{name: wholeRun, unit: "ms", ours: wholeRuns[1:], peerName: "bubblewrap", peer: bwrap[1:], maxRatio: 3},
		{name: "process: create to first command", unit: "ms", ours: process[1:], peerName: "bubblewrap", peer: bwrap[1:]},
		{name: "container: create to first command", unit: "ms", ours: container[1:], peerName: "runc run", peer: runcRun[1:], maxRatio: 1.5},
		{name: "gvisor: create to first command", unit: "ms", ours: gvisor[1:], peerName: "bare runsc run", peer: runscRun[1:], maxRatio: 2},
	}, nil
}

func (p *paddock) timeCreate(times *samples, request api.CreateRequest) error {
	var id string
	err := times.timed(func() (err error) {
		if id, err = p.createWith(request); err == nil {
			err = p.runTrue(id)
		}
		return err
	})
	if id == "" {
		return err
	}
	return errors.Join(err, p.client.Remove(p.ctx, id, true))
}

// timedInside wraps a script so that it prints its own microseconds, which leaves the way in out.
func timedInside(script string) string {
	return `began=${EPOCHREALTIME/./}; { ` + script + `; } >/dev/null; echo $((${EPOCHREALTIME/./} - began))`
}

func (s *samples) addInside(text string, err error) error {
	if err != nil {
		return err
	}
	micros, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	*s = append(*s, micros/1000)
	return err
}

func measureTierWork(l *lab) ([]result, error) {
	repository := filepath.Join(l.dir, "repository")
	err := errors.Join(os.Mkdir(repository, 0o755),
		os.WriteFile(filepath.Join(repository, "go.mod"), []byte("module bench\n\ngo 1.21\n"), 0o644),
		os.WriteFile(filepath.Join(repository, "main.go"), []byte("package main\n\nimport \"fmt\"\n\nfunc main() { fmt.Println() }\n"), 0o644),
		l.makeRepository(repository, repositoryFiles, sourceLines))
	if err != nil {
		return nil, err
	}
	p, err := l.newPaddock()
	if err != nil {
		return nil, err
	}
	marks := map[string]float64{api.ProcessTier: 1.15, api.ContainerTier: 1.15}
	tiers := []string{api.ProcessTier, api.ContainerTier, api.GVisorTier}
	for _, tier := range tiers {
		if _, err := p.cli("create", "--name", tier, "--isolation", tier, "--idle", "none", "--workspace", repository); err != nil {
			return nil, err
		}
	}
	time.Sleep(2 * time.Second) // git does not trust the time stamp of a file that was written just now
	var results []result
	for _, job := range []struct {
		name, script string
		rounds       int
	}{
		{"git status, 11,000 files", "git status", l.rounds},
		{"a Go build, empty cache", `rm -rf ~/cache; GOCACHE=~/cache GOTOOLCHAIN=local go build -buildvcs=false -o ~/built .`, l.slowRounds()},
	} {
		script := timedInside(job.script)
		var native samples
		inside := make([]samples, len(tiers))
		steps := []func() error{func() error {
			syscall.Sync()
			cmd := l.command("bash", "-ec", script)
			cmd.Dir = repository
			return native.addInside(output(cmd))
		}}
		for i, tier := range tiers {
			steps = append(steps, func() error { return inside[i].addInside(p.cli("exec", tier, "--", "bash", "-ec", script)) })
		}
		if err := repeat(job.rounds+1, steps...); err != nil { // the first round fills the caches
			return nil, err
		}
		for i, tier := range tiers {
			results = append(results, result{
				name: fmt.Sprintf("%s: %s", tier, job.name), unit: "ms", ours: inside[i][1:], peerName: "native", peer: native[1:], maxRatio: marks[tier],
			})
		}
	}
	return results, nil
}
