package hostgit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// ErrNoGit says that git is not installed.
var ErrNoGit = errors.New("git is not installed")

// Git runs one git command in some repository. Its input and output may be nil.
type Git func(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error

// ExitError is a git command that ran and failed.
type ExitError struct {
	Command string
	Status  int
	Stderr  string
}

func (e *ExitError) Error() string {
	return fmt.Sprintf("git %s ended with status %d: %s", e.Command, e.Status, strings.TrimSpace(e.Stderr))
}

// maxOutputBytes bounds what is kept in memory of one command's output.
const maxOutputBytes = 512 << 20

// BoundedBuffer keeps up to Limit bytes, and fails after that.
type BoundedBuffer struct {
	Limit int
	Data  []byte
}

func (b *BoundedBuffer) Write(data []byte) (int, error) {
	if len(b.Data)+len(data) > b.Limit {
		return 0, fmt.Errorf("git printed more than %d bytes", b.Limit)
	}
	b.Data = append(b.Data, data...)
	return len(data), nil
}

// Output runs a command on the given input, and returns what it prints.
func (git Git) Output(ctx context.Context, input string, args ...string) (string, error) {
	out := &BoundedBuffer{Limit: maxOutputBytes}
	var stdin io.Reader
	if input != "" {
		stdin = strings.NewReader(input)
	}
	err := git(ctx, stdin, out, args...)
	return string(out.Data), err
}

// Line runs a command that prints one line.
func (git Git) Line(ctx context.Context, args ...string) (string, error) {
	out, err := git.Output(ctx, "", args...)
	return strings.TrimSuffix(out, "\n"), err
}

// Ask runs a command whose status 1 means no.
func (git Git) Ask(ctx context.Context, args ...string) (line string, yes bool, err error) {
	line, err = git.Line(ctx, args...)
	if exit, ok := errors.AsType[*ExitError](err); ok && exit.Status == 1 {
		return "", false, nil
	}
	return line, err == nil, err
}

// IsAncestor reports whether the commit older is newer or one of its ancestors.
func (git Git) IsAncestor(ctx context.Context, older, newer string) (bool, error) {
	_, yes, err := git.Ask(ctx, "merge-base", "--is-ancestor", older, newer)
	return yes, err
}

// Present returns those of the objects that the repository has.
func (git Git) Present(ctx context.Context, ids []string) ([]string, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	out, err := git.Output(ctx, strings.Join(ids, "\n")+"\n", "cat-file", "--batch-check=%(objectname)")
	var present []string
	for i, line := range strings.Split(out, "\n") {
		if i < len(ids) && line == ids[i] {
			present = append(present, line)
		}
	}
	return present, err
}

// IsID reports whether text is the full id of an object.
func IsID(text string) bool {
	return (len(text) == 40 || len(text) == 64) && strings.Trim(text, "0123456789abcdef") == ""
}

// Revisions is the input of git rev-list --stdin for what tips reach and known do not.
func Revisions(tips, known []string) string {
	var text strings.Builder
	for _, id := range tips {
		text.WriteString(id + "\n")
	}
	for _, id := range known {
		text.WriteString("^" + id + "\n")
	}
	return text.String()
}

// findGit passes over the project's own folders on PATH, such as an active
// .venv/bin, where a guest could have put a program of that name.
func findGit(project string) (string, error) {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		resolved, err := filepath.EvalSymlinks(dir)
		if err != nil || !filepath.IsAbs(dir) {
			continue
		}
		_, named := Within(project, dir)
		if _, reached := Within(project, resolved); named || reached {
			continue
		}
		if program, err := exec.LookPath(filepath.Join(resolved, "git")); err == nil {
			return program, nil
		}
	}
	return "", ErrNoGit
}

// environment drops the variables with which the caller's shell could redirect
// git, except those that say where the user's configuration is.
func environment(keepConfig bool, extra ...string) []string {
	var env []string
	for _, pair := range os.Environ() {
		isConfig := strings.HasPrefix(pair, "GIT_CONFIG_") || strings.HasPrefix(pair, "GIT_COMMITTER_")
		if !strings.HasPrefix(pair, "GIT_") || keepConfig && isConfig {
			env = append(env, pair)
		}
	}
	env = append(env, "LC_ALL=C", "GIT_ALLOW_PROTOCOL=none", "GIT_NO_LAZY_FETCH=1", "GIT_TERMINAL_PROMPT=0",
		"GIT_NO_REPLACE_OBJECTS=1", "GIT_LITERAL_PATHSPECS=1", "GIT_OPTIONAL_LOCKS=0", "GIT_FLUSH=0")
	return append(env, extra...)
}

func runner(program, dir string, env []string, options ...string) Git {
	return func(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
		var stderr bytes.Buffer
		cmd := exec.CommandContext(ctx, program, append(append([]string{"--no-pager"}, options...), args...)...)
		cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = dir, env, stdin, stdout, &stderr
		err := cmd.Run()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			return &ExitError{Command: args[0], Status: exit.ExitCode(), Stderr: string(stderr.Next(4096))}
		}
		return err
	}
}
