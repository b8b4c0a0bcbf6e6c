//go:build linux

package workspace

import (
	"context"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

// changeLimits bound what a guest can make the daemon do.
type changeLimits struct {
	changes, names, depth, pathBytes int
	fileBytes, totalBytes            int64
	duration                         time.Duration
}

var limits = changeLimits{
	changes: 100_000, names: 1_000_000, depth: 128, pathBytes: 4000,
	fileBytes: 4 << 30, totalBytes: 8 << 30,
	duration: 10 * time.Minute,
}

const limitHint = "Name the paths that you want. Or delete the rest in the sandbox, or add it to .gitignore there. `paddock cp` copies files of any size."

func overLimit(format string, args ...any) error {
	return api.Errorf(api.Exhausted, format, args...).WithHint(limitHint)
}

func withTimeLimit(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limits.duration, overLimit("reading the sandbox's changes took over %s", limits.duration))
}

// Unapplied lists the work that removing the sandbox would lose; see
// api.Changes.Empty. It needs no running guest, and reads a file only to tell
// whether it changed. A limit does not fail it, but truncates the list.
func (c Copy) Unapplied(ctx context.Context) (*api.Changes, error) {
	if c.Spec.Base == "" {
		return &api.Changes{Files: []api.Change{}}, nil
	}
	ctx, cancel := withTimeLimit(ctx)
	defer cancel()
	b, err := c.loadBaseline()
	if err != nil {
		return nil, err
	}
	changes, err := c.scanSandbox(ctx, b, nil)
	if api.IsKind(err, api.Exhausted) {
		changes.Truncated = true
	} else if err != nil {
		return nil, err
	}
	changes.NewCommits, err = c.HasNewCommits()
	return changes, err
}

// needBase refuses a workspace that is not a copy.
func (c Copy) needBase() error {
	if c.Spec.Base != "" {
		return nil
	}
	return api.Errorf(api.Conflict, "the sandbox has no copy of a folder, so it holds no changes")
}

// selection is the files and folders that a caller named. Nil selects all.
type selection struct {
	named, parents pathSet
}

func newSelection(paths []api.Text) (*selection, error) {
	s := &selection{named: pathSet{}, parents: pathSet{}}
	for _, text := range paths {
		name := path.Clean(string(text))
		if text == "" || !fs.ValidPath(strings.ToValidUTF8(name, "?")) {
			return nil, api.Errorf(api.Invalid, "%q is not a path within the workspace", text)
		}
		s.named[name] = true
		for parent := path.Dir(name); parent != "."; parent = path.Dir(parent) {
			s.parents[parent] = true
		}
	}
	if len(paths) == 0 || s.named["."] {
		return nil, nil
	}
	return s, nil
}

func (s *selection) has(path string) bool { return s == nil || s.named.covers(path) }

func (s *selection) leadsThrough(path string) bool { return s.has(path) || s.parents[path] }
