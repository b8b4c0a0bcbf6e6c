//go:build linux

package project_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/hostgit"
	"github.com/paddock-sandbox/paddock/internal/project"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

// lab is a user with a project, and the daemon's real store of bases.
type lab struct {
	t       *testing.T
	root    string
	bases   *workspace.Bases
	options project.Options
	// sent lists the files of the latest upload that the store asked for.
	sent []string
}

const firstCommit = `git init -q; mkdir sub; echo one >a; echo two >sub/b; git add .; git commit -qm first; `

// newLab runs the script in a new project folder.
func newLab(t *testing.T, script string) *lab {
	t.Helper()
	l := &lab{t: t, root: t.TempDir()}
	l.options.Folder = filepath.Join(l.root, "project")
	t.Setenv("HOME", filepath.Join(l.root, "home"))
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	l.sh(l.root, `mkdir home project
		printf '[user]\nname=Ada L\nemail=ada@example.invalid\n[init]\ndefaultBranch=main\n[protocol "file"]\nallow=always\n' >home/.gitconfig`)
	var err error
	l.bases, err = workspace.OpenBases(filepath.Join(l.root, "bases"))
	l.must(err)
	l.host(script)
	return l
}

func (l *lab) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

func (l *lab) sh(dir, script string, env ...string) string {
	l.t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Stderr, cmd.Env = dir, &stderr, append(os.Environ(), env...)
	out, err := cmd.Output()
	if err != nil {
		l.t.Fatalf("%s: %v\n%s%s", script, err, out, &stderr)
	}
	return strings.TrimSuffix(string(out), "\n")
}

func (l *lab) host(script string) string {
	l.t.Helper()
	return l.sh(l.options.Folder, script)
}

func (l *lab) cd(dir string) *lab {
	l.options.Folder = filepath.Join(l.options.Folder, dir)
	return l
}

func (l *lab) LatestRepositories(_ context.Context, folder string) ([]api.Repository, error) {
	return l.bases.LatestRepositories(api.Text(folder)), nil
}

func (l *lab) RenewBase(_ context.Context, request api.RenewBaseRequest) (string, error) {
	l.sent = nil
	return l.bases.Renew(request)
}

func (l *lab) BeginBase(_ context.Context, manifest *api.Manifest) (*api.BaseUpload, error) {
	own := *manifest
	own.Entries = append([]api.ManifestEntry{}, manifest.Entries...)
	begun, err := l.bases.Begin(&own)
	l.sent = nil
	for _, i := range begun.Missing {
		l.sent = append(l.sent, string(manifest.Entries[i].Path))
	}
	return &begun, err
}

func (l *lab) CompleteBase(_ context.Context, id string, content io.Reader) error {
	return l.bases.Complete(id, content)
}

// copyOf is a base, copied up whole into a layer so that the host's git can play the guest's.
type copyOf struct {
	*lab
	workspace.Copy
	dir      string
	manifest *api.Manifest
	notices  string
}

func (l *lab) upload() *copyOf {
	l.t.Helper()
	p, err := project.Scan(l.t.Context(), l.options)
	l.must(err)
	defer p.Close()
	id, err := p.Upload(l.t.Context(), l, project.Progress{})
	l.must(err)
	c := &copyOf{lab: l, notices: strings.Join(p.Notices(), "\n")}
	c.Layers, c.StateDir = []string{l.t.TempDir()}, l.t.TempDir()
	c.BaseDir, err = l.bases.Hold(id, "test")
	l.must(err)
	c.manifest, err = l.bases.Manifest(id)
	l.must(err)
	c.dir = filepath.Join(c.Layers[0], "workspace")
	l.sh(c.BaseDir, "cp -a . "+c.dir)
	return c
}

// guest runs a script in the copy, without the user's configuration.
func (c *copyOf) guest(script string) string {
	c.t.Helper()
	return c.sh(c.dir, script, "HOME="+c.StateDir)
}

func (c *copyOf) repository() project.Guest {
	c.t.Helper()
	commits, err := c.Commits()
	c.must(err)
	git := func(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
		var stderr bytes.Buffer
		cmd := exec.CommandContext(ctx, "git", args...)
		cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = c.dir, stdin, stdout, &stderr
		err := cmd.Run()
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			return &hostgit.ExitError{Command: args[0], Status: exit.ExitCode(), Stderr: stderr.String()}
		}
		return err
	}
	return project.Guest{Git: git, Commits: &commits, Record: func(_ context.Context, added api.CommitRecord) (*api.Commits, error) {
		c.must(c.RecordCommits(added))
		after, err := c.Commits()
		return &after, err
	}}
}

// files lists all but .git and folders.
func (c *copyOf) files() string {
	c.t.Helper()
	return c.guest(`find . -name .git -prune -o ! -type d -printf '%P\n' | LC_ALL=C sort | xargs`)
}

// holds reports whether any file or git object in the copy has the text.
func (c *copyOf) holds(text string) bool {
	c.t.Helper()
	return c.guest(`{ find . -type f -exec cat {} +; git cat-file --batch-all-objects --batch 2>&1; } | grep -ac `+text+` || true`) != "0"
}

func want[T comparable](t *testing.T, what string, got, expected T) {
	t.Helper()
	if got != expected {
		t.Errorf("%s:\n got %v\nwant %v", what, got, expected)
	}
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}
