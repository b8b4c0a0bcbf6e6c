package apply

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/paths"
)

// Recovery says what became of an apply that was cut short.
type Recovery struct {
	Folder string
	// Completed says that it had made all its changes. If not, they have been undone.
	Completed bool
	// Kept lists the files that were not undone, because they were edited since.
	Kept []string
}

// Recover settles the unfinished applies in dir, and in folders above and below
// it. It is quick when there are none. For deliver, see Options.
func Recover(ctx context.Context, dir string, dirs paths.Dirs, deliver func(context.Context, Receipt) error) ([]Recovery, error) {
	found, _ := os.ReadDir(journalsDir(dirs))
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	var recoveries []Recovery
	for _, file := range found {
		if !strings.HasSuffix(file.Name(), journalSuffix) {
			continue
		}
		// One that cannot be read is reported by the next apply in its own folder.
		j, _ := readJournal(filepath.Join(journalsDir(dirs), file.Name()))
		if j == nil || !contains(dir, string(j.Folder)) && !contains(string(j.Folder), dir) {
			continue
		}
		recovery, err := recoverFolder(ctx, string(j.Folder), dirs, deliver)
		if err != nil {
			return recoveries, err
		}
		if recovery != nil {
			recoveries = append(recoveries, *recovery)
		}
	}
	return recoveries, nil
}

func contains(outer, inner string) bool {
	rest, err := filepath.Rel(outer, inner)
	return err == nil && filepath.IsLocal(rest)
}

func recoverFolder(ctx context.Context, dir string, dirs paths.Dirs, deliver func(context.Context, Receipt) error) (*Recovery, error) {
	f, err := Open(dir, dirs)
	if err != nil {
		return nil, nil // its journal waits for the folder to come back
	}
	defer f.Close()
	unlock, err := f.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	return f.recoverLocked(ctx, deliver)
}

// recoverLocked returns nil if there was nothing to do.
func (f *Folder) recoverLocked(ctx context.Context, deliver func(context.Context, Receipt) error) (*Recovery, error) {
	j, err := readJournal(f.statePath(journalSuffix))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	recovery := &Recovery{Folder: f.path, Completed: j.Phase == applied}
	if recovery.Completed {
		return recovery, f.finish(ctx, j, deliver)
	}
	recovery.Kept, err = f.rollBack(ctx, j)
	return recovery, err
}

// abandon undoes an apply that failed with cause.
func (f *Folder) abandon(ctx context.Context, j *journal, cause error) error {
	if _, err := f.rollBack(ctx, j); err != nil {
		return fmt.Errorf("%v; and then: %w", cause, err) //nolint:errorlint // the hint must be the second error's
	}
	kind := api.AsError(cause).Kind
	if errors.Is(cause, errChanged) {
		kind = api.Conflict
	} else if errors.Is(cause, fs.ErrPermission) {
		kind = api.Denied
	}
	return api.Errorf(kind, "%w", cause).WithHint("Nothing was changed, and the sandbox still has its work. Run `paddock apply` again when that is settled.")
}

// rollBack may be cut short and repeated.
func (f *Folder) rollBack(ctx context.Context, j *journal) (kept []string, err error) {
	if j.Phase == changing {
		f.leave(0)
		for n, s := range slices.Backward(j.Steps) {
			edited, err := f.undo(ctx, j, n)
			if err != nil {
				return nil, api.Errorf(api.Unavailable, "undoing an unfinished apply at %s: %w", f.hostPath(string(s.Path)), err).
					WithHint("Put that right, and run `paddock diff` there to go on. The original files are kept in %s.", j.Stage)
			}
			if edited {
				kept = append(kept, string(s.Path))
			}
			checkpoint()
		}
		// Without its stage, a journal must no longer ask for anything to be undone.
		if err := errors.Join(f.flushFolders(j), f.save(j, staging)); err != nil {
			return nil, err
		}
	}
	slices.Sort(kept)
	return kept, f.forget(j)
}

// undo reverses step n if it was taken, and if the file is still as it left it.
func (f *Folder) undo(ctx context.Context, j *journal, n int) (edited bool, err error) {
	s := j.Steps[n]
	e, err := f.find(string(s.Path))
	if err != nil {
		return false, err
	}
	if s.Kind == makeFolder {
		_ = f.removeIfFolder(e) // it may never have been made, or be in use by now
		return false, nil
	}
	if s.Kind == removeFolder {
		if e.dir == nil || e.info != nil {
			return false, nil
		}
		return false, errors.Join(makeChild(e, s.Mode.Perm()), e.dir.Chmod(e.name, s.Mode))
	}
	if e.dir != nil {
		_ = e.dir.Remove(f.hiddenName(transitSuffix)) // there seldom is one
	}
	taken := exists(j.backup(n))
	if s.Kind == writeFile {
		taken = !exists(j.staged(n)) && (taken || s.Before == nil)
	}
	if !taken {
		return false, nil
	}
	untouched, err := e.is(ctx, s.After)
	switch {
	case err != nil:
		return false, err
	case !untouched || e.dir == nil:
		original, err := e.is(ctx, s.Before)
		return !original, err
	case s.Before == nil:
		return false, e.dir.Remove(e.name)
	default:
		return false, f.moveIn(j.backup(n), e)
	}
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}
