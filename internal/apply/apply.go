package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/durable"
)

var errChanged = errors.New("it changed on the host just now")

// sameFileSystem is a variable so that tests can stand in for a mount point within a project.
var sameFileSystem = canRename

// Options are the caller's part in an apply.
type Options struct {
	Receipt Receipt
	// Deliver tells the daemon that a review has been applied. If it fails, it is
	// tried again at the next recovery.
	Deliver func(context.Context, Receipt) error
	// Progress, if set, is told of the files and bytes that have been staged.
	Progress func(files, bytes int64)
}

// Apply carries out a plan with no conflicts. If a file is no longer as the plan
// saw it, or anything else fails, or ctx ends, all that was done is undone.
func (f *Folder) Apply(ctx context.Context, plan *Plan, options Options) error {
	if len(plan.Conflicts) > 0 {
		return api.Errorf(api.Conflict, "the plan has conflicts")
	}
	unlock, err := f.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := f.recoverLocked(ctx, options.Deliver); err != nil {
		return err
	}
	j, err := f.newJournal(plan, options.Receipt)
	if err != nil {
		return err
	}
	if err := f.save(j, staging); err != nil {
		return err
	}
	if err := f.change(ctx, j, plan, options); err != nil {
		return f.abandon(context.WithoutCancel(ctx), j, cmp.Or(context.Cause(ctx), err))
	}
	return f.finish(context.WithoutCancel(ctx), j, options.Deliver)
}

// newJournal puts the writes last, in the plan's order.
func (f *Folder) newJournal(plan *Plan, receipt Receipt) (*journal, error) {
	j := &journal{Format: journalFormat, Folder: api.Text(f.path), Stage: api.Text(f.statePath(".stage")), Receipt: receipt}
	if !sameFileSystem(journalsDir(f.dirs), f.path) {
		j.Stage = api.Text(f.hostPath(f.hiddenName("")))
	}
	for _, action := range plan.Removals {
		j.Steps = append(j.Steps, step{Kind: removeFile, Path: api.Text(action.Path), Before: action.Before})
	}
	for _, folder := range plan.RemoveFolders {
		e, err := f.find(folder)
		if err != nil || e.info == nil {
			return nil, fmt.Errorf("%s: %w", folder, errors.Join(errChanged, err))
		}
		j.Steps = append(j.Steps, step{Kind: removeFolder, Path: api.Text(folder), Mode: e.info.Mode()})
	}
	for _, folder := range plan.MakeFolders {
		j.Steps = append(j.Steps, step{Kind: makeFolder, Path: api.Text(folder)})
	}
	for _, action := range plan.Writes {
		j.Steps = append(j.Steps, step{Kind: writeFile, Path: api.Text(action.Path), Before: action.Before, After: action.After})
	}
	return j, nil
}

func (f *Folder) change(ctx context.Context, j *journal, plan *Plan, options Options) error {
	if err := f.stage(ctx, j, plan, options.Progress); err != nil {
		return err
	}
	if err := f.save(j, changing); err != nil {
		return err
	}
	// Folders may have been moved since the plan opened them.
	f.leave(0)
	for n, s := range j.Steps {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := f.take(ctx, j, n); err != nil {
			return fmt.Errorf("%s: %w", s.Path, err)
		}
		checkpoint()
	}
	if err := f.flushFolders(j); err != nil {
		return err
	}
	return f.save(j, applied)
}

func (f *Folder) take(ctx context.Context, j *journal, n int) error {
	s := j.Steps[n]
	e, err := f.find(string(s.Path))
	if err != nil {
		return err
	}
	if s.Kind == removeFolder {
		return f.removeIfFolder(e)
	}
	if unchanged, err := e.is(ctx, s.Before); !unchanged || e.dir == nil {
		return errors.Join(errChanged, err)
	}
	switch s.Kind {
	case makeFolder:
		return makeChild(e, fs.ModePerm)
	case removeFile:
		return moveOut(e, j.backup(n))
	default:
		if err := inherit(j.staged(n), s, e); err != nil {
			return err
		}
		if e.info != nil {
			if err := keepCopy(e, j.backup(n)); err != nil {
				return err
			}
			checkpoint()
		}
		return f.moveIn(j.staged(n), e)
	}
}

// removeIfFolder removes an empty folder, and nothing else.
func (f *Folder) removeIfFolder(e entry) error {
	if e.info == nil || !e.info.IsDir() {
		return errChanged
	}
	if depth := slices.Index(f.open, e.dir); depth >= 0 {
		f.leave(depth)
	}
	return e.dir.Remove(e.name)
}

func makeChild(e entry, perm fs.FileMode) error {
	if err := e.dir.Mkdir(e.name, perm); err != nil {
		return err
	}
	if uid, gid, change := ownerFor(entry{dir: e.dir}); change {
		_ = e.dir.Lchown(e.name, uid, gid) // see inherit
	}
	return nil
}

// inherit gives a staged file the owner and permissions of the one that it
// replaces, but for a changed executable bit. Set-id bits go, as on any write.
func inherit(staged string, s step, e entry) error {
	if uid, gid, change := ownerFor(e); change {
		// Where that is not allowed the file is the user's, as an editor would leave it.
		_ = os.Lchown(staged, uid, gid)
	}
	if !s.Before.IsFile() || !s.After.IsFile() {
		return nil
	}
	perm := e.info.Mode().Perm()
	if s.After.Type != s.Before.Type {
		if perm &^= 0o111; s.After.Type == api.ExecutableFile {
			perm |= 0o100 | perm&0o044>>2
		}
	}
	if info, err := os.Lstat(staged); err != nil || info.Mode().Perm() == perm {
		return err
	}
	return os.Chmod(staged, perm)
}

// flushFolders waits until the steps, or their undoing, are on the disk.
func (f *Folder) flushFolders(j *journal) error {
	folders := map[string]bool{}
	for _, s := range j.Steps {
		folder := path.Dir(string(s.Path))
		if _, err := f.enter(folder); err == nil {
			folders[f.hostPath(folder)] = true
		}
	}
	return durable.Flush(slices.AppendSeq([]string{f.path}, maps.Keys(folders))...)
}

// finish follows the last step. It may be repeated.
func (f *Folder) finish(ctx context.Context, j *journal, deliver func(context.Context, Receipt) error) error {
	f.pruneFolders(j)
	checkpoint()
	if err := os.RemoveAll(string(j.Stage)); err != nil {
		return fmt.Errorf("the changes were applied, but clearing up failed: %w", err)
	}
	// If the sandbox or the review has gone, there is no one left to tell.
	if err := deliver(ctx, j.Receipt); err != nil && !api.IsKind(err, api.NotFound) {
		return api.Errorf(api.Unavailable, "the changes were applied, but the sandbox could not record that: %w", err).
			WithHint("The next `paddock diff` or `paddock apply` tries again.")
	}
	checkpoint()
	return f.forget(j)
}

// pruneFolders removes the folders that removals left empty, as git does, but not the one that the user is in.
func (f *Folder) pruneFolders(j *journal) {
	here, _ := os.Stat(".")
	for _, s := range j.Steps {
		for folder := path.Dir(string(s.Path)); s.Kind == removeFile && folder != "."; folder = path.Dir(folder) {
			e, err := f.find(folder)
			if err != nil || e.info != nil && (os.SameFile(e.info, here) || f.removeIfFolder(e) != nil) {
				break
			}
		}
	}
}
