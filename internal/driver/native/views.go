//go:build linux

package native

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sync/singleflight"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver/native/owners"
	"github.com/paddock-sandbox/paddock/internal/durable"
	"github.com/paddock-sandbox/paddock/internal/hostproc"
)

// A view goes over a layer, and has copies of the files whose owner, mode or type
// the layer keeps in an attribute. It is made once, and lasts as long as its layer.

const (
	viewsDir    = "views"
	viewFiles   = "files"
	viewRecord  = "view.json"
	viewVersion = 1
	draftPrefix = "draft-"
)

// view is what a view was made from. Its hash is the view's name.
type view struct {
	Version int        `json:"version"`
	Job     owners.Job `json:"job"`
	// Stamp tells the layer from a later one at its path.
	Stamp string `json:"stamp"`
	// Boot is set for a small view, which is made again after a reboot, and so need not be flushed.
	Boot string `json:"boot,omitempty"`
}

var (
	makingViews singleflight.Group
	// drafting is held shared while a view is a draft.
	drafting sync.RWMutex
)

func describeView(job owners.Job) (v view, name string, err error) {
	var st unix.Statx_t
	if err := unix.Statx(unix.AT_FDCWD, job.Source, 0, unix.STATX_INO|unix.STATX_BTIME|unix.STATX_MTIME, &st); err != nil {
		return v, "", &fs.PathError{Op: "stat", Path: job.Source, Err: err}
	}
	v = view{Version: viewVersion, Job: job, Stamp: fmt.Sprint(st.Ino, st.Btime, st.Mtime)}
	if !job.All {
		v.Boot = hostproc.BootID()
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%v", v))
	return v, fmt.Sprintf("%x", sum[:16]), nil
}

// viewOf returns the folder of a view, or "" if the layer needs none.
func (d Driver) viewOf(ctx context.Context, job owners.Job) (string, error) {
	v, name, err := describeView(job)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(d.State, viewsDir, name)
	if !exists(dir) {
		// Others may be waiting for it, so one caller's leaving does not cut it short.
		making := makingViews.DoChan(dir, func() (any, error) { return nil, d.makeView(context.WithoutCancel(ctx), v, dir) })
		select {
		case <-ctx.Done():
			return "", ctx.Err()
		case made := <-making:
			if made.Err != nil {
				return "", fmt.Errorf("preparing the layer %s: %w", job.Source, made.Err)
			}
		}
	}
	if files := filepath.Join(dir, viewFiles); exists(files) {
		return files, nil
	}
	return "", nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func (d Driver) makeView(ctx context.Context, v view, dir string) (err error) {
	if exists(dir) {
		return nil
	}
	d.removeUnused()
	drafting.RLock()
	defer drafting.RUnlock()
	draft := filepath.Join(filepath.Dir(dir), draftPrefix+rand.Text())
	data, err := json.Marshal(v)
	if err := errors.Join(err, os.MkdirAll(draft, 0o700), os.WriteFile(filepath.Join(draft, viewRecord), data, 0o600)); err != nil {
		return err
	}
	job := v.Job
	job.Target = filepath.Join(draft, viewFiles)
	if err = d.do(ctx, job); err == nil && job.All {
		err = durable.FlushAll(draft)
	}
	if err == nil {
		_ = unix.Rmdir(job.Target) // if it is empty
		err = os.Rename(draft, dir)
	}
	if err != nil {
		return errors.Join(err, d.RemoveUnused(draft))
	}
	return nil
}

func readView(dir string) (v view, err error) {
	data, err := os.ReadFile(filepath.Join(dir, viewRecord))
	if err == nil {
		err = json.Unmarshal(data, &v)
	}
	return v, err
}

// Unused implements driver.Cacher.
func (d Driver) Unused() (unused []string, err error) {
	noDrafts := drafting.TryLock()
	if noDrafts {
		defer drafting.Unlock()
	}
	entries, err := os.ReadDir(filepath.Join(d.State, viewsDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		dir := filepath.Join(d.State, viewsDir, entry.Name())
		if strings.HasPrefix(entry.Name(), draftPrefix) && !noDrafts {
			continue
		}
		v, _ := readView(dir)
		if _, name, _ := describeView(v.Job); name != entry.Name() {
			unused = append(unused, dir)
		}
	}
	return unused, err
}

// RemoveUnused implements driver.Cacher.
func (d Driver) RemoveUnused(dir string) error {
	v, _ := readView(dir) // without it, this removes what the user can
	err := d.do(context.Background(), owners.Job{Op: owners.Remove, Map: v.Job.Map, Source: filepath.Join(dir, viewFiles)})
	if err != nil {
		return err
	}
	return os.RemoveAll(dir)
}

func (d Driver) removeUnused() {
	unused, err := d.Unused()
	for _, dir := range unused {
		err = errors.Join(err, d.RemoveUnused(dir))
	}
	if err != nil {
		slog.Warn("removing the views of layers that have gone", "error", err)
	}
}
