package apply

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/paddock-sandbox/paddock/internal/durable"
)

// Files move between the stage and the project by rename. The copies here are
// for a project with a mount point in it, and file systems with no hard links.

// transitSuffix ends the name of a copy that is beside its destination.
const transitSuffix = ".tmp"

// moveIn replaces e with the file from. That is gone no later than e is replaced.
func (f *Folder) moveIn(from string, e entry) error {
	if err := renameIn(from, e); !isCrossDevice(err) {
		return err
	}
	source, err := entryAt(from)
	if err != nil {
		return err
	}
	defer source.dir.Close()
	transit := f.hiddenName(transitSuffix)
	if err := copyEntry(source, e.dir, transit); err != nil {
		return err
	}
	checkpoint()
	// A backup is needed until it is back in place; a staged file's absence says that its step began.
	if filepath.Ext(from) == ".new" {
		if err := os.Remove(from); err != nil {
			return err
		}
		checkpoint()
	}
	return e.dir.Rename(transit, e.name)
}

// moveOut removes e, and keeps it as backup.
func moveOut(e entry, backup string) error {
	if err := renameOut(e, backup); !isCrossDevice(err) {
		return err
	}
	if err := keepCopy(e, backup); err != nil {
		return err
	}
	checkpoint()
	return e.dir.Remove(e.name)
}

// keepCopy makes backup the same as e, whole or not at all.
func keepCopy(e entry, backup string) error {
	if linkOut(e, backup) == nil {
		return nil
	}
	to, err := entryAt(backup)
	if err != nil {
		return err
	}
	defer to.dir.Close()
	if err := copyEntry(e, to.dir, to.name+transitSuffix); err != nil {
		return err
	}
	if err := to.dir.Rename(to.name+transitSuffix, to.name); err != nil {
		return err
	}
	return durable.Flush(filepath.Dir(backup))
}

// entryAt finds a file in the stage. The caller closes its folder.
func entryAt(name string) (entry, error) {
	dir, err := os.OpenRoot(filepath.Dir(name))
	if err != nil {
		return entry{}, err
	}
	e := entry{dir: dir, name: filepath.Base(name)}
	e.info, _ = dir.Lstat(e.name) // reading it reports what is wrong
	return e, nil
}

func copyEntry(from entry, dir *os.Root, name string) error {
	source, err := from.open()
	if err != nil {
		return err
	}
	defer source.Close()
	if err := dir.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if from.isLink() {
		target, _ := io.ReadAll(source) // it is in memory
		return dir.Symlink(filepath.FromSlash(string(target)), name)
	}
	file, err := dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, source)
	// A file system with no hard links may have no owners or modes either.
	if uid, gid, change := ownerFor(from); change {
		_ = file.Chown(uid, gid)
	}
	_ = file.Chmod(from.info.Mode().Perm())
	_ = dir.Chtimes(name, time.Time{}, from.info.ModTime())
	return errors.Join(err, file.Sync(), file.Close())
}
