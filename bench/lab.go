//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
)

// programs are the absolute paths of what is measured.
type programs struct{ paddock, runsc string }

// lab is a scratch folder for one group, and the means to undo what is done there.
type lab struct {
	ctx      context.Context
	dir      string
	programs programs
	rounds   int
	undo     []func() error
}

func inLab(ctx context.Context, with programs, rounds int, measure group) ([]result, error) {
	// /var/tmp is on a disk, as Paddock's state is; /tmp is often in memory.
	parent := os.Getenv("TMPDIR")
	if parent == "" {
		parent = "/var/tmp"
	}
	dir, err := os.MkdirTemp(parent, "paddock-bench-")
	if err != nil {
		return nil, err
	}
	l := &lab{ctx: ctx, dir: dir, programs: with, rounds: rounds}
	results, err := measure(l)
	l.ctx = context.WithoutCancel(ctx)
	for _, undo := range slices.Backward(l.undo) {
		err = errors.Join(err, undo())
	}
	return results, errors.Join(err, l.do("chmod", "-R", "u+rwX", dir), os.RemoveAll(dir))
}

// slowRounds is for measures that take seconds.
func (l *lab) slowRounds() int { return max(1, l.rounds/6) }

// repeat runs the steps in turn, so that drift touches all of them alike.
func repeat(rounds int, steps ...func() error) error {
	for range rounds {
		for _, step := range steps {
			if err := step(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *lab) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(l.ctx, program, args...)
	cmd.Dir = l.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + l.dir}
	return cmd
}

func (l *lab) do(program string, args ...string) error {
	_, err := output(l.command(program, args...))
	return err
}

// output runs cmd, and returns its stdout unless that already goes elsewhere.
func output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	if cmd.Stdout == nil {
		cmd.Stdout = &stdout
	}
	cmd.Stderr = &stderr
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%s: %w: %s", cmd, err, &stderr)
	}
	return strings.TrimSpace(stdout.String()), nil
}

// paddock is an installation with a daemon of its own.
type paddock struct {
	*lab
	home     string
	client   *client.Client
	settings []string // variables for the daemon
}

// newPaddock returns an installation that has run one sandbox, so that nothing
// done once in its life is measured. Its pool is off, unless settings say otherwise.
func (l *lab) newPaddock(settings ...string) (*paddock, error) {
	home, err := os.MkdirTemp(l.dir, "paddock-")
	if err != nil {
		return nil, err
	}
	p := &paddock{lab: l, home: home, settings: settings}
	if p.client, err = client.New(client.WithHome(home), client.WithoutStart()); err != nil {
		return nil, err
	}
	l.undo = append(l.undo, p.close)
	_, err = p.cli("run", "--no-workspace", "--", "true")
	return p, err
}

func (p *paddock) cliCommand(args ...string) *exec.Cmd {
	cmd := p.command(p.programs.paddock, args...)
	cmd.Env = append(cmd.Env, "PADDOCK_HOME="+p.home, "PADDOCK_POOL_MEMORY=0")
	cmd.Env = append(cmd.Env, p.settings...)
	return cmd
}

func (p *paddock) cli(args ...string) (string, error) { return output(p.cliCommand(args...)) }

// close removes the sandboxes and stops the daemon. It may be called twice.
func (p *paddock) close() error {
	err := p.removeAll()
	if errors.Is(err, client.ErrNoDaemon) {
		return nil
	}
	return errors.Join(err, p.client.StopDaemon(p.ctx))
}

func (p *paddock) removeAll() error {
	sandboxes, err := p.client.List(p.ctx)
	return errors.Join(err, inParallel(len(sandboxes), func(i int) error { return p.client.Remove(p.ctx, sandboxes[i].ID, true) }))
}

func (p *paddock) createWith(request api.CreateRequest) (string, error) {
	request.HostTools = &api.HostTools{Home: p.dir, Path: os.Getenv("PATH")}
	sandbox, err := p.client.Create(p.ctx, request)
	if err != nil {
		return "", err
	}
	return sandbox.ID, nil
}

// createAndRun makes a sandbox through the API, and returns once `true` has run in it.
func (p *paddock) createAndRun() (string, error) {
	id, err := p.createWith(api.CreateRequest{})
	if err != nil {
		return "", err
	}
	return id, p.runTrue(id)
}

func (p *paddock) runTrue(id string) error {
	exit, err := p.client.Exec(p.ctx, id, api.Command{Argv: []api.Text{"true"}}, client.Streams{})
	if err == nil && exit.Status != 0 {
		return fmt.Errorf("true gave status %d: %s", exit.Status, exit.Reason)
	}
	return err
}
