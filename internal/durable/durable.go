// Package durable writes files so that they survive a power cut.
package durable

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// manyFiles is the number beyond which one flush of the whole file system is
// quicker than one for each file.
const manyFiles = 64

// WriteFile replaces a file whole or not at all. Writers of one name must take turns.
func WriteFile(name string, data []byte) error {
	temporary := name + ".new"
	if err := os.WriteFile(temporary, data, 0o600); err != nil {
		return errors.Join(err, os.Remove(temporary))
	}
	if err := flush(temporary); err != nil {
		return err
	}
	if err := os.Rename(temporary, name); err != nil {
		return err
	}
	return flush(filepath.Dir(name))
}

// Flush waits until the files and folders are on the disk. Those that do not
// exist are passed over. All should be on the file system of the first.
func Flush(names ...string) error {
	if len(names) > manyFiles && FlushAll(names[0]) == nil {
		return nil
	}
	for _, name := range names {
		if err := flush(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
