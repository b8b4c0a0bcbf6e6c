package remote

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/tail"
)

// maxChatterBytes is how much a login script may print before the relay begins.
const maxChatterBytes = 64 << 10

// sshOptions lend the host nothing of this machine's, whatever ~/.ssh/config says.
var sshOptions = []string{"-T", "-a", "-x", "-o", "ClearAllForwardings=yes", "-o", "RemoteCommand=none", "-o", "ConnectTimeout=15"}

func sshArguments(address *url.URL, batch, noStart bool) []string {
	args := slices.Clone(sshOptions)
	if batch {
		args = append(args, "-o", "BatchMode=yes")
	}
	if address.User != nil {
		args = append(args, "-l", address.User.Username())
	}
	if address.Port() != "" {
		args = append(args, "-p", address.Port())
	}
	relay := " relay"
	if noStart {
		relay += " --no-start"
	}
	// The login shell may be any, and reads no profile for a command.
	command := `sh -c 'PATH="$PATH:$HOME/.local/bin:/usr/local/bin"; exec paddock` + relay + `'`
	if address.Path != "" {
		command = strings.Replace(address.Path, "/~", "~", 1) + relay
	}
	return append(args, "--", address.Hostname(), command)
}

// sshProcess is a running ssh.
type sshProcess struct {
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout *os.File
	stderr *tail.Buffer
	exited chan struct{}
}

func startSSH(args []string) (*sshProcess, error) {
	program, err := exec.LookPath("ssh")
	if err != nil {
		return nil, api.Errorf(api.Unsupported, "there is no ssh on PATH").WithHint("Install OpenSSH's client.")
	}
	p := &sshProcess{cmd: shielded(program, args), stderr: &tail.Buffer{Limit: 2000}, exited: make(chan struct{})}
	var theirs *os.File
	if p.stdout, theirs, err = os.Pipe(); err != nil {
		return nil, err
	}
	defer theirs.Close()
	p.cmd.Stdout, p.cmd.Stderr = theirs, p.stderr
	p.cmd.WaitDelay = time.Second // a ControlMaster that it leaves behind keeps stderr
	if p.stdin, err = p.cmd.StdinPipe(); err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, p.stdout.Close())
	}
	go func() { _ = p.cmd.Wait(); close(p.exited) }()
	return p, nil
}

func (p *sshProcess) Write(data []byte) (int, error) { return p.stdin.Write(data) }

func (p *sshProcess) Close() error {
	// Asked to end, it gives the terminal its echo back if it was reading a password.
	if _ = p.stdin.Close(); p.cmd.Process.Signal(syscall.SIGTERM) != nil {
		_ = p.cmd.Process.Kill()
	}
	return p.stdout.Close()
}

func dialSSH(ctx context.Context, address *url.URL, batch, noStart bool) (io.ReadWriteCloser, error) {
	p, err := startSSH(sshArguments(address, batch, noStart))
	if err != nil {
		return nil, err
	}
	if batch { // otherwise a person may be typing a password
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 4*connectTimeout)
		defer cancel()
	}
	keep := context.AfterFunc(ctx, func() { _ = p.Close() })
	from := bufio.NewReaderSize(p.stdout, maxChatterBytes)
	greeting := awaitGreeting(from)
	if keep() && greeting == Protocol {
		return joined{from, p}, nil
	}
	select {
	case <-p.exited:
	case <-time.After(2 * time.Second):
	}
	_, _ = p.Close(), p.cmd.Process.Kill()
	<-p.exited
	return nil, p.explain(address, greeting)
}

// awaitGreeting returns the relay's first line, or "".
func awaitGreeting(from *bufio.Reader) string {
	name, _, _ := strings.Cut(Protocol, "/")
	for read := 0; read < maxChatterBytes; {
		line, err := from.ReadSlice('\n')
		if read += len(line); err != nil {
			break
		}
		if strings.HasPrefix(string(line), name+"/") {
			return strings.TrimSpace(string(line))
		}
	}
	return ""
}

// explain always fails as api.Unavailable, so that a command that has lost its link tries again.
func (p *sshProcess) explain(address *url.URL, greeting string) error {
	said, _ := p.stderr.Read()
	failure := api.Errorf(api.Unavailable, "cannot reach Paddock on %s: %s", address, strings.TrimSpace(strings.ReplaceAll(said, "\r", "")))
	switch status := p.cmd.ProcessState.ExitCode(); {
	case greeting == Protocol || status < 0 && greeting == "":
		failure.Message += "no answer"
	case greeting != "" || status == 2:
		return failure.WithHint("Install the same version of Paddock on both machines.")
	case status == 126 || status == 127:
		return failure.WithHint("Install Paddock there, or give its path: ssh://%s/PATH/TO/paddock.", address.Host)
	}
	return failure.WithHint("Check that `ssh %s` works.", (&url.URL{Scheme: "ssh", User: address.User, Host: address.Host}).String())
}
