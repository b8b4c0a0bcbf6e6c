package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/termsafe"
	"github.com/paddock-sandbox/paddock/internal/version"
)

const (
	probeTimeout     = 30 * time.Second
	probeOutputBytes = 4096
	probeFile        = "doctor.txt"
	reportFault      = "This is a fault in Paddock. Please report it, with this output."
	delegateCgroup   = "For a limit kept by the host's kernel, this user needs a cgroup: on systemd, set `Delegate=cpu memory pids` for user@.service and log in again."
)

// networkProbe asks for a name that cannot exist. It prints the client that was
// refused or, if there is none to try, nothing.
const networkProbe = `
if command -v curl >/dev/null; then
	curl -sf -o /dev/null http://paddock-doctor.invalid/ && exit 1
	echo curl
elif command -v bash >/dev/null; then
	bash -c 'exec 3<>/dev/tcp/paddock-doctor.invalid/22 && read -r -n 1 <&3' 2>/dev/null && exit 1
	echo bash
fi`

// examination is one run of doctor.
type examination struct {
	*app
	sandbox *api.Sandbox
	checks  []check
	tiers   []api.Tier
}

func (e *examination) note(name, status, detail, fix string) {
	e.checks = append(e.checks, check{name, status, detail, fix})
}

// passed notes a check that err, if there is one, fails.
func (e *examination) passed(name, detail string, err error) bool {
	if err != nil {
		failure := api.AsError(err)
		e.note(name, checkFailed, failure.Message, failure.Hint)
		return false
	}
	e.note(name, checkOK, detail, "")
	return true
}

func (e *examination) run(ctx context.Context) {
	e.checkConfig()
	e.checkGit()
	if !e.checkDaemon(ctx) {
		return
	}
	defer e.checkTiers(ctx)
	project, err := os.MkdirTemp("", "paddock-doctor-")
	if err != nil {
		e.note("workspace", checkFailed, "cannot make a scratch project: "+err.Error(), "Set TMPDIR to a folder that you can write.")
		return
	}
	defer os.RemoveAll(project)
	if !e.checkStart(ctx, project) {
		return
	}
	defer func() {
		e.passed("removal", "the sandbox is gone again", e.client.Remove(context.WithoutCancel(ctx), e.sandbox.ID, true))
	}()
	defer e.checkLimits()
	progress := e.startProgress("Trying the sandbox")
	defer progress.done()
	if identity, err := e.probe(ctx, `echo "runs as $(id -un), on Linux $(uname -r)"`); !e.passed("command", identity, err) {
		return
	}
	e.checkSudo(ctx)
	e.checkWorkspace(ctx, project)
	e.checkNetwork(ctx)
}

func (e *examination) checkConfig() {
	files, err := loadConfig(".")
	if err == nil {
		_, err = files.Settings()
	}
	if err != nil {
		failure := api.AsError(err)
		e.note("settings", checkWarned, failure.Message, failure.Hint)
		return
	}
	e.note("settings", checkOK, fmt.Sprintf("%d apply to this folder", len(files.Proposed())), "")
}

func (e *examination) checkGit() {
	if path, err := exec.LookPath("git"); err == nil {
		e.note("git", checkOK, path, "")
		return
	}
	e.note("git", checkWarned, "git is not installed", "Install git to work on repositories.")
}

func (e *examination) checkDaemon(ctx context.Context) bool {
	status, err := e.client.DaemonStatus(ctx)
	switch {
	case err != nil:
		return e.passed("daemon", "", err)
	case status.Version != version.Version:
		e.note("daemon", checkWarned, fmt.Sprintf("it is version %s, and this command is %s", status.Version, version.Version),
			"Run `paddock daemon stop`. Sandboxes go on, and the next command starts this version.")
	default:
		e.note("daemon", checkOK, fmt.Sprintf("version %s, pid %d, state in %s", status.Version, status.PID, status.DataDir), "")
		e.checkMemoryCap(status.Memory)
	}
	return true
}

