//go:build linux

package secret

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

// runCommand gets a value from the user's command. It runs in /, with no input
// and nothing from a request, so neither a guest nor a project has a say in it.
// What it prints is left out of errors, since that may be the value.
func runCommand(ctx context.Context, command string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	// The text goes in the environment, which unlike arguments only its owner can read.
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", `eval "unset PADDOCK_SECRET_COMMAND; $PADDOCK_SECRET_COMMAND"`)
	cmd.Dir = "/"
	cmd.Env = append(os.Environ(), "PATH="+commandPath(os.Getenv("PATH")), "PADDOCK_SECRET_COMMAND="+command)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second // an agent that it starts may keep its output open
	output := &boundedBuffer{}
	cmd.Stdout = output
	err := cmd.Run()
	if ctx.Err() != nil {
		err = errors.New("it did not end within 30 s")
	}
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return "", api.Errorf(api.Invalid, "the secret's command failed: %v", err).
			WithHint("The daemon runs it with sh, in /, with no terminal and few variables besides HOME and PATH. Use full paths.")
	}
	value := api.TrimSecret(output.data.String())
	return value, checkValue(value)
}

// commandPath leaves out the folders that tools put on PATH inside a project,
// where a guest may have written.
func commandPath(path string) string {
	dirs := slices.DeleteFunc(filepath.SplitList(path), func(dir string) bool {
		inProject := func(name string) bool {
			return slices.Contains([]string{"node_modules", ".venv", "venv", ".direnv"}, name)
		}
		return !filepath.IsAbs(dir) || slices.ContainsFunc(strings.Split(dir, "/"), inProject)
	})
	return strings.Join(dirs, ":")
}

type boundedBuffer struct{ data bytes.Buffer }

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if b.data.Len()+len(p) > 2*maxValueBytes {
		return 0, errors.New("it printed too much")
	}
	return b.data.Write(p)
}
