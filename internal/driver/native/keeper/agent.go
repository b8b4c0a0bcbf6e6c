//go:build linux

package keeper

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const logSize = 4096

// agent is the guest's first process.
type agent struct {
	pidfd int
	// pid is known under runc and after a restore. Log is nil after a restore.
	pid int
	log *os.File
}

// startAgent returns once the first process is confined, and has become the agent.
func (k *keeper) startAgent() (*agent, error) {
	c := &k.config
	input, inputErr := MemoryFile(c.AgentConfig)
	log, logErr := MemoryFile(make([]byte, logSize))
	failure, report, pipeErr := os.Pipe()
	var cpus unix.CPUSet
	if err := errors.Join(inputErr, logErr, pipeErr, unix.SchedGetaffinity(0, &cpus)); err != nil {
		return nil, err
	}
	defer input.Close()
	defer failure.Close()
	a := &agent{log: log}
	how, err := json.Marshal(confinement{
		UnderRunc: c.Runc != "", Pinned: cpus.Count() < c.HostCPUs, Saves: c.Saves,
		WritesHost: slices.ContainsFunc(c.Shares, func(s Share) bool { return s.Writable && s.VolumeBytes == 0 }),
	})
	if err != nil {
		return nil, err
	}
	files := []uintptr{input.Fd(), log.Fd(), log.Fd(), report.Fd()}
	if c.Runc != "" {
		err = a.startUnderRunc(c.Runc, []string{helperPath, roleConfine, string(how)}, files)
	} else {
		_, err = syscall.ForkExec("/proc/self/exe", []string{"paddock-native", roleConfine, string(how)}, &syscall.ProcAttr{
			Files: files, Env: os.Environ(),
			Sys: &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP, Setsid: true, PidFD: &a.pidfd},
		})
	}
	if report.Close(); err != nil {
		return nil, fmt.Errorf("starting the first process: %w", err)
	}
	if line := FirstLine(failure); line != "" {
		return nil, errors.New(line)
	}
	return a, nil
}

// wait returns why the agent ended.
func (a *agent) wait() error {
	// Unlike waiting for a child, this is not disturbed by a freeze.
	for {
		if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(a.pidfd), Events: unix.POLLIN}}, -1); n > 0 {
			break
		}
	}
	if line := a.said(); line != "" {
		return errors.New("its agent failed: " + line)
	}
	return errors.New("its agent ended")
}

func (a *agent) said() string {
	if a.log == nil {
		return ""
	}
	return FirstLine(io.NewSectionReader(a.log, 0, logSize))
}

// follow takes the agent from a program that has started it and gone.
func (a *agent) follow(pidFile string) error {
	text, err := os.ReadFile(pidFile)
	if err == nil {
		a.pid, err = strconv.Atoi(string(text))
	}
	if err == nil {
		a.pidfd, err = unix.PidfdOpen(a.pid, 0)
	}
	return err
}

// runAsRoot runs a program of the host to its end, as the guest's root.
func runAsRoot(program string, args []string, attr *syscall.ProcAttr) (succeeded bool, err error) {
	attr.Sys.Credential = &syscall.Credential{}
	pid, err := syscall.ForkExec(program, args, attr)
	if err != nil {
		return false, fmt.Errorf("running %s: %w", program, err)
	}
	var status syscall.WaitStatus
	for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
		_, err = syscall.Wait4(pid, &status, 0, nil)
	}
	return err == nil && status == 0, nil
}

// FirstLine returns the beginning of a log, as text.
func FirstLine(r io.Reader) string {
	const maxLine = 500
	line, _ := bufio.NewReader(io.LimitReader(r, maxLine)).ReadString('\n')
	return strings.ToValidUTF8(strings.Trim(line, "\x00\n "), "?")
}