func (e *examination) checkStart(ctx context.Context, project string) bool {
	began := time.Now()
	err := os.WriteFile(filepath.Join(project, probeFile), []byte("outside"), 0o644)
	if err == nil {
		e.sandbox, err = e.prepareAndCreate(ctx, api.CreateRequest{HostTools: callerTools()}, &workspaceOptions{Folder: project})
	}
	if err != nil {
		return e.passed("sandbox", "", err)
	}
	took := time.Since(began).Round(time.Millisecond)
	return e.passed("sandbox", fmt.Sprintf("%s, with the image %s, started in %s", e.sandbox.Isolation, e.sandbox.Image, took), nil)
}

func (e *examination) checkSudo(ctx context.Context) {
	const instead = "`--user root` runs a command as root without it."
	switch uid, err := e.probe(ctx, "if command -v sudo >/dev/null; then sudo -n id -u; fi"); {
	case err != nil:
		e.note("sudo", checkWarned, err.Error(), instead)
	case uid == "0":
		e.note("sudo", checkOK, "gives root, inside the sandbox only", "")
	default:
		e.note("sudo", checkWarned, "this machine has no sudo, so its sandboxes have none", "Install sudo on the host. "+instead)
	}
}

func (e *examination) checkWorkspace(ctx context.Context, project string) {
	inside, err := e.probe(ctx, "printf ' inside' >> "+probeFile+" && cat "+probeFile)
	outside, readErr := os.ReadFile(filepath.Join(project, probeFile))
	if err = errors.Join(err, readErr); err == nil && (inside != "outside inside" || string(outside) != "outside") {
		err = api.Errorf(api.Internal, "after a write, the copy holds %q and the folder %q", inside, outside).WithHint(reportFault)
	}
	e.passed("workspace", "a write reaches the copy, and not the folder itself", err)
}

func (e *examination) checkNetwork(ctx context.Context) {
	switch refused, err := e.probe(ctx, networkProbe); {
	case err != nil:
		e.note("network", checkFailed, "a connection was not refused at once: "+err.Error(), reportFault)
	case refused == "":
		e.note("network", checkWarned, "not tried: that takes curl or bash", "Install curl on the host.")
	default:
		e.note("network", checkOK, "closed: "+refused+" was refused", "")
	}
}

func (e *examination) checkLimits() {
	for _, limit := range limitFacts(e.sandbox) {
		name := strings.ToLower(limit.name)
		switch limit.enforcer {
		case "":
			e.note(name, checkWarned, limit.String(), delegateCgroup)
		case "affinity":
			e.note(name, checkWarned, limit.String()+" (whole CPUs only)", delegateCgroup)
		case "watchdog":
			e.note(name, checkWarned, limit.String()+" (it can be passed for a moment)", delegateCgroup)
		default:
			e.note(name, checkOK, limit.String(), "")
		}
	}
}

// probe runs a script in the sandbox, and returns what it printed, as one safe line.
func (e *examination) probe(ctx context.Context, script string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var stdout, stderr probeOutput
	command := api.Command{Argv: []api.Text{"sh", "-c", api.Text(script)}}
	exit, err := e.client.Exec(ctx, e.sandbox.ID, command, client.Streams{Stdout: &stdout, Stderr: &stderr})
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		err = fmt.Errorf("no answer within %s", probeTimeout)
	case err == nil && exit.Status != 0:
		err = fmt.Errorf("status %d: %s%s", exit.Status, stderr.line(), termsafe.Line(exit.Reason))
	}
	return stdout.line(), err
}

// probeOutput keeps the start of what is written to it.
type probeOutput []byte

func (o *probeOutput) Write(data []byte) (int, error) {
	*o = append(*o, data[:min(len(data), probeOutputBytes-len(*o))]...)
	return len(data), nil
}

func (o *probeOutput) line() string { return termsafe.Line(string(bytes.TrimSpace(*o))) }
