package apply

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/content"
	"github.com/paddock-sandbox/paddock/internal/durable"
	"github.com/paddock-sandbox/paddock/internal/merge"
)

// stage puts all new content on the disk, checked against the digests that the user was shown.
func (f *Folder) stage(ctx context.Context, j *journal, plan *Plan, progress func(files, bytes int64)) error {
	if progress == nil {
		progress = func(int64, int64) {}
	}
	dir := string(j.Stage)
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	// This keeps a stage that is in the project out of `git add`.
	if err := os.WriteFile(filepath.Join(dir, ".gitignore"), []byte("*\n"), 0o600); err != nil {
		return err
	}
	incoming, err := plan.fetch(ctx, plan.Incoming())
	if err != nil {
		return err
	}
	defer incoming.Close()
	written := []string{dir, filepath.Dir(dir)}
	for i, action := range plan.Writes {
		n := len(j.Steps) - len(plan.Writes) + i
		name := j.staged(n)
		source, err := action.Open(incoming, f)
		if err == nil {
			err = errors.Join(stageFile(ctx, name, action, counted{source, progress}), source.Close())
		}
		if err != nil {
			return fmt.Errorf("fetching %s: %w", action.Path, err)
		}
		if action.After.IsFile() {
			written, j.Steps[n].After = append(written, name), asStored(name, *action.After)
		}
		progress(1, 0)
		checkpoint()
	}
	return durable.Flush(written...)
}

// asStored is the version that an undo will find, on a file system that may keep no executable bit.
func asStored(name string, version api.FileVersion) *api.FileVersion {
	if info, err := os.Lstat(name); err == nil {
		version.Type = typeOf(info)
	}
	return &version
}

type counted struct {
	io.Reader
	progress func(files, bytes int64)
}

func (c counted) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.progress(0, int64(n))
	return n, err
}

func stageFile(ctx context.Context, name string, action merge.Action, source io.Reader) error {
	if action.After.IsLink() {
		var target bytes.Buffer
		if err := content.Copy(ctx, &target, source, action.After); err != nil {
			return err
		}
		return os.Symlink(filepath.FromSlash(target.String()), name)
	}
	perm := fs.FileMode(0o666)
	if action.After.Type == api.ExecutableFile {
		perm = 0o777
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	out := &content.SparseWriter{File: file}
	return errors.Join(content.Copy(ctx, out, source, action.After), out.Finish(), file.Close())
}
