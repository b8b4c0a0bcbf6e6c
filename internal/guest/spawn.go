//go:build linux

package guest

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

// spawn starts a plan. A program that cannot be run gives a process that has
// ended, as in a shell; an error is for what is not the program's fault.
func (a *Agent) spawn(plan *plan) (*process, error) {
	p := newProcess(a, plan)
	streams, err := openStdio(plan)
	defer streams.closeChildEnds()
	if err != nil {
		streams.closeAgentEnds()
		return nil, api.Errorf(api.Exhausted, "cannot make the command's streams: %w", err)
	}

	// The lock keeps the exit from being handled before the start is recorded.
	p.mu.Lock()
	defer p.mu.Unlock()
	program, err := plan.findProgram()
	if err == nil {
		err = a.launch(p, plan, program, streams)
	}
	if err != nil {
		streams.closeAgentEnds()
		if p.exit, err = plan.explain(program, err); err != nil {
			return nil, err
		}
		p.endedAt, p.reaped, p.input.closed = time.Now(), true, true
	} else {
		p.serveStreams(streams)
		p.setTimeout(time.Duration(plan.TimeoutMS) * time.Millisecond)
	}
	p.awaitCaller()
	return p, nil
}

func (a *Agent) launch(p *process, plan *plan, program string, streams *stdio) error {
	attributes := &syscall.ProcAttr{
		Dir: plan.folder, Env: plan.env.pairs, Files: streams.childDescriptors(),
		Sys: &syscall.SysProcAttr{Setsid: true, Setctty: plan.Terminal != nil, Credential: plan.user.credential()},
	}
	var group *cgroup
	if a.cgroups != nil {
		var err error
		if group, attributes.Sys.CgroupFD, err = a.cgroups.create(); err != nil {
			return api.Errorf(api.Internal, "cannot make the command's cgroup: %w", err)
		}
		attributes.Sys.UseCgroupFD = true
		defer func() { _ = syscall.Close(attributes.Sys.CgroupFD) }()
	}
	session := &sessionTree{}
	pid, err := a.reaper.start(func() (int, error) {
		mark, restore, err := a.hostKernel.prepareStart(plan.user)
		if err != nil {
			return 0, api.Errorf(api.Internal, "cannot limit the command's processes: %w", err)
		}
		defer restore()
		session.mark = mark
		pid, err := syscall.ForkExec(program, plan.argv, attributes)
		if errors.Is(err, syscall.ENOEXEC) && looksLikeScript(plan.inFolder(program)) {
			return syscall.ForkExec("/bin/sh", slices.Concat([]string{"/bin/sh", program}, plan.argv[1:]), attributes)
		}
		return pid, err
	}, p.finish)
	switch {
	case err != nil && group != nil:
		group.release()
	case group != nil:
		p.pid, p.tree = pid, group
	case err == nil:
		p.pid, p.tree, session.leader = pid, session, pid
	}
	return err
}

// looksLikeScript tells a script with no #! line, which sh runs, from a foreign binary.
func looksLikeScript(program string) bool {
	file, err := os.Open(program)
	if err != nil {
		return false
	}
	defer file.Close()
	head := make([]byte, 80)
	n, _ := file.Read(head)
	return !slices.Contains(head[:n], 0)
}

// explain says why a start failed. The kernel gives one number for a whole
// sequence of steps, so the folder is looked at again.
func (p *plan) explain(program string, cause error) (*api.Exit, error) {
	if _, known := errors.AsType[*api.Error](cause); known {
		return nil, cause
	}
	if errors.Is(cause, syscall.EAGAIN) {
		return nil, api.Errorf(api.Exhausted, "the sandbox is at its limit of processes")
	}
	var status syscall.Stat_t
	if err := p.user.do(func() error { return syscall.Stat(p.folder+"/.", &status) }); err != nil {
		return nil, api.Errorf(api.Invalid, "cannot start in %s: %w", p.folder, err)
	}
	exit := &api.Exit{Status: api.StatusCannotExecute}
	problem := cause.Error()
	if errors.Is(cause, syscall.ENOENT) {
		exit.Status = api.StatusNotFound
		switch {
		case program != "" && isProgram(p.inFolder(program)) == nil:
			problem = "its interpreter was not found"
		case strings.Contains(p.argv[0], " "):
			problem = "command not found (to have a shell read a command line, put sh -c before it)"
		case !strings.Contains(p.argv[0], "/"):
			problem = "command not found"
		}
	}
	exit.Reason = fmt.Sprintf("%s: %s", p.shownArgv()[0], problem)
	return exit, nil
}
